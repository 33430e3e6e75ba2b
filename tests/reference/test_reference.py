"""States and functional derivatives against the paper's closed-form integrals."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from labfit.model.loop import LoopModel
from labfit.network.bases import Space
from labfit.network.chain import Network
from labfit.network.layers import Pass
from labfit.network.losses import cross_entropy, softmax, squared_error
from labfit.network.settings import NetworkSettings

CELLS = 20_000  # against the exact support the scheme is of first order


@pytest.fixture(scope="module", params=["dnn", "rnn"])
def solved(request):
    """The paper's x is ours over α, so its M and w_out are ours times α."""
    case = json.loads(Path(__file__).with_name(f"{request.param}.json").read_text())
    T, alpha, delays = case["T"], case["alpha"], tuple(case["delays"])
    u, y, recurrent = np.array(case["u"]), np.array(case["y"]), case["kind"] == "rnn"
    h = T / CELLS
    t = (np.arange(CELLS) + 0.5) * h
    w = 2 * np.pi * t / T
    waves = np.array([np.ones(CELLS), np.cos(w), np.sin(w), np.cos(2 * w), np.sin(2 * w)])
    given = {name: np.array(value) for name, value in case["weights"].items()}
    settings = NetworkSettings(
        nodes=CELLS,
        node_time=h,
        cells_per_node=1,
        cycles=case["cycles"],
        recurrent=recurrent,
        delays=delays,
    )
    model = replace(LoopModel.paper(1 / alpha, delays), x0=alpha * case["x0"])
    network = Network(settings, Space(u.shape[1]), Space(len(y)), model=model, dtype=float)
    network.load(
        {
            "0.w": (given["w_in"][:-1] @ waves).T,
            "0.bias": given["w_in"][-1] @ waves,
            "1.M": given["M"] @ waves / alpha,
            "1.b": given["b"] @ waves,
            "2.w": given["w_out"] @ waves * h / alpha,
            "2.bias": given["b_out"],
        }
    )
    activations = network.forward(u[None], Pass())
    loss, gradient = (squared_error if recurrent else cross_entropy)(activations, y[:, None, None])
    network.backward(gradient)
    found = {name: parameter.gradient for name, parameter in network.parameters.items()}

    def at_times(functions):
        cells = np.minimum((np.array(case["times"]) / h).astype(int), CELLS - 1)
        return functions[..., cells]

    return SimpleNamespace(
        case=case,
        x=at_times(network.loop.solution.x[0] / alpha),
        output=(activations if recurrent else softmax(activations)).ravel(),
        loss=loss,
        derivatives={
            "w_in": at_times(np.vstack([found["0.w"].T, found["0.bias"]]) / h),
            "M": at_times(found["1.M"] / (h * alpha)),
            "b": at_times(found["1.b"] / h),
            "w_out": at_times(found["2.w"] / alpha),
            "b_out": found["2.bias"],
        },
    )


def assert_matches(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["x", "output", "loss"])
def test_reference_forward_pass(solved, name):
    assert_matches(getattr(solved, name), solved.case[name])


@pytest.mark.parametrize("name", ["w_in", "M", "b", "w_out", "b_out"])
def test_reference_derivatives(solved, name):
    assert_matches(solved.derivatives[name], solved.case["derivatives"][name])
