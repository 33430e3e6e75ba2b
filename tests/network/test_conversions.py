import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labfit.model.solver import with_steps
from labfit.network.bases import Space
from labfit.network.chain import Network
from labfit.network.conversions import as_operator, as_ordinary, step_approximation, weight_matrices
from labfit.network.layers import Pass
from labfit.network.settings import NetworkSettings


@pytest.fixture
def smooth():
    layers = [
        {"kind": "n1", "basis": "fourier:7"},
        {"kind": "loop"},
        {"kind": "n2", "input_basis": "spline:8"},
    ]
    settings = NetworkSettings(
        layers=layers,
        nodes=10,
        node_time=0.1,
        cells_per_node=256,
        response_time=0.1,
        delays=(0.6180, 1.0414, 1.3773),
        weight_basis="polynomial:5",
        bias_basis="spline:6",
    )
    network = Network(settings, Space(4), Space(3), dtype=float)
    network.values += np.random.default_rng(0).normal(0, 0.1, network.values.size)
    return network


def test_propositions_1_and_2_errors_fall_as_nodes_grow(smooth):
    inputs = np.random.default_rng(0).normal(size=(16, 1, 4))
    outputs, errors = smooth.forward(inputs, Pass()), []
    for nodes in 10, 40, 160, 640:
        stepped = step_approximation(smooth, nodes)
        output_error = np.abs(stepped.forward(inputs, Pass()) - outputs).max()
        errors.append(
            [np.abs(stepped.loop.solution.x - smooth.loop.solution.x).max(), output_error]
        )
    errors = np.array(errors)
    assert np.all(errors[1:] < errors[:-1] / 2)
    assert np.all(errors[-1] < 0.03)


def test_delays_are_rounded_up_to_the_grid(smooth):
    assert step_approximation(smooth, 10).loop.model.delays == pytest.approx((0.7, 1.1, 1.4))
    stepped = step_approximation(step_approximation(smooth, 10), 20)
    assert stepped.loop.model.delays == pytest.approx((0.7, 1.1, 1.4))


def test_weight_matrices_give_the_same_network():
    """With nodes far longer than the response time, the loop is a plain perceptron."""
    settings = NetworkSettings(nodes=10, node_time=1, response_time=1e-7, delays=(7, 10, 13))
    network = Network(settings, Space(4), Space(3), dtype=float)
    network.values += np.random.default_rng(0).normal(0, 0.2, network.values.size)
    w, u = weight_matrices(network, 10), np.arange(4.0)
    x = np.sin(np.pi / 2 * np.tanh(w["0.w"] @ u + w["0.bias"]))
    for matrix, bias in zip(w["hidden"], w["hidden_bias"], strict=True):
        x = np.sin(matrix @ x + bias)
    expected = network.forward(u[None, None], Pass()).ravel()
    np.testing.assert_allclose(w["2.w"] @ x + w["2.bias"], expected, atol=1e-5)


@given(st.lists(st.integers(1, 7), min_size=2, max_size=5))
def test_inclusion_theorem(sizes):
    layers = [{"kind": "n", "size": size} for size in sizes[1:]]
    ordinary = Network(
        NetworkSettings(layers=layers), Space(sizes[0]), Space(sizes[-1]), dtype=float
    )
    ordinary.values += 0.1
    operator = as_operator(ordinary)
    assert {layer.kind for layer in operator.settings.layers} == {"o"}
    inputs = np.random.default_rng(0).normal(size=(3, 1, sizes[0]))
    expected = ordinary.forward(inputs, Pass())
    np.testing.assert_allclose(operator.forward(inputs, Pass()), expected, atol=1e-12)
    finer = Network(operator.settings, Space(3 * sizes[0], True), operator.target, cells=420)
    finer.load(operator.weights())
    outputs = finer.forward(with_steps(inputs, 3 * sizes[0], 2), Pass())
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


def test_parameter_reduction_theorem():
    layers = [
        {"kind": "o", "input_basis": "polynomial:5", "basis": "polynomial:5"},
        {"kind": "n2", "input_basis": "polynomial:5"},
    ]
    points = np.linspace(0, 1, 33)
    source = Space(33, True, (tuple(points),))
    operator = Network(NetworkSettings(layers=layers), source, Space(2), dtype=float)
    operator.values += 0.05
    expected = operator.forward(np.sin(4 * points)[None, None], Pass())
    assert operator.size == 42
    for samples in 50, 200:
        ordinary = as_ordinary(operator, samples)
        assert ordinary.size == samples**2 + 3 * samples + 2
        inputs = np.sin(4 * np.linspace(0, 1, samples))[None, None]
        np.testing.assert_allclose(ordinary.forward(inputs, Pass()), expected, atol=50 / samples**2)
