"""Making a measurement: its settings, the twin's prediction, and a file that survives a kill."""

import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from labfit.data.write import write_columns
from labfit.errors import LabFitError, Stopped
from labfit.events import Control, Notice, Progress
from labfit.files import HDF5, File, check_new, new_file, reason
from labfit.measurements import bifurcation, capacity, curve, drift, response, spectrum
from labfit.measurements.probe import Probe
from labfit.measurements.record import Findings, Measurement
from labfit.measurements.twin import TwinBench
from labfit.rig.bench import Bench
from labfit.rig.connect import connect
from labfit.rig.names import RigName
from labfit.rig.settings import Nominal
from labfit.settings import Settings, si
from labfit.training.recipe import Recipe
from labfit_calibration import store
from labfit_calibration.calibration import Calibration


class Kind(NamedTuple):
    settings: type[Settings]
    steps: Callable[[Probe, Any], Iterator[Findings]]  # ever better findings
    check: Callable[[Probe, Any], None] = lambda probe, settings: None  # before anything is on


KINDS = {
    "curve": Kind(curve.CurveSettings, curve.curve, curve.check),
    "response": Kind(response.ResponseSettings, response.response, response.check),
    "spectrum": Kind(spectrum.SpectrumSettings, spectrum.spectrum),
    "bifurcation": Kind(
        bifurcation.BifurcationSettings, bifurcation.bifurcation, bifurcation.check
    ),
    "capacity": Kind(capacity.CapacitySettings, capacity.capacity, capacity.check),
    "drift": Kind(drift.DriftSettings, drift.drift),
}


def measure(
    kind: str,
    rig: File | Bench,
    out: File | None = None,
    *,
    changes: Mapping[str, object] | None = None,
    calibration: File | Calibration | None = None,
    recipe: File | Recipe | None = None,
    control: Control | None = None,
    enough: threading.Event | None = None,
) -> Measurement:
    """Measure a rig's curve, response, spectrum, bifurcation, capacity or drift.

    `out`, an HDF5 or a CSV file, holds what has been found so far at every moment. `changes` are
    the measurement's settings, and `recipe` is what a simulated rig is built for. The twin of
    `calibration`, or else of the rig file's last one, predicts the result. Setting `enough` ends
    a drift early.
    """
    if kind not in KINDS:
        raise LabFitError(f"There is no measurement {kind!r}. Use one of {', '.join(KINDS)}.")
    settings, control = KINDS[kind].settings.parse(changes or {}), control or Control()
    file = _Growing(check_new(out, *HDF5, ".csv"), control) if out is not None else None
    if isinstance(calibration, str | Path):
        calibration = Calibration.load(Path(calibration).expanduser())
    with ExitStack() as stack:
        if not isinstance(bench := rig, Bench):
            if RigName(bench).is_model:
                raise LabFitError("The model has no instruments. Name a rig file, or sim:bench.")
            recipe = recipe if recipe is None or isinstance(recipe, Recipe) else Recipe.find(recipe)
            nominal = recipe.nominal() if recipe else Nominal()
            bench = stack.enter_context(connect(bench, nominal, control))
        probe = Probe(bench)
        probe.enough = enough or probe.enough
        KINDS[kind].check(probe, settings)
        points = {"bias": (bench.bias, "V"), "laser": (bench.laser, "A")}
        written = settings.as_written() | {
            k: si(v, u, 6) for k, (v, u) in points.items() if v is not None
        }
        if calibration and not store.same_wiring(bench, calibration):
            raise LabFitError(
                f"The calibration of {calibration.rig} has other channels or another rate than "
                "this rig. Leave it out, or calibrate again."
            )
        twin, calibration = None, calibration or store.latest(bench)
        if calibration and kind != "drift" and store.same_wiring(bench, calibration):
            twin = _predicted(KINDS[kind], settings, probe, bench, calibration, control)
        started, rig_file = datetime.now().astimezone(), bench.settings.to_toml()
        made = Measurement(kind, bench.name, bench.simulated, started, written, rig_file, twin=twin)
        control.emit(made)
        with bench.attached(control):
            for found in KINDS[kind].steps(probe, settings):
                control.emit(made := replace(made, found=found, shots=probe.shots))
                if file:
                    file.update(made)
    control.emit(made := replace(made, shots=probe.shots, finished=True))
    if file:
        file.save(made)
    return made


def _predicted(
    kind: Kind,
    settings: Settings,
    probe: Probe,
    bench: Bench,
    calibration: Calibration,
    control: Control,
) -> Findings:
    """What the measurement finds on the twin. If that is nothing, a remark says why."""
    changes = {"shots": getattr(type(settings)(), "shots", None)}  # more would only take time
    if isinstance(settings, bifurcation.BifurcationSettings):
        changes = {"against": bifurcation.swept(probe, settings)}
    if changes.get("against") == "laser":
        return Findings({}, ("The twin knows one laser current only, so it predicts nothing.",))
    remark = f"The twin is that of {calibration.when}"
    if calibration.laser and calibration.laser != bench.laser:
        remark += f", when the laser was at {si(calibration.laser, 'A')}"
    control.emit(Progress("Asking the twin", 0, 1))
    try:
        twin = Probe(TwinBench(bench, calibration, control))
        kind.check(twin, settings := settings.model_copy(update=changes))
        *_, found = kind.steps(twin, settings)
    except Stopped:
        raise
    except LabFitError as error:
        return Findings({}, (f"The twin predicts nothing, since on it this happens: {error}",))
    control.emit(Progress("Asking the twin", 1, 1))
    # The twin does not know what the detector shows in the dark.
    values = {name: each for name, each in found.values.items() if name != "extinction_ratio"}
    return Findings(values, (f"{remark}.",))


class _Growing:
    """A file that is replaced whole by each newer state, so that a kill leaves one of them."""

    def __init__(self, path: Path, control: Control) -> None:
        self._path, self._control, self._made, self._warned = path, control, False, False
        with new_file(trial := self._draft()) as draft:  # before a night is spent on it
            draft.touch()
        trial.unlink()

    def update(self, measurement: Measurement) -> None:
        """A full disk, or a spreadsheet that holds the file, may be mended before the end."""
        try:
            self.save(measurement)
        except LabFitError as error:
            if not self._warned:
                self._control.emit(Notice(f"{error} The measurement goes on.", warning=True))
            self._warned = True

    def save(self, measurement: Measurement) -> None:
        target = self._draft() if self._made else self._path
        if self._path.suffix.lower() == ".csv":
            write_columns(target, measurement.as_csv())
        else:
            with new_file(target) as draft:
                draft.write_bytes(measurement.as_hdf5())
        self._made = True
        try:
            target.replace(self._path)
        except OSError as error:
            problem = f"Cannot update {self._path}: {reason(error)}. Close it in other programs."
            if measurement.finished:
                raise LabFitError(f"{problem} The whole measurement is in {target}.") from None
            with suppress(OSError):
                target.unlink()
            raise LabFitError(problem) from None

    def _draft(self) -> Path:
        return self._path.with_name(f".{secrets.token_hex(4)}-{self._path.name}")
