"""A sweep's points, each checked before any runs."""

import hashlib
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from labfit.data.dataset import Dataset
from labfit.data.settings import DataSettings
from labfit.errors import LabFitError
from labfit.events import Control
from labfit.rig.names import RigName
from labfit.rig.settings import Nominal
from labfit.sweeps.results import Point
from labfit.training.learner import metric_of
from labfit.training.plants.adapting import refuse_overridden, settings_of
from labfit.training.plants.budget import check_fit
from labfit.training.plants.plant import Plant
from labfit.training.recipe import Recipe
from labfit.training.tuning import prepared

MAX_POINTS = 10_000
Loader = Callable[[DataSettings], Dataset]


def grid(
    name: str,
    base: Recipe,
    changes: dict[str, object],
    vary: Mapping[str, Sequence[object]],
    rigs: Sequence[str],
    folder: Path,
    dataset_of: Loader,
) -> list[Point]:
    vary = dict(vary)
    rigs = [*rigs, *map(str, vary.pop("rig", ()))] or [base.rig]
    axes: list[Sequence[Any]] = [*vary.values(), rigs]
    combinations = list(itertools.islice(itertools.product(*axes), MAX_POINTS + 1))
    if not 0 < len(combinations) <= MAX_POINTS:
        raise LabFitError(f"A sweep needs from 1 to {MAX_POINTS:,} points. Change --vary.")
    settings = {rig: settings_of(rig, base) for rig in rigs if not RigName(rig).is_model}
    for rig in settings:
        refuse_overridden(vary, rig, settings[rig].loop)
    files = {rig: each.to_toml() for rig, each in settings.items() if RigName(rig).is_file}

    @cache
    def check(recipe: Recipe, loop: Nominal | None) -> None:
        dataset = dataset_of(recipe.data)
        network = Plant.on_loop(recipe, loop, Control()).build(dataset.schema)
        check_fit(recipe, network, dataset.schema, dataset.train, on_rig=bool(loop))

    points, found = {}, {path.stem.rpartition("-")[2]: path for path in folder.glob("*-*.h5")}
    for *values, rig in combinations:
        varied = dict(zip(vary, values, strict=True))
        recipe = prepared(Recipe.resolve(base, varied), changes | varied)
        loop = settings[rig].loop if rig in files else recipe.nominal() if rig in settings else None
        check(recipe.model_copy(update={"seed": 0}), loop)
        # The name depends on all settings and the data, so only the very same point reuses a file.
        same = recipe.to_toml() + rig + files.get(rig, "") + dataset_of(recipe.data).schema.checksum
        digest = hashlib.sha256(same.encode()).hexdigest()[:12]
        words = re.sub(r"[^\w.]+", "-", " ".join(map(str, [*values, Path(rig).name])))
        path = found.get(digest) or folder / f"{words.strip('-.')[:80]}-{digest}.h5"
        points[digest] = Point(name, recipe, changes | varied, varied, rig, path)
    if len(metrics := {metric_of(dataset_of(p.recipe.data).schema) for p in points.values()}) > 1:
        raise LabFitError(
            f"These points are scored by {' and by '.join(sorted(metrics))}, which cannot be "
            "compared. Make a sweep for each."
        )
    return list(points.values())
