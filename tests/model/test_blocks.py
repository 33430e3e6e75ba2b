"""The chain of blocks against SciPy, and its adjoint against central differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, signal

from labfit.model.blocks import Curve, Echo, Factor, Fibre, Filter
from labfit.model.discrete import filtered
from labfit.model.loop import LoopModel, Reach
from labfit.model.records import shared_signals, simulate, with_history
from labfit.model.signals import Clock, Signals
from labfit.model.solver import Solution, respond
from labfit.network.bases import Space
from labfit.network.chain import Network
from labfit.network.checking import gradient_errors
from labfit.network.layers import Pass
from labfit.network.losses import squared_error
from labfit.network.settings import NetworkSettings

# Times are in cells.
FILTERS = {
    "one pole": Filter((Factor(3.0),)),
    "resonant": Filter((Factor(2.0, 0.2),)),
    "double pole": Filter((Factor(1.5, 1.0),)),
    "faster than a cell": Filter((Factor(0.1, 0.7),)),
    "seventh order": Filter((Factor(2.0, 0.3), Factor(2.2, 0.6), Factor(2.5, 1.4), Factor(3.0))),
    "notch": Filter((Factor(2.0, 0.8),), (Factor(1.0, 0.01),)),
    "unstable zero": Filter((Factor(2.0, 0.8),), (Factor(-1.0),)),
    "high-pass": Filter(high_pass=0.004),
    "band-pass": Filter((Factor(2.0, 0.7),), high_pass=0.002),
    "echoes": Filter((Factor(2.0),), echoes=(Echo(0.2, 7.25), Echo(-0.1, 81.5))),
    "delay": Filter(delay=2.75),
}
PLACES = ("generator", "bias", "weights", "feedback", "driver", "detector")
SPLINE = Curve(0.0, (-2.0, -1.999, -0.3, 0.5, 2.5), (0.3, 0.3, -0.1, 0.2, -0.4))
OTHERS = {
    "saturation": {"curve": Curve(2.0), "offset": 0.3},
    "spline": {"curve": SPLINE, "offset": -0.2},
    "saturation and spline": {"curve": replace(SPLINE, limit=3.0)},
    "operating point": {"offset": 0.2, "phase": -0.7},
    "pedestals": {"pedestals": (0.1, -0.2)},
    "skews": {"skews": (0.25, 0.0, 1.5)},
    "short fibre": {"fibres": (Fibre(5.25, 0.6),)},
    "long fibres": {"fibres": (Fibre(70.5, 0.9), Fibre(161.0, -0.4))},
    "two substeps": {"substeps": 2},
    "three substeps": {"substeps": 3},
    "limited sum": {"reach": Reach((-1.5, 1.0), summed=True)},
    "sin2": {"nonlinearity": "sin2", "phase": 0.1},
    "tanh": {"nonlinearity": "tanh", "phase": 0.1},
    "identity": {"nonlinearity": "identity"},
}
BLOCKS = OTHERS | {f"{k} {at}": {at: block} for k, block in FILTERS.items() for at in PLACES}
CLOCK, DELAYS = Clock(1.0, 75, 4), (60.25, 90.0)
FUNCTIONS = {"sin": np.sin, "sin2": lambda a: np.sin(a) ** 2, "tanh": np.tanh, "identity": np.array}
mixtures = st.lists(st.sampled_from(list(BLOCKS)), min_size=4, max_size=12)
mixtures = st.tuples(mixtures, st.lists(st.sampled_from(list(OTHERS)), max_size=4))
mixtures = mixtures.map(lambda both: both[0] + both[1])


def case(names, periodic, batch=3, dtype=float):
    rng, model = np.random.default_rng(len(names)), LoopModel(FILTERS["resonant"], DELAYS)
    for name in names:
        model = replace(model, **BLOCKS[name])
    layers = 1 if periodic else CLOCK.cycles - 1
    shapes = (15, CLOCK.cycles if periodic else 1, batch), (layers, 25), (layers, 2, 75)
    J, b, M = (rng.normal(0, rms, shape) for rms, shape in zip((1, 0.5, 0.3), shapes, strict=True))
    return model, Signals(CLOCK, DELAYS, *(each.astype(dtype) for each in (J, b, M)), periodic)


def by_scipy(block, cell, u):
    """Cell means are the differences of the output's integral, here on a grid of 1/4 cell."""
    top, bottom, step = np.ones(1), np.array([1.0, 0]), cell / 4
    for zero in block.zeros:
        top = np.polymul(top, zero.polynomial())
    for pole in block.poles:
        bottom = np.polymul(bottom, pole.polynomial())
    if block.high_pass:
        top, bottom = np.polymul(top, [1, 0]), np.polymul(bottom, [1, 2 * np.pi * block.high_pass])
    pulse = np.arange(4 * len(u) + 1) < 4
    integral = signal.lsim((top, bottom), pulse, step * np.arange(len(pulse)), interp=False)[1]
    paths = [(1, block.delay), *((echo.share, block.delay + echo.delay) for echo in block.echoes)]
    arrived = sum(
        share * np.pad(integral, (round(late / step), 0))[: len(pulse)] for share, late in paths
    )
    return signal.lfilter(np.diff(arrived[::4]) / cell, 1, u, axis=0)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(float, 1e-10), (np.float32, 2e-5)])
def test_filters_equal_scipys(name, dtype, tolerance):
    u = np.random.default_rng(0).normal(size=(300, 19)).astype(dtype)
    expected = by_scipy(FILTERS[name], 1.0, u.astype(float))
    np.testing.assert_allclose(filtered(FILTERS[name], 1.0, u), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", FILTERS)
def test_a_settled_filter_has_had_its_first_input_for_ever(name):
    u = np.random.default_rng(0).normal(size=(100, 2))
    expected = filtered(FILTERS[name], 1.0, np.pad(u, ((3000, 0), (0, 0)), "edge"))[3000:]
    np.testing.assert_allclose(filtered(FILTERS[name], 1.0, u, True), expected, atol=1e-10)


@pytest.mark.parametrize("design", [signal.butter, signal.bessel])
@pytest.mark.parametrize("order", [2, 5])
def test_frequency_response_and_corner_equal_scipys(design, order):
    options = {"norm": "mag"} if design is signal.bessel else {}
    roots = design(order, 2 * np.pi * 8e5, analog=True, output="zpk", **options)
    poles = [p for p in roots[1] if p.imag > -1e-3]
    block = Filter(
        tuple(Factor(1 / abs(p), -p.real / abs(p) if p.imag > 1 else None) for p in poles)
    )
    frequency = np.geomspace(1e4, 1e7, 50)
    expected = signal.freqs_zpk(*roots, 2 * np.pi * frequency)[1]
    np.testing.assert_allclose(block.response(frequency), expected, rtol=1e-9)
    assert block.corner == pytest.approx(8e5, rel=0.005)


def curve_of(curve, s):
    bent = curve.limit * np.tanh(s / curve.limit) if curve.limit else s
    if not curve.knots:
        return bent
    spline = interpolate.CubicSpline(curve.knots, curve.bends, bc_type="natural")
    inside = s.clip(curve.knots[0], curve.knots[-1])
    return bent + spline(inside) + spline(inside, 1) * (s - inside)


def right_hand_side(model, signals, x):
    """The loop's equation, as its docs write it, for an x of (cells, batch) on the model's grid."""
    parts, cell, (J, b, M) = model.substeps, 1 / model.substeps, signals.on_cells()

    def through(block, values, rest=0.0):
        return filtered(block, cell, values - rest) + rest * block.dc_gain

    def shared(block, values):
        return through(block, values.reshape(-1, 1).repeat(parts, 0))

    def light(s):
        a = curve_of(model.curve, s + model.offset) + model.phase
        return FUNCTIONS[model.nonlinearity](a)

    limits, (drive, fibres) = model.reach.J or (-np.inf, np.inf), model.rest
    resting = np.clip([drive * model.generator.dc_gain + fibres * model.feedback.dc_gain], *limits)
    lit, times = light(resting * model.driver.dc_gain), cell * np.arange(len(x))

    def late(delay):
        before = np.append(-cell, times), np.vstack([x[:1] * 0 + lit * model.detector.dc_gain, x])
        return np.array([np.interp(times - delay, before[0], each) for each in before[1].T]).T

    arms = zip(model.channel_filters[1:], M, model.delays, model.pedestals or (0, 0), strict=True)
    fed = sum(shared(block, M_d) * (late(delay) + pedestal) for block, M_d, delay, pedestal in arms)
    fed = fed + sum(fibre.gain * late(fibre.delay) for fibre in model.fibres)
    s = through(model.generator, J.reshape(len(J), -1).T.repeat(parts, 0), drive)
    s = s + shared(model.channel_filters[0], b) + through(model.feedback, fed, fibres)
    return through(model.detector, light(through(model.driver, s.clip(*limits), resting)), lit)


@given(mixtures)
def test_the_solution_obeys_the_loops_equation(names):
    model, signals = case(names, periodic=False)
    fine = replace(signals, clock=Clock(1 / model.substeps, 75 * model.substeps, 4))
    fine = replace(fine, M=signals.M * CLOCK.support(DELAYS))
    x = respond(replace(model, substeps=1), fine).reshape(3, -1).T
    np.testing.assert_allclose(x, right_hand_side(model, signals, x), atol=1e-8)
    means = x.reshape(-1, model.substeps, 3).mean(1).T.reshape(3, 4, 75)
    np.testing.assert_allclose(respond(model, signals), means, atol=1e-8)


@given(mixtures)
def test_periodic_weights_are_the_same_layer_in_every_cycle(names):
    model, signals = case(names, periodic=True)
    layered = replace(signals, b=signals.b.repeat(4, 0), M=signals.M.repeat(4, 0), periodic=False)
    np.testing.assert_allclose(respond(model, signals), respond(model, layered), atol=2e-3)


def worst_error(model, signals):
    rng, solution, errors = np.random.default_rng(0), Solution(model, signals, 3), []
    asked = rng.normal(size=solution.out.shape)
    for key, gradient in zip("JbM", solution.adjoint(asked), strict=True):
        centre = getattr(solution.signals, key)
        direction = rng.normal(size=centre.shape)
        above, below = (
            Solution(model, replace(solution.signals, **{key: centre + h * direction}), 3).out
            for h in (1e-6, -1e-6)
        )
        missed = np.sum(gradient * direction) - np.sum((above - below) * asked) / 2e-6
        errors.append(abs(missed) / np.linalg.norm(gradient * direction))
    return max(errors)


@pytest.mark.parametrize("periodic", [False, True])
def test_adjoint_of_each_block_in_each_place(periodic):
    errors = {name: worst_error(*case([name], periodic)) for name in BLOCKS}
    assert {name: error for name, error in errors.items() if not error < 1e-6} == {}


@given(mixtures, st.booleans(), st.sampled_from([1, 16, 83]))
def test_adjoint_of_many_blocks_together(names, periodic, batch):
    error = worst_error(*case(names, periodic, batch))
    assert error < 1e-6


@given(mixtures, st.booleans())
def test_single_precision_follows_double(names, periodic):
    names = [name for name in names if name != "limited sum"]  # rounding can flip its gate
    single, double = (Solution(*case(names, periodic, 19, kind), 3) for kind in ("f4", "f8"))
    found, expected = ((each.out, *each.adjoint(each.out)) for each in (single, double))
    for ours, exact in zip(found, expected, strict=True):
        assert np.linalg.norm(ours - exact) < 2e-3 * np.linalg.norm(exact)


@given(mixtures, st.booleans())
def test_the_adjoint_at_a_measured_x_is_the_models(names, periodic):
    model, signals = case(names, periodic, 19)
    model = replace(model, noise=0.05, substeps=1)
    noisy = Solution(model, signals, 2, rng=np.random.default_rng(0))
    measured = Solution(model, signals, 2, noisy.x)
    np.testing.assert_allclose(measured.out, noisy.out, atol=1e-12)
    for ours, theirs in zip(measured.adjoint(noisy.out), noisy.adjoint(noisy.out), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


@given(mixtures)
def test_truncation_keeps_the_last_cycles_gradient_and_drops_the_rest(names):
    solution = Solution(*case(names, periodic=True))
    whole, cut = (solution.adjoint(solution.out, cycles)[0] for cycles in (0, 2))
    np.testing.assert_allclose(cut[:, 2:], whole[:, 2:], atol=1e-12)
    assert np.abs(cut[:, :2]).max() < 1e-12 < np.abs(whole[:, 1]).max()


@given(mixtures)
def test_a_record_is_solved_as_a_frame_is(names):
    model, signals = case(names, periodic=False, batch=19)
    model, (J, b, M) = replace(model, substeps=1), signals.on_cells()
    b, weights = shared_signals(model, 1.0, b.ravel(), M.reshape(2, -1))
    x, drive = respond(model, signals).reshape(19, -1).T, J.reshape(19, -1).T
    solved = simulate(model, 1.0, drive, weights, settled=False, b=b)
    np.testing.assert_allclose(solved, x, atol=1e-10)
    rest = respond(model, replace(signals, J=0 * signals.J))[0, 0, 0]
    if not model.fibres:  # the history is only known where the loop rests until it is driven
        history = with_history(model, 1.0, x)
        history[: -len(x)] = rest
        fed = simulate(model, 1.0, drive, weights, history, settled=False, b=b)
        np.testing.assert_allclose(fed, x, atol=1e-10)


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("basis", ["step", "spline:6", "fourier:5"])
@pytest.mark.parametrize(
    "reach", [Reach(), Reach((-0.5, 0.7)), Reach((-1.0, 1.0), (-0.3, 0.3), shared=True)]
)
def test_gradients_of_every_weight_of_a_network_on_a_twin(recurrent, basis, reach):
    filters = ["echoes detector", "band-pass driver", "notch feedback", "resonant generator"]
    others = ["saturation and spline", "long fibres", "two substeps", "pedestals", "skews"]
    model, rng = (
        replace(case(filters + others, recurrent)[0], reach=reach),
        np.random.default_rng(0),
    )
    layers = [
        {"kind": "n1", "basis": basis},
        {"kind": "loop"},
        {"kind": "n2", "input_basis": basis},
    ]
    shape = {"nodes": 15, "node_time": 5.0, "cells_per_node": 5, "cycles": 3, "delays": DELAYS}
    bases = {"weight_basis": basis, "bias_basis": basis, "bias_init": 0.2}
    settings = NetworkSettings.model_construct(
        **dict(NetworkSettings(layers=layers, recurrent=recurrent, **bases)) | shape
    )
    network = Network(settings, Space(2), Space(3), model=model, dtype=float)
    network.values += rng.normal(0, 0.01, network.values.size)
    inputs, targets = rng.normal(size=(5, 4 if recurrent else 1, 2)), rng.normal(size=(3, 1, 5))

    def loss():
        return squared_error(network.forward(inputs, Pass()), targets)

    errors = dict(gradient_errors(network, loss))
    assert len(errors) == 7 and max(errors.values()) < 1e-6


@pytest.mark.parametrize("layers", [0, 1])
@pytest.mark.parametrize("name", ["two substeps", "short fibre"])
def test_cycles_without_weights_are_those_with_weights_of_zero(name, layers):
    model, whole = case([name, "echoes feedback", "one pole weights"], periodic=False)
    whole.b[: 3 - layers] = whole.M[: 3 - layers] = 0
    short = replace(whole, b=whole.b[3 - layers :], M=whole.M[3 - layers :])
    one, other = Solution(model, short), Solution(model, whole)
    np.testing.assert_allclose(one.x, other.x, atol=1e-12)
    (d_J, d_b, d_M), expected = one.adjoint(one.out), other.adjoint(one.out)
    np.testing.assert_allclose(d_J, expected[0], atol=1e-12)
    np.testing.assert_allclose(d_b, expected[1][3 - layers :], atol=1e-12)
    np.testing.assert_allclose(d_M, expected[2][3 - layers :], atol=1e-12)
