"""Whether two loops are so alike that a network trained for one will run on the other."""

import math
from dataclasses import replace

import numpy as np

from labfit.model.loop import LoopModel, Reach
from labfit.model.records import shared_signals, simulate
from labfit.model.signals import Array, Clock, Signals
from labfit.training.recipe import Recipe

ALIKE = 0.025  # rms in x under random signals, for which a network is not trained again


def apart(old: tuple[float, ...], new: tuple[float, ...], recipe: Recipe) -> float:
    """In nodes."""
    if len(old) != len(new):
        return math.inf
    return float(np.abs(np.subtract(old, new)).max(initial=0) / recipe.network.node_time)


def difference_between(old: LoopModel, new: LoopModel, recipe: Recipe) -> str:
    """What pre-distortion cannot make up for. The limits are a few times a calibration's error."""
    nodes, corners = (
        apart(old.all_delays, new.all_delays, recipe),
        (old.detector.high_pass, new.detector.high_pass),
    )
    differences = {"it is noisier": new.noise > 1.5 * old.noise + 0.003}
    if nodes == math.inf:
        differences["it has other delays"] = True
    elif old.is_paper and new.is_paper:
        differences[f"a delay differs by {nodes:.2f} nodes"] = nodes > 0.1
        differences["its response time differs"] = (
            abs(new.response_time / old.response_time - 1) > 0.03
        )
        differences["its high-pass differs"] = abs(corners[1] - corners[0]) > 0.1 * corners[0]
    else:  # different blocks can add up to the same loop
        misfit = float(np.sqrt(np.mean((_response(old, recipe) - _response(new, recipe)) ** 2)))
        differences[f"its response differs by {misfit:.3f} rms"] = misfit > ALIKE
    differences["its drive has less range"] = _width(new.reach) < 0.9 * _width(old.reach)
    return ", and ".join(text for text, differs in differences.items() if differs)


def _width(reach: Reach) -> float:
    return reach.J[1] - reach.J[0] if reach.J else math.inf


def _response(model: LoopModel, recipe: Recipe) -> Array:
    """To three cycles of the same random signals, whatever the model."""
    rng, nodes, arms = np.random.default_rng(0), recipe.network.nodes, len(model.delays)
    clock = Clock(recipe.network.node_time / 4, 4 * nodes, 3)
    levels = rng.normal(0, 0.7, (nodes, 3, 4)), rng.normal(0, 0.3, (2, nodes))
    weights = rng.normal(0, 0.7 / math.sqrt(arms or 1), (2, arms, nodes))
    J, b, M = Signals(clock, model.delays, *levels, weights).on_cells()
    model = replace(model, reach=Reach())
    b, M = shared_signals(model, clock.cell, b.ravel(), M.reshape(arms, b.size))
    return simulate(model, clock.cell, J.reshape(len(J), -1).T, M, settled=False, b=b)
