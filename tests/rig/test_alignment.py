import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labfit.model.discrete import filtered
from labfit.model.loop import LoopModel
from labfit.rig.protocols import Trace
from labfit.shots.alignment import cell_means
from labfit.shots.locating import locate, quadratures
from labfit.shots.sampling import delayed

CELL = 25e-9


@given(points=st.floats(1, 12), start=st.floats(-1e-6, 0), first=st.floats(0, 1e-6))
def test_cell_means_follow_the_records_own_time_axis(points, start, first):
    omega, step = 2e6, CELL / points
    codes = np.round(30000 * np.sin(omega * (start + step * np.arange(5000)))).astype(np.int16)
    means = cell_means(Trace(codes, 1 / 30000, 0.5, start, step), np.array([first]), CELL, 200)
    integral = -np.cos(omega * (first + CELL * np.arange(201))) / omega
    np.testing.assert_allclose(means[0], 0.5 + np.diff(integral) / CELL, atol=3e-4)


def test_a_delay_may_be_a_fraction_of_a_cell_either_way():
    ramp = np.arange(6.0)
    np.testing.assert_allclose(delayed(ramp, 1.25), [0, 0, 0.75, 1.75, 2.75, 3.75])
    np.testing.assert_allclose(delayed(ramp, -0.5), [0.5, 1.5, 2.5, 3.5, 4.5, 5])


@given(latency=st.floats(0, 4e-6), phase=st.floats(-3.1, 3.1))
def test_a_probe_gives_latency_to_a_twentieth_of_a_sample(latency, phase):
    rng, parts = np.random.default_rng(0), 10
    J = rng.uniform(-2.4, 2.4, 150).repeat(8)
    drive = np.sin(np.pad(J.repeat(parts), (0, 2000)) + phase) - math.sin(phase)
    model = LoopModel.paper(200e-9, ())
    x = filtered(model.detector, CELL / parts, drive[:, None])[:, 0] + math.sin(phase)
    t = np.arange(3500) * 10e-9
    volts = 0.1 + 0.8 * np.interp(t, latency + (np.arange(len(x)) + 0.5) * CELL / parts, x)
    trace = Trace(volts + rng.normal(0, 0.02, len(t)), 1, 0, 0, 10e-9)

    seen = locate(trace, np.zeros(1), CELL, quadratures(model, CELL, J[None]), 5e-6)

    assert seen.latency == pytest.approx(latency, abs=CELL / 20)
    assert (seen.phase, seen.gain, seen.offset) == pytest.approx((phase, 0.8, 0.1), abs=0.01)
