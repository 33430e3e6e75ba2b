"""Gradient checking for a recipe."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from labfit.data.dataset import Schema, Split
from labfit.data.load import load
from labfit.data.settings import ONLY_FOR, DataSettings
from labfit.events import Control, Notice
from labfit.files import File
from labfit.model.signals import Array
from labfit.network.checking import gradient_errors
from labfit.network.layers import Pass
from labfit.training.learner import loss_of
from labfit.training.plants.budget import check_fit
from labfit.training.plants.plant import Plant, build
from labfit.training.recipe import Recipe

TOLERANCE = 1e-6
EXAMPLES = 4


@dataclass(frozen=True)
class GradientCheck:
    errors: dict[str, float]  # relative, by the layer's index and the weight's name

    @property
    def max_relative_error(self) -> float:
        return float(np.max(list(self.errors.values())))

    @property
    def passed(self) -> bool:
        return self.max_relative_error < TOLERANCE

    @property
    def verdict(self) -> str:
        if self.passed:
            return f"The gradients agree with central differences to {self.max_relative_error:.1e}."
        return (
            f"The gradients differ from central differences by {self.max_relative_error:.1e}, over "
            f"{TOLERANCE:g}. The loop may be chaotic: lower network.weight_init."
        )

    def as_json(self) -> dict[str, object]:
        return {"max_relative_error": self.max_relative_error, "errors": self.errors}

    def __str__(self) -> str:
        rows = [f"{name:12}{error:.1e}" for name, error in self.errors.items()]
        return "\n".join([f"{'Weight':12}Relative error", *rows, *[self.verdict] * self.passed])


def check_gradients(
    recipe: File | Recipe,
    *,
    data: File | None = None,
    changes: Mapping[str, object] | None = None,
    calibration: File | None = None,
    control: Control | None = None,
) -> GradientCheck:
    """Check the exact gradient in float64, near the initial weights, on the model or a twin."""
    control, rng = control or Control(), np.random.default_rng(0)
    chosen = Recipe.resolve(recipe, changes, data)
    if chosen.network.truncation or chosen.network.error_grid > 1:
        control.emit(Notice("Truncation and a coarser error grid are approximations: left out."))
        chosen = chosen.changed({"network.truncation": 0, "network.error_grid": 1})
    if chosen.data.path or chosen.data.kind not in ONLY_FOR["path"]:
        dataset = load(chosen.data)
        schema, split = dataset.schema, dataset.train
    else:
        control.emit(Notice("No data were given, so the inputs are random."))
        schema, split = _random_data(chosen.data, rng)
    plant = Plant(chosen, control).using(calibration)
    network = build(plant.recipe, schema, plant.model, plant.cells, np.float64)
    check_fit(plant.recipe, network, schema, split, on_rig=False)
    network.values += rng.normal(0, 0.01, network.values.size)  # a zero would hide what it feeds
    inputs, targets = split.inputs[:EXAMPLES], split.targets[:EXAMPLES].T.astype(np.float64)

    def loss() -> tuple[float, Array]:
        control.check()
        return loss_of(schema, network.forward(inputs, Pass(targets.shape[1])), targets)

    return GradientCheck(dict(gradient_errors(network, loss)))


def _random_data(settings: DataSettings, rng: np.random.Generator) -> tuple[Schema, Split]:
    """Of the shape that such data usually have."""
    steps = scored = 1
    samples = settings.samples or 96
    if settings.kind in ("santafe", "series"):
        schema = Schema(task="forecast", inputs=1, outputs=1)
        steps, scored = settings.washout + settings.window, settings.window
    elif settings.kind in ("mnist", "fashion-mnist"):
        schema = Schema(task="classification", inputs=784, outputs=10, image=(28, 28))
    elif settings.sequence:
        schema, steps = Schema(task="classification", inputs=1, outputs=2), samples
    else:
        points = () if settings.kind == "table" else (tuple(np.linspace(0, 1, samples)),)
        schema = Schema(task="classification", inputs=samples, outputs=2, input_points=points)
    inputs = rng.standard_normal((EXAMPLES, steps, schema.inputs), np.float32)
    targets = rng.random((EXAMPLES, scored, schema.outputs), np.float32)
    if schema.task == "classification":
        targets = np.eye(schema.outputs, dtype=np.float32)[targets.argmax(-1)]
    return schema, Split(inputs, targets)
