from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labfit.model.loop import LoopModel
from labfit.model.signals import Clock, Signals
from labfit.rig.events import Layout
from labfit.rig.frames import plan, probe_J, shot_samples, shot_signals

CELL = 25e-9


@given(
    nodes=st.integers(1, 120),
    cycles=st.integers(1, 6),
    arms=st.integers(0, 7),
    batch=st.integers(1, 9),
    periodic=st.booleans(),
    high_pass=st.sampled_from([0, 50e3]),
)
def test_a_shot_holds_each_frame_behind_a_silent_guard(
    nodes, cycles, arms, batch, periodic, high_pass
):
    rng, clock = np.random.default_rng(0), Clock(CELL, 4 * nodes, cycles)
    delays = tuple(clock.period * rng.uniform(0.1, 1.9, arms))
    layers, driven = (1, cycles) if periodic else (cycles - 1, 1)
    shapes = (nodes, driven, batch), (layers, nodes), (layers, arms, nodes)
    signals = Signals(clock, delays, *(rng.normal(size=shape) for shape in shapes), periodic)
    model = LoopModel.paper(200e-9, delays, high_pass)
    layout = plan(clock, periodic, batch, model)

    J, b, M = shot_signals(signals, layout)

    assert J.shape == b.shape == M.shape[1:] == (shot_samples(clock, periodic, batch, model),)
    frames = layout.probes + batch
    J, b, M = (
        J.reshape(frames, -1),
        b.reshape(frames, -1),
        M.reshape(arms, frames, len(J) // frames),
    )
    cells = slice(layout.guard, -layout.tail)
    wanted_J, wanted_b, wanted_M = signals.on_cells()
    np.testing.assert_allclose(J[layout.probes :, cells].ravel(), wanted_J.ravel(), rtol=1e-6)
    np.testing.assert_array_equal(b[-1, cells], wanted_b.ravel())
    np.testing.assert_array_equal(M[:, -1, cells].ravel(), wanted_M.ravel())
    assert not J[layout.probes :, : layout.guard].any() and not J[:, -layout.tail :].any()
    open_loop = slice(layout.start + layout.stretch)
    assert not b[:, open_loop].any() and not M[..., open_loop].any()
    slowest = 1 / (2 * np.pi * high_pass) if high_pass else 200e-9
    assert (layout.guard - periodic * clock.cells) * CELL >= 5 * slowest


@pytest.mark.parametrize(
    ("clock", "periodic", "batch", "overhead"),
    [(Clock(CELL, 400, 3), False, 256, 1.07), (Clock(CELL, 200, 100), True, 32, 1.1)],
)
def test_guards_and_probes_add_little(clock, periodic, batch, overhead):
    samples = shot_samples(clock, periodic, batch, LoopModel.paper(200e-9, (5e-6,)))
    assert samples < overhead * batch * clock.cycles * clock.cells


def test_a_code_always_gives_the_same_probe_and_the_next_gives_another():
    """Run files keep only the code, so its levels must never change."""
    clock, layout = Clock(CELL, 400, 3), Layout(52, 4, 3, 1, 52, 400, 8)
    probe, other = probe_J(clock, layout), probe_J(clock, replace(layout, code=2))
    np.testing.assert_allclose(probe[0, [0, 7, 8]], [0.056744, 0.056744, 2.162226], atol=1e-6)
    assert abs(np.corrcoef(probe.ravel(), other.ravel())[0, 1]) < 0.2
