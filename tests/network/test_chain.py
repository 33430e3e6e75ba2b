import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labfit.errors import SettingError
from labfit.network.bases import KINDS, Basis, Space
from labfit.network.chain import Network
from labfit.network.checking import gradient_errors
from labfit.network.layers import Dense, Pass
from labfit.network.losses import cross_entropy, squared_error
from labfit.network.settings import ONLY_FOR, NetworkSettings


def signal_space(*axes):
    return Space(int(np.prod([len(a) for a in axes])), True, tuple(tuple(a) for a in axes))


def random_network(seed):
    rng = np.random.default_rng(seed)

    def basis():
        return f"{rng.choice(KINDS)}:{rng.integers(2, 9)}" if rng.random() < 0.7 else "step"

    axes = [np.sort(rng.random(rng.integers(4, 9))) for _ in range(rng.integers(3))]
    axes = [(a + np.linspace(0, 1, len(a))) / 2 for a in axes]
    function, layers = bool(axes), []
    for _ in range(rng.integers(1, 5)):
        kinds = ["o", "n2"] if function else ["n", "n1"]
        has_loop = any(layer["kind"] == "loop" for layer in layers)
        kinds += ["loop"] * 4 * (function and not has_loop and (bool(layers) or len(axes) == 1))
        kind = str(rng.choice(kinds))
        activation = str(rng.choice(["tanh", "sin", "identity"]))
        given = {"size": 5, "basis": basis(), "input_basis": basis()}
        given |= {"activation": activation, "init": 0.7}
        layers.append({"kind": kind} | {k: v for k, v in given.items() if kind in ONLY_FOR[k]})
        function = kind not in ("n", "n2")
    settings = NetworkSettings(
        layers=layers,
        nodes=6,
        node_time=1 / 6,
        cells_per_node=int(rng.integers(1, 5)),
        response_time=0.3,
        cycles=int(rng.integers(2, 4)),
        recurrent=bool(rng.integers(2)),
        delays=rng.uniform(0.4, 1.6, rng.integers(1, 4)),
        nonlinearity=str(rng.choice(["sin", "sin2", "tanh"])),
        weight_basis=basis(),
        bias_basis=basis(),
    )
    source = signal_space(*axes) if axes else Space(3)
    target = signal_space(np.linspace(0, 1, 7)) if function else Space(5)
    network = Network(settings, source, target, seed, dtype=float)
    network.values += rng.normal(0, 0.1, network.values.size)
    return network, rng


@given(st.integers(0, 2**32), st.booleans())
def test_gradients_of_random_chains_bases_and_delays(seed, classify):
    network, rng = random_network(seed)
    steps = 3 if network.settings.recurrent else 1
    inputs = rng.normal(size=(5, steps, network.source.size))
    targets = rng.dirichlet(np.ones(network.target.size), (5, (steps + 1) // 2)).T
    for layer in network.layers:
        if isinstance(layer, Dense):
            layer.dropout = 0.2

    def loss():
        how = Pass(targets.shape[1], np.random.default_rng(0), training=True)
        return (cross_entropy if classify else squared_error)(network.forward(inputs, how), targets)

    errors = dict(gradient_errors(network, loss))
    assert max(errors.values()) < 1e-6, errors


def test_gradient_checking_finds_a_wrong_derivative():
    network = Network(NetworkSettings(nodes=80), Space(3), Space(2), dtype=float)
    inputs = np.ones((1, 1, 3))

    def loss():
        value, gradient = squared_error(network.forward(inputs, Pass()), np.ones((2, 1, 1)))
        return value, 1.001 * gradient

    assert min(dict(gradient_errors(network, loss)).values()) > 9e-4


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        (
            ["n", "loop", "n2"],
            r"layer 1 \(n\) gives a vector, but layer 2 \(loop\) takes a function",
        ),
        (["n1", "n"], r"layer 1 \(n1\) gives a function, but layer 2 \(n\) takes a vector"),
        (["o", "n2"], r"the data gives a vector, but layer 1 \(o\)"),
        (["n1", "loop"], r"layer 2 \(loop\) gives a function, but the targets are vectors"),
        (["n1", "loop", "loop", "n2"], "at most one"),
    ],
)
def test_chain_that_does_not_fit_is_refused(kinds, message):
    with pytest.raises(SettingError, match=message):
        Network(NetworkSettings(layers=[{"kind": kind} for kind in kinds]), Space(3), Space(2))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("variables", [1, 2])
def test_operator_network_does_not_depend_on_the_samples(kind, variables):
    layers = [{"kind": "o", "input_basis": f"{kind}:7"}, {"kind": "loop"}, {"kind": "n2"}]
    uneven = np.sin(np.linspace(0, np.pi / 2, 90))
    results = []
    for points in np.linspace(0, 1, 30), np.linspace(0, 1, 300), uneven:
        source = signal_space(*[points] * variables)
        network = Network(NetworkSettings(layers=layers), source, Space(3), dtype=float)
        values = np.sin(5 * points) if variables == 1 else np.cos(3 * points[:, None] - points**2)
        results.append((network.size, network.forward(values.reshape(1, 1, -1), Pass())))
    for size, outputs in results[1:]:
        assert size == results[0][0]
        np.testing.assert_allclose(outputs, results[0][1], atol=2e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_bases_are_orthonormal_or_sum_to_one(kind):
    basis = Basis(kind, 31)
    if basis.local:
        np.testing.assert_allclose(basis.on_cells(50).sum(1), 1)
    else:
        np.testing.assert_allclose(basis.gram(), np.eye(31), atol=1e-10)
    np.testing.assert_allclose(basis.masses(), basis.gram().diagonal())


def test_network_runs_at_another_sample_rate():
    inputs = np.random.default_rng(0).normal(size=(8, 1, 5))
    outputs = [
        Network(NetworkSettings(), Space(5), Space(3), cells=cells).forward(inputs, Pass())
        for cells in (400, 1250, 2000)
    ]
    for other in outputs[:2]:
        assert np.abs(other - outputs[2]).max() < 0.05 * np.abs(outputs[2]).max()


@pytest.mark.parametrize("basis", ["step", "spline:30"])
def test_coarser_error_grid_approximates_the_gradient(basis):
    rng = np.random.default_rng(0)
    inputs, gradient, found = rng.normal(size=(8, 1, 5)), rng.normal(size=(3, 1, 8)), {}
    for factor in 1, 2, 8, 16:
        settings = NetworkSettings(cells_per_node=8, error_grid=factor, weight_basis=basis)
        network = Network(settings, Space(5), Space(3), dtype=float)
        network.forward(inputs, Pass())
        network.backward(gradient)
        found[factor] = network.gradients
    errors = [np.linalg.norm(found[k] - found[1]) / np.linalg.norm(found[1]) for k in (2, 8, 16)]
    assert 0 < errors[0] < errors[1] < errors[2] < 0.6
    assert errors[1] < 0.05


def test_weights_outside_the_support_are_not_counted():
    network = Network(NetworkSettings(), Space(64), Space(10))
    assert network.size == 65 * 100 + 2 * (63 + 100 + 77 + 100) + 10 * 101


def test_error_signal_is_the_derivative_by_b():
    network = Network(NetworkSettings(), Space(5), Space(3), dtype=float)
    network.backward(network.forward(np.ones((1, 1, 5)), Pass()))
    error = network.loop.example()[3]
    np.testing.assert_allclose(error[1:].reshape(2, 100, 4).mean(2), 100 * network.loop.b.gradient)


def test_padding_does_not_count_in_the_loss():
    loss, gradient = squared_error(np.array([[[1.0, 5.0]]]), np.array([[[3.0, np.nan]]]))
    assert (loss, gradient.ravel().tolist()) == (2, [-2, 0])
