"""What a network runs on: the model, a calibration's twin, or a rig."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from labfit.data.dataset import Schema, Split
from labfit.events import Control, Notice
from labfit.files import File
from labfit.model.kernels.threads import one_pool
from labfit.model.loop import LoopModel, Medium
from labfit.model.signals import Array
from labfit.network.bases import Space
from labfit.network.chain import Network
from labfit.network.squared import SquaredSine, squared
from labfit.rig.bench import Bench
from labfit.rig.connect import Rig, connect
from labfit.rig.names import MODEL
from labfit.rig.settings import Nominal, RigSettings
from labfit.settings import si
from labfit.shots.host import HostLoop, hosted
from labfit.shots.ports import Ports
from labfit.shots.transfer import Transfer, nominal_model
from labfit.training.plants.adapting import cells_on
from labfit.training.plants.clock import in_words, planned
from labfit.training.recipe import InLoop, Recipe
from labfit_calibration.calibration import Calibration
from labfit_calibration.events import Calibrated
from labfit_calibration.store import obtain
from labfit_calibration.tracking import TrackedRig

FEWEST_BATCHES = 4
PHASE_NOISE = 0.02  # radians: the drift between two shots, and some to spare
JITTER = 0.8  # of that, between the shots of a host loop's cycles
UNHELD_PHASE_NOISE = 0.05  # for a rig whose operating point nothing holds


def build(
    recipe: Recipe,
    schema: Schema,
    model: LoopModel | None = None,
    cells: int | None = None,
    dtype: Any = np.float32,
) -> Network:
    """The recipe's network, with its initial weights, for data of this schema."""
    points = schema.input_points
    if schema.image and not points:
        points = tuple(tuple((np.arange(n) + 0.5) / n) for n in schema.image)
    source = Space(schema.inputs, bool(points), points)
    target = Space(schema.outputs, bool(schema.output_points), schema.output_points)
    return Network(recipe.network, source, target, recipe.seed, model, cells, dtype)


def _loaded(given: Path | Calibration) -> Calibration:
    return given if isinstance(given, Calibration) else Calibration.load(given)


def _adapted(recipe: Recipe, loop: Nominal, control: Control, keep_nodes: bool = False) -> Recipe:
    """With a clock that this loop can play. Refuses a recipe that cannot have one."""
    new = planned(recipe, loop, keep_nodes)
    cells_on(new, loop)
    if new != recipe:
        control.emit(Notice(f"To suit this rig, the clock has {in_words(new.network)}."))
    return new


@dataclass(frozen=True)
class Plant:
    """Any plant can build a network, and train it on its `model`. Only a `started` one plays."""

    recipe: Recipe
    control: Control
    name: str = MODEL
    loop: Nominal | None = None  # of a rig, or of the rig that a twin was measured on
    twin: LoopModel | None = None  # of that rig, until it plays
    given: Path | Calibration | None = None  # the calibration to use
    bench: Bench | None = None
    rig: TrackedRig | None = None

    @classmethod
    def on_loop(cls, recipe: Recipe, loop: Nominal | None, control: Control) -> Self:
        """The model of a rig's nominal loop, whatever its channels can play."""
        recipe = _adapted(recipe, loop, control) if loop else recipe
        return cls(recipe, control, loop=loop, twin=nominal_model(loop) if loop else None)

    @classmethod
    def described(cls, recipe: Recipe, rig: RigSettings | Bench, control: Control) -> Self:
        """With a rig's nominal values. Nothing is turned on."""
        ports, bench = Ports.of(rig), rig if isinstance(rig, Bench) else None
        name = str(bench.path.resolve() if bench.path else bench.name) if bench else rig.name
        twin = Transfer.nominal(ports.settings).model(ports)
        recipe = _adapted(recipe, ports.settings.loop, control)
        return cls(recipe, control, name, ports.settings.loop, twin, bench=bench)

    def using(self, calibration: File | Calibration | None) -> Self:
        """Refuses a file that cannot be used, while the outputs are still off."""
        if not calibration:
            return self
        given = (
            calibration
            if isinstance(calibration, Calibration)
            else Path(calibration).expanduser().resolve()
        )
        loaded = _loaded(given)
        if self.bench:
            return replace(self, given=given)
        recipe = _adapted(self.recipe, loaded.nominal, self.control)
        return replace(self, recipe=recipe, loop=loaded.nominal, twin=loaded.twin, given=given)

    def started(self, anyway: bool = False) -> Self:
        """Calibrated, if the recipe says so or `anyway`, and ready to play."""
        settings, given = self.recipe.in_loop, self.given
        if not self.bench:
            if given:  # a run keeps the calibration whose twin it trained on
                self.control.emit(Calibrated(replace(_loaded(given), shots=0)))
            return self
        needed = anyway or given or self.bench.settings.loop.feedback == "fixed"
        calibration = obtain(self.bench, given) if settings.calibrate or needed else None
        recipe = self.recipe
        if calibration and calibration.feedback == "fixed":  # its fibre is only now known
            recipe = _adapted(recipe, calibration.nominal, self.control, keep_nodes=True)
        rig = TrackedRig(self.bench, calibration, settings.track_drift, settings.refit)
        return replace(self, recipe=recipe, rig=rig)

    def at_a_desk(self, gain: float = 0) -> Self:
        """A silent plant for trials on the twin, perhaps with another gain of its fibres."""
        twin = self.rig.model if self.rig else self.twin
        twin = twin.at_gain(gain) if twin and gain else twin
        control = Control([lambda _: self.control.check()])
        return replace(self, control=control, twin=twin, rig=None, bench=None)

    def hold_gain(self, gain: float) -> None:
        """Of fixed fibres, as nearly as a laser controller can."""
        if (rig := self.rig) and rig.hold_gain(gain) and rig.bench.laser:
            current, gain = si(rig.bench.laser, "A", 3), rig.model.fibre_gain
            self.control.emit(Notice(f"The laser is at {current}, for a loop gain of {gain:.2f}."))

    @property
    def simulated(self) -> bool:
        return self.bench.simulated if self.bench else True

    @property
    def digital(self) -> bool:
        """Whether the host closes the loop."""
        return bool(self.loop and self.loop.feedback == "host")

    @property
    def cells(self) -> int | None:
        return cells_on(self.recipe, self.loop) if self.loop else None

    @property
    def medium(self) -> Medium | None:
        network, medium = self.recipe.network, self.rig
        if not medium:
            return None
        closed = HostLoop(medium, network.loop_model().delays) if self.digital else medium
        return SquaredSine(closed) if network.nonlinearity == "sin2" else closed

    @property
    def model(self) -> LoopModel:
        """As the rig is now, if there is one."""
        network = self.recipe.network
        if not (twin := self.rig.model if self.rig else self.twin):
            return network.loop_model()
        twin = hosted(twin, network.loop_model().delays) if self.digital else twin
        return squared(twin) if network.nonlinearity == "sin2" else twin

    @property
    def shots(self) -> Counter[str]:
        return Counter(self.rig.shots if self.rig else {})

    def in_loop(self, train: Split) -> InLoop:
        """Where the host closes the loop, a batch takes a shot a cycle however small it is."""
        network, loop = self.recipe.network, self.recipe.in_loop
        if not (self.digital and loop.frugal and loop.pretrain and loop.shots):
            return loop
        cycles = train.inputs.shape[1] if network.recurrent else network.cycles
        shots = max(loop.shots // cycles, min(loop.shots, FEWEST_BATCHES))
        fuller = loop.shots // shots if loop.replays else 1
        more = {"batch": loop.batch * min(fuller, 12), "replays": loop.replays * fuller}
        return loop.model_copy(update={"shots": shots, **more})

    def build(self, schema: Schema, weights: Mapping[str, Array] | None = None) -> Network:
        network = build(self.recipe, schema, self.model, self.cells)
        if weights:
            network.load(weights)
        if network.loop and self.twin:
            robust = schema.task == "classification" and not self.recipe.network.recurrent
            usual = 0 if robust else PHASE_NOISE
            if self.rig and not self.rig.holds_phase:
                usual = UNHELD_PHASE_NOISE
            given = self.recipe.in_loop.phase_noise
            network.loop.phase_noise = noise = usual if given is None else given
            network.loop.jitter = JITTER * noise * (self.digital and self.recipe.network.recurrent)
        return network


@contextmanager
def open_plant(
    recipe: Recipe, rig: Rig | Bench, control: Control, nominal: Nominal | None = None
) -> Iterator[Plant]:
    """A simulated bench is built to be the `nominal` loop, or else the recipe's."""
    with one_pool():
        if rig == MODEL:
            yield Plant(recipe, control)
        elif isinstance(rig, Bench):
            with rig.attached(control):
                yield Plant.described(recipe, rig, control)
        else:
            with connect(rig, nominal or recipe.nominal(), control) as bench:
                yield Plant.described(recipe, bench, control)
