"""A digital reservoir to set beside a trained loop, tuned on the validation split."""

import numpy as np
from reservoirpy.mat_gen import uniform
from reservoirpy.nodes import Reservoir, Ridge
from scipy.optimize import differential_evolution

from labfit.data.load import load
from labfit.training.learner import score_of

WASHOUT = 200  # for ReservoirPy, which plays each split as one series
TUNING_STEPS = 5000  # of the training split, in each of ReservoirPy's trials
PENALTIES = 10.0 ** np.arange(-11, 1, 2)


def search(error, ranges):
    """The settings, within their ranges, with the least `error` in about 100 trials."""

    def settings(logs):
        return {key: float(f"{10**log:.3g}") for key, log in zip(ranges, logs, strict=True)}

    bounds = np.log10(list(ranges.values()))
    found = differential_evolution(
        lambda logs: error(settings(logs)), bounds, popsize=3, maxiter=7, polish=False, seed=0
    )
    return settings(found.x)


class EchoState:
    """ReservoirPy's network with as many units as the recipe has nodes, on the same splits."""

    def __init__(self, recipe):
        self.units = recipe.network.nodes
        data = load(recipe.data.changed({"washout": WASHOUT, "window": 1}))
        self.train, self.validation, self.test = (
            (np.vstack([split.inputs[0], split.inputs[1:, -1]]).astype(float), split.targets[:, 0])
            for split in (data.train, data.validation, data.test)
        )
        ranges = {"sr": (0.3, 1.5), "lr": (0.3, 1), "input_scaling": (1e-3, 3), "bias": (0.01, 2)}
        self.settings = search(lambda trial: self._fit(trial, 0, TUNING_STEPS)[0], ranges)

    def _fit(self, settings, seed, steps=None):
        """The validation error, and the test error as a function, with the best penalty."""
        dense = {"input_connectivity": 1, "rc_connectivity": 1, "Win": uniform}
        bias = uniform(input_scaling=settings["bias"])
        reservoir = Reservoir(self.units, **settings | dense | {"bias": bias}, seed=seed)

        def states(inputs):
            return reservoir.run(inputs)[WASHOUT:]

        def error(readout, x, targets):
            return score_of("nmse", readout.run(x), targets)

        x = states(self.train[0][:steps])
        readouts = [Ridge(penalty).fit(x, self.train[1][: len(x)]) for penalty in PENALTIES]
        x = states(self.validation[0])
        errors = [error(readout, x, self.validation[1]) for readout in readouts]
        best = readouts[np.argmin(errors)]
        return min(errors), lambda: error(best, states(self.test[0]), self.test[1])

    def test_error(self, seed):
        return self._fit(self.settings, seed)[1]()
