"""Work that is shared among threads gives the bits that one thread gives."""

from dataclasses import replace

import numpy as np
import pytest

from labfit.model.kernels import threads
from labfit.model.loop import LoopModel
from labfit.model.signals import Clock, Signals
from labfit.model.solver import Solution


@pytest.fixture
def alone_and_shared(monkeypatch):
    def both(work):
        for count in 1, 2:
            monkeypatch.setattr(threads, "THREADS", count)
            monkeypatch.setattr(threads, "_POOL", threads._Pool())
            yield work()

    return both


@pytest.mark.parametrize("phase", [0.0, 0.1], ids=["paper", "general"])
def test_both_passes(alone_and_shared, phase):
    rng, delays = np.random.default_rng(0), (0.7, 1.2)
    J, b, M = (rng.normal(size=shape) for shape in ((8, 3, 101), (1, 8), (1, 2, 8)))
    model = replace(LoopModel.paper(0.3, delays), phase=phase)

    def solve():
        solution = Solution(model, Signals(Clock(1 / 16, 16, 3), delays, J, b, M, True))
        return solution.x, *solution.adjoint(solution.out)

    for alone, shared in zip(*alone_and_shared(solve), strict=True):
        assert alone.any() and np.array_equal(alone, shared)


def test_products_and_sums_are_numpys(alone_and_shared):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 515, 301)).astype(np.float32)
    for product, total in alone_and_shared(
        lambda: (threads.matmul(a, b.T), threads.summed(a.copy()))
    ):
        assert np.array_equal(product, a @ b.T) and np.array_equal(total, a.sum(0))
    with pytest.raises(ValueError, match="do not fit"):
        threads.matmul(a, b)
