"""Test accuracy on MNIST and Fashion-MNIST, beside a linear model and one cycle."""

import statistics
import sys

import labfit
from benchmarks._shared import DATA

RECIPES = ("mnist-100", "mnist-400", "fashion-100", "fashion-400")
# A linear model gains nothing from distortions or long training.
LINEAR = {
    "network.layers": [{"kind": "n"}],
    "training": {"steps": 10_000, "batch": 128, "rate": 0.002, "weight_decay": 0.01},
}
MODELS = {"network": {}, "one cycle": {"network.cycles": 1}, "linear": LINEAR}


def main(recipe: list[str] | None = None, model: list[str] | None = None, seeds: int = 3):
    figures = {}
    for name in recipe or RECIPES:
        data = DATA / labfit.Recipe.find(name).data.kind
        for kind in model or MODELS:
            options = {"data": data if data.is_dir() else None, "changes": MODELS[kind]}
            scores = []
            for seed in range(seeds):
                result = labfit.train(name, "model", out=False, seed=seed, **options)
                print(name, kind, seed, result.as_json(), file=sys.stderr, flush=True)
                scores.append(result.score)
            figures[f"{name}, {kind}"] = {"mean": statistics.mean(scores), "seeds": scores}
    return figures
