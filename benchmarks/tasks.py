"""The recurrent and operator recipes on their test splits, each beside its baselines."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from sklearn.neighbors import KNeighborsClassifier

import labfit
from benchmarks._reservoirs import EchoState
from benchmarks._shared import DATA, FIRST_UNIT
from labfit.data.load import load
from labfit.network.conversions import as_ordinary


def over_seeds(label, measure, seeds):
    scores = []
    for seed in range(seeds):
        scores.append(float(f"{measure(seed):.4g}"))
        print(label, "seed", seed, scores[-1], file=sys.stderr, flush=True)
    return {"mean": float(f"{np.mean(scores):.4g}"), "each": scores}


def trained(recipe, rig, seed, out=False):
    unit = rig if rig == "model" else f"{rig}:{FIRST_UNIT + seed}"
    return labfit.train(recipe, unit, seed=seed, out=out).score


def forecasting(recipe, seeds):
    figures, reservoir = {}, recipe.changed({"training.optimiser": "ridge"})
    for rig in "model", "sim:bench":
        figures[rig] = {
            "nmse": over_seeds(rig, partial(trained, recipe, rig), seeds),
            "reservoir_mode_nmse": over_seeds("reservoir", partial(trained, reservoir, rig), seeds),
        }
    peer = EchoState(recipe)
    errors = over_seeds("ReservoirPy", peer.test_error, seeds)
    return figures | {"reservoirpy": {"nmse": errors, "settings": peer.settings}}


def at_resolutions(recipe, seeds, own, others):
    """Scores with the data's `own` samples and, without retraining, `others`; and a network."""
    with tempfile.TemporaryDirectory() as folder:
        runs = [Path(folder) / f"{seed}.h5" for seed in range(seeds)]

        def score(samples, seed):
            if samples == own:
                return trained(recipe, recipe.rig, seed, runs[seed])
            return labfit.evaluate(runs[seed], changes={"data.samples": samples}).score

        scores = {n: over_seeds(f"{n} samples", partial(score, n), seeds) for n in (own, *others)}
        return scores, labfit.Trained(runs[0]).network()


def antiderivative(recipe, seeds):
    errors, network = at_resolutions(recipe, seeds, 100, (50, 1000))
    return {
        "mse_by_samples": errors,
        "parameters": network.size,
        "dense_parameters_by_samples": {n: as_ordinary(network, n).size for n in errors},
    }


def ecg200(recipe, seeds):
    data = load(recipe.data)

    def rows(*splits):
        inputs = np.vstack([split.inputs[:, 0] for split in splits])
        return inputs, np.vstack([split.targets[:, 0] for split in splits]).argmax(1)

    neighbour = KNeighborsClassifier(1).fit(*rows(data.train, data.validation))
    return {
        "rig": recipe.rig,
        "accuracy_by_samples": at_resolutions(recipe, seeds, 96, (48, 960))[0],
        "nearest_neighbour_accuracy": neighbour.score(*rows(data.test)),
    }


TASKS = {
    "narma10": forecasting,
    "santafe": forecasting,
    "antiderivative": antiderivative,
    "ecg200": ecg200,
}


def main(
    task: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(TASKS)}.")] = None,
    seeds: Annotated[int, typer.Option(min=1)] = 5,
    data: Annotated[Path, typer.Option(help="Holds the folders santafe and ecg200.")] = DATA,
):
    if unknown := set(task or ()) - set(TASKS):
        raise typer.BadParameter(f"there is no task {unknown.pop()}")
    paths = {name: data / name for name in ("santafe", "ecg200")}
    recipes = {name: labfit.Recipe.resolve(name, data=paths.get(name)) for name in task or TASKS}
    for recipe in recipes.values():
        load(recipe.data)  # so that missing data are found before the long runs
    figures = {"simulated": True}
    for name, recipe in recipes.items():
        print(name, file=sys.stderr)
        figures[name] = TASKS[name](recipe, seeds)
    return figures
