"""Playing a rig by hand, to align it. It needs no light on the detector, and no calibration."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from labfit.design.preview import dataset_of, example_signals
from labfit.errors import LabFitError
from labfit.events import Event
from labfit.model.signals import Array
from labfit.rig.bench import Bench
from labfit.rig.frames import plan
from labfit.rig.limits import Waveform
from labfit.rig.protocols import Trace
from labfit.shots.ports import Ports
from labfit.shots.transfer import Transfer
from labfit.training.plants.plant import Plant
from labfit.training.recipe import Recipe

# Of the position in a period, from 0 to 1.
SHAPES: dict[str, Callable[[Array], Array]] = {
    "Triangle": lambda u: np.arcsin(np.sin(2 * np.pi * u)) * (2 / np.pi),
    "Sine": lambda u: np.sin(2 * np.pi * u),
    "Square": lambda u: np.where(u < 0.5, 1.0, -1.0),
}
PERIODS = 2
RESPONSE_TIMES = 400  # in a period: slow enough that the detector traces the modulator's curve


@dataclass(frozen=True)
class Played(Event):
    volts: dict[str, Array]  # at the modulators
    sample_rate: float
    trace: Trace

    def transfer(self) -> tuple[Array, Array]:
        """The detector's volts against J's, averaged over both directions, so that lag cancels."""
        J, trace = self.volts["J"], self.trace
        positions = (np.arange(len(J)) / self.sample_rate - trace.start) / trace.step
        seen = np.interp(positions, np.arange(len(trace.codes)), trace.volts())
        middle = slice(len(J) // 4, 3 * len(J) // 4)  # a whole period, clear of the start from rest
        J, seen = J[middle], seen[middle]
        counts, drives, responses = (np.histogram(J, 100, weights=w)[0] for w in (None, J, seen))
        used = counts > 0
        return drives[used] / counts[used], responses[used] / counts[used]


def wave(bench: Bench, shape: str, radians: float) -> dict[str, Waveform]:
    """A test signal on J that swings the modulator by ± `radians`. The other channels rest."""
    rig = bench.settings
    period = math.ceil(RESPONSE_TIMES * rig.loop.response_time * rig.loop.sample_rate)
    angle = np.tile(radians * SHAPES[shape](np.arange(period) / period), PERIODS)
    volts = rig.channels["J"].rest + np.pad(angle, 1) * (rig.v_pi / np.pi)
    return {"J": Waveform(volts.astype(np.float32))}


def example(bench: Bench, recipe: Recipe, number: int) -> dict[str, Waveform]:
    """One frame of the recipe's untrained network, through the rig file's nominal values."""
    if not recipe.network.has_loop:
        raise LabFitError("This network has no loop, so it has nothing to play. Choose another.")
    plant, dataset = Plant.described(recipe, bench, bench.control), dataset_of(recipe.data)
    signals = example_signals(plant.build(dataset.schema), dataset, number)
    layout = replace(plan(signals.clock, signals.periodic, 1, plant.model), probes=0)
    return Transfer.nominal(bench.settings).waveforms(Ports.of(bench), signals, layout, bench.bias)


def play(bench: Bench, waveforms: dict[str, Waveform]) -> None:
    trace = bench.retry(lambda: bench.shoot(waveforms))
    volts: dict[str, Array] = {name: waveform.volts for name, waveform in waveforms.items()}
    bench.control.emit(Played(volts, bench.settings.loop.sample_rate, trace))
