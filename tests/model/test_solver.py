from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from labfit.model.kernels.neuron import KINDS, activate
from labfit.model.loop import LoopModel
from labfit.model.signals import Clock, Signals, with_steps
from labfit.model.solver import Solution, respond

FUNCTIONS = {"sin": np.sin, "sin2": lambda a: np.sin(a) ** 2, "tanh": np.tanh}
seeds = st.integers(0, 2**32)


def random_case(seed, scale=1.0, **model):
    rng = np.random.default_rng(seed)
    steps, hold, cycles, batch = rng.integers([3, 1, 2, 1], [9, 4, 5, 40])
    steps *= rng.choice([1, 1, 12])  # several of the kernels' blocks
    clock, periodic = Clock(1 / (steps * hold), steps * hold, cycles), bool(rng.integers(2))
    delays = (1.0, *rng.uniform(0.05, 1.95, rng.integers(4)))
    if rng.integers(2):  # many delays of whole steps and whole cells, which share passes
        for grid in steps, clock.cells:
            delays += tuple(rng.integers(1, 2 * grid, rng.integers(20)) / grid)
    layers, weight_steps = 1 if periodic else cycles - 1, rng.choice([steps, clock.cells])
    J = rng.normal(0, scale, (steps, cycles if periodic else 1, batch))
    b = rng.normal(0, scale, (layers, weight_steps))
    M = rng.normal(0, scale / np.sqrt(len(delays)), (layers, len(delays), weight_steps))
    high_pass = model.pop("high_pass", 0)
    model = replace(LoopModel.paper(rng.uniform(0.05, 0.5), delays, high_pass), **model)
    return model, Signals(clock, delays, J, b, M, periodic)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-11)])
def test_nonlinearities_and_slopes(name, dtype, tolerance):
    a = np.linspace(-30, 30, 11 * 907, dtype=dtype).reshape(11, 907)
    values, slopes = a.copy(), np.empty_like(a)
    activate(values, slopes, np.zeros(11, dtype), KINDS[name], 2.0)
    exact = FUNCTIONS[name](a.astype(complex) + 1e-30j)
    np.testing.assert_allclose(values / 2, exact.real, rtol=0, atol=tolerance)
    np.testing.assert_allclose(slopes / 2, exact.imag * 1e30, rtol=0, atol=tolerance)


def test_second_order_convergence_with_off_grid_delays():
    """The support is held fixed: each M_d is zero outside its support on the coarsest grid."""
    rng, delays = np.random.default_rng(0), (0.6180, 1.0414, 1.3773)
    J, b = rng.normal(size=(16, 1, 8)), rng.normal(size=(2, 16))
    M = rng.normal(size=(2, 3, 16)) * Clock(1 / 16, 16, 3).support(delays)

    def means(cells):
        signals = Signals(Clock(1 / cells, cells, 3), delays, J, b, M)
        return with_steps(respond(LoopModel.paper(0.125, delays), signals), 16, 2)

    grids, exact = 2 ** np.arange(5, 11), means(2**14)
    errors = [np.sqrt(np.mean((means(int(cells)) - exact) ** 2)) for cells in grids]
    assert -np.polyfit(np.log(grids), np.log(errors), 1)[0] == pytest.approx(2, abs=0.15)


@given(seeds, st.floats(-2, 2), st.sampled_from(list(FUNCTIONS)))
def test_bounds_of_lemmas_1_and_5(seed, x0, name):
    model, signals = random_case(seed, scale=20, x0=x0, nonlinearity=name)
    x = respond(model, signals).reshape(signals.batch, -1)
    bound = max(abs(x0), 1)
    assert np.abs(x).max() <= bound + 1e-9
    lipschitz = (bound + 1) / model.response_time
    assert np.abs(np.diff(x)).max() <= lipschitz * signals.clock.cell + 1e-9


@given(seeds)
def test_feedback_is_the_sum_over_the_delays(seed):
    model, signals = random_case(seed)
    x, (J, b, M), clock = respond(model, signals), signals.on_cells(), signals.clock
    times, a = np.arange(x[0].size), J + b
    for weights, delay in zip(M, signals.delays, strict=True):
        delayed = [
            np.interp(times - round(delay / clock.cell, 7), times, row.ravel(), 0) for row in x
        ]
        a = a + weights * np.reshape(delayed, x.shape)
    open_loop = Signals(clock, (), a.T.copy(), np.zeros((0, 1)), np.zeros((0, 0, 1)))
    np.testing.assert_allclose(respond(replace(model, delays=()), open_loop), x, atol=1e-6)


@given(seeds)
def test_a_solution_in_used_memory_is_the_same(seed):
    model, signals = random_case(seed)
    fresh = Solution(model, signals)
    for used in (model, replace(signals, J=-signals.J)), random_case(seed + 1):
        solution = Solution(model, signals, replaces=Solution(*used))
        assert np.array_equal(solution.x, fresh.x)


@given(seeds)
def test_support_condition(seed):
    model, signals = random_case(seed)
    clock = signals.clock
    starts = np.arange(clock.cells) * clock.cell - np.array(signals.delays)[:, None] + 1
    inside = (starts > -1e-9) & (starts + clock.cell < 1 + 1e-9)
    assert np.array_equal(clock.support(signals.delays), inside)
    M = with_steps(signals.M, clock.cells, 2)
    outside = replace(signals, M=np.where(inside, M, 1e6))
    np.testing.assert_allclose(respond(model, outside), respond(model, signals), atol=1e-12)


def test_high_pass_is_the_filter_it_names():
    clock, tau, corner = Clock(0.01, 300, 1), 0.2, 0.15
    J = np.random.default_rng(0).normal(size=(30, 1, 1))
    signals = Signals(clock, (), J, np.zeros((0, 30)), np.zeros((0, 0, 30)))
    slow = 1 / (2 * np.pi * corner)
    integral = signal.lti([slow], np.polymul([tau, 1], [slow, 1]))
    drive = np.append(np.sin(J).repeat(10), 0)
    summed = signal.lsim(integral, drive, np.arange(301) * 0.01, interp=False)[1]
    x = respond(LoopModel.paper(tau, (), high_pass=corner), signals)
    np.testing.assert_allclose(x.ravel(), np.diff(summed) / 0.01, atol=1e-9)


@given(seeds, st.sampled_from([0, 0.1]), st.sampled_from(list(FUNCTIONS)))
def test_adjoint_equals_central_differences(seed, corner, name):
    model, signals = random_case(seed, high_pass=corner, nonlinearity=name)
    rng = np.random.default_rng(seed)
    read = int(rng.integers(1, signals.clock.cycles + 1))
    solution = Solution(model, signals, read)
    asked = rng.normal(size=solution.out.shape)
    for key, gradient in zip("JbM", solution.adjoint(asked), strict=True):
        centre = getattr(solution.signals, key)
        direction = rng.normal(size=centre.shape)
        above, below = (
            Solution(model, replace(solution.signals, **{key: centre + h * direction}), read).out
            for h in (1e-6, -1e-6)
        )
        expected = np.sum((above - below) * asked) / 2e-6
        assert np.sum(gradient * direction) == pytest.approx(expected, rel=1e-6, abs=1e-7)


@given(seeds)
def test_backward_pass_at_a_measured_state_is_the_models(seed):
    model, signals = random_case(seed, noise=0.1, x0=0.3)
    noisy = Solution(model, signals, rng=np.random.default_rng(seed))
    measured = Solution(model, signals, measured=noisy.x)
    np.testing.assert_allclose(measured.out, noisy.out, atol=1e-12)
    for ours, theirs in zip(measured.adjoint(noisy.out), noisy.adjoint(noisy.out), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_noise_has_its_stated_level_and_is_independent():
    zeros = np.zeros((100, 1, 64)), np.zeros((2, 100)), np.zeros((2, 1, 100))
    signals = Signals(Clock(0.01, 400, 3), (4.0,), *zeros)
    x = respond(
        replace(LoopModel.paper(0.1, (4.0,)), noise=0.02), signals, rng=np.random.default_rng(0)
    )
    assert x.std() == pytest.approx(0.02, rel=0.02)
    assert np.abs(np.corrcoef(x.reshape(64, -1)) - np.eye(64)).max() < 0.15


def test_truncation_sums_over_the_last_steps_only():
    rng, delays = np.random.default_rng(1), (0.7, 1.2)
    J, b, M = rng.normal(size=(8, 6, 3)), rng.normal(size=(1, 8)), rng.normal(size=(1, 2, 8))
    model, signals = (
        LoopModel.paper(0.3, delays),
        Signals(Clock(1 / 16, 16, 6), delays, J, b, M, True),
    )
    solution = Solution(model, signals)
    whole, (d_J, d_b, _) = solution.adjoint(solution.out)[0], solution.adjoint(solution.out, 2)
    np.testing.assert_allclose(d_J[:, 4:], whole[:, 4:], atol=1e-12)
    assert np.abs(d_J[:, :4]).max() < 1e-20 < 1e-4 < np.abs(whole[:, 3]).max()
    np.testing.assert_allclose(d_b[0], whole[:, 4:].sum((1, 2)), atol=1e-12)
