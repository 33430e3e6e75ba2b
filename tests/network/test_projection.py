from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from labfit.model.loop import LoopModel
from labfit.network.bases import KINDS, Basis, Space, dense
from labfit.network.chain import Network
from labfit.network.projection import Projection
from labfit.network.settings import NetworkSettings


@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.booleans(), st.sampled_from([None, 2]))
def test_projection_is_the_nearest_point_of_its_set(seed, kind, non_negative, harmonics):
    """p is nearest to w if and only if <w − p, q − p> ≤ 0 for every q of the convex set."""
    basis, low = Basis(kind, 12), 0.0 if non_negative else -1.0
    harmonics = None if kind == "polynomial" else harmonics
    given = np.random.default_rng(seed).normal(size=12)
    found = given[None].copy()
    Projection(basis, 48, harmonics)(found, low, 1.0)
    values = dense(basis.on_cells(48))
    assert low - 1e-9 <= (values @ found[0]).min() <= (values @ found[0]).max() <= 1 + 1e-9

    high = np.zeros((1, 12))  # the components that the bandwidth forbids
    if harmonics:
        spectrum = np.fft.rfft(np.eye(12), axis=0)[harmonics + 1 :]
        high = np.eye(12)[5:] if kind == "fourier" else np.vstack([spectrum.real, spectrum.imag])
    np.testing.assert_allclose(high @ found[0], 0, atol=1e-9)
    pull = basis.gram() @ (given - found[0])
    limits = np.vstack([values, -values]), np.repeat([1, -low], 48)
    farthest = linprog(-pull, *limits, high, np.zeros(len(high)), bounds=(None, None))
    assert -farthest.fun <= pull @ found[0] + 1e-6


def test_each_arm_is_held_to_what_it_can_play():
    settings = NetworkSettings(weight_init=50, weight_basis="spline:20", non_negative=True)
    model = replace(LoopModel.paper(2e-7, settings.delays), max_weights=(1.0, 2.0, 9.0))
    loop = Network(settings, Space(2), Space(2), model=model).loop
    M = loop.signals(np.zeros((100, 1, 1), np.float32)).M
    assert M.min() > -1e-5
    assert np.all(M.max((0, 2)) <= [1, 2, 2.50001])
    np.testing.assert_allclose(M.max((0, 2)), [1, 2, 2.5], rtol=1e-4)
