"""States and functional derivatives against the paper's closed-form integrals."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from labfit.model.loop import LoopModel
from labfit.network.bases import Space
from labfit.network.chain import Network
from labfit.network.layers import Pass
from labfit.network.losses import cross_entropy, softmax, squared_error
from labfit.network.settings import NetworkSettings

COARSE, FINE = (1931, 1973, 1999, 2027, 2063, 2111, 2153), 128_021  # no delay falls on a grid
REFERENCE_ERROR = 1e-6


def solved(case, cells):
    """The paper's x is ours over α, so its M and w_out are ours times α."""
    T, alpha, delays = case["T"], case["alpha"], tuple(case["delays"])
    u, y, recurrent = np.array(case["u"]), np.array(case["y"]), case["kind"] == "rnn"
    h = T / cells
    t = (np.arange(cells) + 0.5) * h
    w = 2 * np.pi * t / T
    waves = np.array([np.ones(cells), np.cos(w), np.sin(w), np.cos(2 * w), np.sin(2 * w)])
    given = {name: np.array(value) for name, value in case["weights"].items()}
    settings = NetworkSettings(
        nodes=1000,
        node_time=T / 1000,
        cells_per_node=1,
        cycles=case["cycles"],
        recurrent=recurrent,
        delays=delays,
    ).model_copy(update={"nodes": cells, "node_time": h})  # more than a recipe may have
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
        return np.apply_along_axis(lambda row: np.interp(case["times"], t, row), -1, functions)

    return {
        "x": at_times(network.loop.solution.x[0] / alpha),
        "output": (activations if recurrent else softmax(activations)).ravel(),
        "loss": loss,
        "w_in": at_times(np.vstack([found["0.w"].T, found["0.bias"]]) / h),
        "M": at_times(found["1.M"] / (h * alpha)),
        "b": at_times(found["1.b"] / h),
        "w_out": at_times(found["2.w"] / alpha),
        "b_out": found["2.bias"],
    }


def errors(case, cells):
    """The largest of each quantity, as a share of its largest value."""
    expected = {name: case[name] for name in ("x", "output", "loss")} | case["derivatives"]
    found = solved(case, cells)
    assert {k: np.shape(v) for k, v in found.items()} == {
        k: np.shape(v) for k, v in expected.items()
    }
    return {k: np.abs(found[k] - v).max() / np.abs(v).max() for k, v in expected.items()}


@pytest.mark.parametrize("name", ["dnn", "rnn"])
def test_states_and_derivatives_converge_to_the_reference(name):
    """Each support is rounded to whole cells, so the error falls in proportion to the cell.

    Its size depends on the case, and on where a support's ends fall. So several coarse grids
    measure it, and the fine one must be smaller in that proportion. A fault would not shrink.
    """
    case = json.loads(Path(__file__).with_name(f"{name}.json").read_text())
    coarse, fine = [errors(case, cells) for cells in COARSE], errors(case, FINE)
    for key, error in fine.items():
        usual = np.median([each[key] * cells for each, cells in zip(coarse, COARSE, strict=True)])
        assert error < 4 * usual / FINE + REFERENCE_ERROR, key
