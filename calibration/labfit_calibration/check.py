"""First contact with a rig: each instrument, each channel's scale, and one small shot."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from labfit.errors import LabFitError
from labfit.events import Control, Event
from labfit.files import check_new
from labfit.rig.bench import Bench
from labfit.rig.connect import Rig, operate, reach, turn_off
from labfit.rig.errors import RigError
from labfit.rig.protocols import TRANSCRIPT
from labfit.rig.safety import stop_on_signals
from labfit.rig.settings import Nominal
from labfit.settings import si
from labfit_calibration.calibrating import survey
from labfit_calibration.diagnosis import CalibrationError, ChannelError, strengths
from labfit_calibration.experiment import Experiment
from labfit_calibration.survey import J_SWING

WEAKEST = 0.6  # times as strongly as stated: 50 ohms where a high impedance is stated gives half


@dataclass(frozen=True)
class Finding(Event):
    subject: str
    ok: bool
    text: str  # what was seen, and if it is not ok, what to fix


def check(rig: Rig | Bench, control: Control, transcript: Path | None = None) -> list[Finding]:
    """Test a rig and leave it off, or an open bench. Each finding is also emitted."""
    findings: list[Finding] = []

    def note(finding: Finding) -> None:
        findings.append(finding)
        control.emit(finding)

    def play(bench: Bench) -> None:
        for subject, text in bench.remarks.items():
            note(Finding(subject, True, text))
        for finding in check_signals(bench):
            note(finding)

    if isinstance(rig, Bench):
        parts = rig.instruments
        every = {f"generator {name}": unit for name, unit in parts.generators.items()}
        for label in rig.settings.connections:
            if instrument := every.get(label) or getattr(parts, label, None):
                note(Finding(label, True, instrument.identity))
        with rig.attached(control):
            play(rig)
        return findings
    with stop_on_signals(control.stop), transcribing(transcript), reach(rig, Nominal()) as reached:
        for label, instrument in reached.found.items():
            note(Finding(label, True, instrument.identity))
        for label, error in reached.errors.items():
            note(Finding(label, False, str(error)))
        if reached.errors:
            for problem in turn_off(reached.found):
                note(Finding("outputs", False, problem))
            return findings
        settings = reached.settings.model_copy(update={"retries": min(reached.settings.retries, 1)})
        try:
            with operate(replace(reached, settings=settings), control) as bench:
                play(bench)
        except RigError as error:
            note(Finding("shot", False, str(error)))
    return findings


def check_signals(bench: Bench) -> Iterator[Finding]:
    """Calibration's own survey, so that a rig which passes can be calibrated."""
    try:
        found = survey(bench)
    except ChannelError as error:
        dark = error.channel == "J" and isinstance(error, CalibrationError)
        text = f"{error} {_play_for_measuring(bench)}" if dark else str(error)
        yield Finding(f"channel {error.channel}", False, text)
        return
    transfer = found.transfer
    for name, (key, stated, seen) in strengths(bench.settings, found.best).items():
        text = f"It shows a Vπ of {si(seen, 'V', 3)}"
        if name in bench.settings.arms:
            text = f"It shows {si(seen, 'V', 2)} for M = 1"
        if weak := stated / seen < WEAKEST:
            text += (
                f", so it acts {stated / seen:.2g} times as strongly as the rig file says. Check "
                f"its load and gain, and {key}"
            )
        yield Finding(f"channel {name}", not weak, f"{text}.")
    text = (
        f"Latency {si(transfer.latency, 's', 2)}, modulator phase {transfer.phase:.2f} rad, "
        f"{si(transfer.gain, 'V', 2)} at x = 1."
    )
    yield Finding("shot", True, text)


def _play_for_measuring(bench: Bench) -> str:
    """With the modulators disconnected, the operator measures each output's volts instead."""
    experiment, spans = Experiment(bench), []
    for name, channel in bench.settings.channels.items():
        ends = experiment.span(name, J_SWING * bench.settings.v_pi)
        low, high = (si(channel.rest + end, "V", 3) for end in ends)
        spans.append(f"{name} {low} to {high}")
    return f"If you are measuring the outputs instead, they should have shown: {', '.join(spans)}."


@contextmanager
def transcribing(path: Path | None) -> Iterator[None]:
    """Write every command and reply to a new file."""
    with ExitStack() as stack:
        if path:
            check_new(path)
            try:
                handler = stack.enter_context(closing(logging.FileHandler(path, "x", "utf-8")))
            except OSError as error:
                raise LabFitError(f"Cannot write {path}: {error.strerror}.") from None
            handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
            stack.callback(TRANSCRIPT.setLevel, TRANSCRIPT.level)
            stack.callback(TRANSCRIPT.removeHandler, handler)
            TRANSCRIPT.setLevel(logging.DEBUG)
            TRANSCRIPT.addHandler(handler)
        yield
