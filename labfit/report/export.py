"""One shot of a run, in the units of the loop's equation."""

import io
import json
from dataclasses import replace
from typing import Any

import numpy as np

from labfit.data.load import load_test
from labfit.errors import LabFitError
from labfit.events import Control, Notice
from labfit.files import File, check_new
from labfit.model.loop import LoopModel
from labfit.model.records import shared_signals, simulate
from labfit.model.signals import Array, Signals
from labfit.model.stored import as_stored
from labfit.network.layers import Pass
from labfit.recording.run import Run
from labfit.recording.waveforms import SUFFIXES, write_waveforms
from labfit.rig.events import Shot
from labfit.rig.frames import shot_signals
from labfit.rig.settings import RigSettings
from labfit.shots.alignment import sample_x
from labfit.shots.transfer import Transfer
from labfit.training.trained import Trained
from labfit_calibration.calibration import Calibration

PARTS = 16
UNITS = {"t": "s", "J": "rad", "b": "rad", "delays": "s", "response_time": "s", "high_pass": "Hz"}


def export(
    run: File,
    out: File,
    shot: int | None = None,
    *,
    data: File | None = None,
    units: bool = False,
    control: Control | None = None,
) -> dict[str, Any]:
    """Write a recorded shot, by default the last, to an NPZ or CSV file, and return its arrays.

    J, b and M hold from `t[i]` to `t[i + 1]`, and x is the value at `t[i]`. A run on `model` has
    no shots, so it gives its first test example, solved on the model. With `units`, a CSV file's
    headings state them.
    """
    out = check_new(out, *SUFFIXES)
    control, record = control or Control(), Run(run)
    if record.header.rig_file or shot is not None:
        chosen, model = recorded_shot(record, -1 if shot is None else shot)
        signals, x = chosen.signals, sample_x(chosen)
        J, b, M = shot_signals(signals, chosen.layout)
        if record.header.simulated:
            control.emit(Notice(f"This shot is simulated, on {record.header.rig}."))
    else:
        signals, model = solved_example(Trained(run), data)
        J, b, M = signals.on_cells()
        J, b, M = J.ravel(), b.ravel(), M.reshape(len(M), b.size)
        x = _at_edges(model, signals.clock.cell, J, b, M)
        control.emit(Notice("A run on the model has no shots. This is one test example, solved."))
    columns = {"t": signals.clock.cell * np.arange(len(x)), "J": J, "b": b, "M": M, "x": x}
    facts: dict[str, Any] = {
        "delays": np.array(signals.delays),
        "response_time": model.response_time,
        "high_pass": model.detector.high_pass,
        "simulated": record.header.simulated,
    }
    if out.suffix.lower() == ".npz":  # a CSV file is a plain table of numbers
        facts["twin"] = json.dumps(as_stored(model))
    write_waveforms(out, columns, facts, UNITS if units else {})
    return columns | facts


def recorded_shot(run: Run, number: int) -> tuple[Shot, LoopModel]:
    """A shot, and the loop as it was then known: calibrated, or else nominal."""
    shot, readings = run.shot(number), run.readings()
    used = readings["calibration"][readings["kept"] if number < 0 else slice(None)][number]
    if used >= 0 and (image := run.calibration(int(used))):
        return shot, Calibration.load(io.BytesIO(image)).twin
    return shot, Transfer.nominal(RigSettings.from_toml(run.header.rig_file)).loop


def solved_example(trained: Trained, data: File | None) -> tuple[Signals, LoopModel]:
    """The first test example's signals, with the weights that the run kept."""
    network = trained.network()
    if not network.loop:
        raise LabFitError("This network has no loop, so it has no signals J, b and M.")
    test = load_test(trained.recipe.with_data(data).data, trained.schema)
    network.forward(test.inputs[:1], Pass(test.targets.shape[1], np.random.default_rng(0)))
    signals = network.loop.solution.signals
    return replace(signals, J=signals.J.astype(float)), network.loop.model


def _at_edges(model: LoopModel, cell: float, J: Array, b: Array, M: Array) -> Array:
    """x at the start of each cell, from its means over the first two parts of the cell."""
    fine = replace(model, substeps=1)
    b, M = shared_signals(fine, cell / PARTS, b.repeat(PARTS), M.repeat(PARTS, 1))
    x = simulate(fine, cell / PARTS, J.repeat(PARTS)[:, None], M, settled=False, b=b)[:, 0]
    return np.asarray(1.5 * x[::PARTS] - 0.5 * x[1::PARTS])
