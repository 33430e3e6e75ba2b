"""What a run will cost, and whether it can be done at all, before any output turns on."""

import math
from dataclasses import dataclass

from labfit.data.dataset import Dataset, Schema, Split
from labfit.errors import LabFitError, SettingError
from labfit.network.chain import Network
from labfit.network.layers import Dense
from labfit.rig.frames import shot_samples
from labfit.training.plants.plant import Plant
from labfit.training.recipe import Recipe

CALIBRATION_SHOTS = 40  # at most
POINTS_PER_SAMPLE = 3  # an oscilloscope's rate is the first that is twice the generator's
MAX_BATCH_CELLS = 1_000_000_000  # 8 GB of x and f'(a)
MAX_INVERTED = 5000  # rows of a matrix that an optimiser inverts


@dataclass(frozen=True)
class Budget:
    shots: int  # of all kinds
    shot_samples: int  # on each generator output, for a whole mini-batch
    disk_bytes: int


def budget_of(
    plant: Plant, network: Network, dataset: Dataset, capacity: int | None = None
) -> Budget:
    """Estimates, on the high side. Refuses what cannot run.

    For a rig that is not open, give the `capacity` of its instruments in samples.
    """
    recipe, bench, loop = plant.recipe, plant.bench, network.loop
    room = bench.capacity if bench else capacity or 0
    check_fit(recipe, network, dataset.schema, dataset.train, on_rig=bool(room))
    disk = 40 * network.values.size + 16 * dataset.test.targets.size
    if not (loop and room):
        return Budget(0, 0, disk)
    settings, recurrent = plant.in_loop(dataset.train), recipe.network.recurrent

    def cycles(split: Split) -> int:
        return split.inputs.shape[1] if recurrent else recipe.network.cycles

    def samples(split: Split, batch: int) -> int:
        # The host plays a cycle at a time.
        clock, periodic = (
            loop.clock(1 if plant.digital else cycles(split)),
            recurrent and not plant.digital,
        )
        if (frame := shot_samples(clock, periodic, 1, plant.model)) > room:
            problem = (
                f"one example needs {frame:,} samples, but the instruments' memory holds "
                f"{room:,}; use fewer nodes or cycles, or a shorter data.window."
            )
            raise SettingError({"network": problem})
        return shot_samples(clock, periodic, min(batch, len(split)), plant.model)

    validations = min(settings.validations + settings.pretrain, settings.shots)
    batches = [
        (dataset.train, settings.shots),
        (dataset.validation, validations * math.ceil(len(dataset.validation) / settings.batch)),
        (dataset.test, math.ceil(len(dataset.test) / settings.batch)),
    ]
    shots = CALIBRATION_SHOTS * settings.calibrate
    for split, count in batches:
        length = samples(split, settings.batch)
        count *= cycles(split) if plant.digital else 1
        shots += count * math.ceil(length / room)
        if settings.keep_every:
            size = (
                POINTS_PER_SAMPLE * (bench.instruments.scope.code_type.itemsize if bench else 2) + 1
            )
            disk += count * length * size // settings.keep_every
    return Budget(shots, samples(dataset.train, settings.batch), disk)


def _inverted(optimiser: str, network: Network) -> int:
    """Rows of the largest matrix that the optimiser inverts."""
    parameters = list(network.parameters.values())
    if optimiser == "ridge":
        return int(parameters[-2].value[0].size)  # the last layer's features
    sizes = [basis.size for p in parameters for basis in p.bases if basis]
    return max(sizes, default=0) if optimiser == "descent" else 0


def check_fit(recipe: Recipe, network: Network, schema: Schema, train: Split, on_rig: bool) -> None:
    """Refuse settings that do not suit each other or the data."""
    settings, readout, steps = recipe.network, network.layers[-1], train.inputs.shape[1]
    if network.loop and steps > 1 and not settings.recurrent:
        raise SettingError({"network.recurrent": "must be true, because the data are sequences."})
    is_deep = not settings.recurrent and settings.cycles > 1
    if (
        is_deep
        and network.loop
        and not (network.loop.model.fibres or (network.loop.model.delays and settings.max_weight))
    ):
        problem = "without feedback the input never reaches a later cycle; set this to 1."
        raise SettingError({"network.cycles": problem})
    if any(recipe.training.distortion.model_dump().values()) and not schema.image:
        raise SettingError({"training.distortion": "only images can be distorted; remove it."})
    is_linear = isinstance(readout, Dense) and readout.activation == "identity"
    if recipe.training.optimiser == "ridge" and not (
        is_linear and settings.layers[-1].kind in ("n", "n2")
    ):
        problem = "ridge needs a last layer n or n2 without an activation; use adam."
        raise SettingError({"training.optimiser": problem})
    if (rows := _inverted(recipe.training.optimiser, network)) > MAX_INVERTED:
        problem = f"would invert a matrix of {rows:,} rows, over the limit of {MAX_INVERTED:,}"
        raise SettingError({"training.optimiser": f"{problem}; use adam, or smaller bases."})
    if on_rig and not (recipe.in_loop.pretrain or recipe.in_loop.shots):
        raise LabFitError("With in_loop.pretrain off and no in_loop.shots, nothing would train.")
    batches = {"training.batch": recipe.training.batch}
    batches |= {"in_loop.batch": recipe.in_loop.batch} if on_rig else {}
    cells = network.cells * (steps if settings.recurrent else settings.cycles)
    for key, batch in batches.items():
        if max(min(batch, len(train)), 16) * cells > MAX_BATCH_CELLS:
            problem = (
                f"a batch of frames of {cells:,} cells is over the limit of {MAX_BATCH_CELLS:,}"
            )
            raise SettingError({key: f"{problem} cells; use a smaller batch or shorter frames."})
