"""First contact with a rig: each instrument, each channel's scale, and one small shot."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from labfit.errors import LabFitError
from labfit.events import Control, Event
from labfit.files import check_new
from labfit.model.signals import Clock, Signals
from labfit.rig.bench import Bench
from labfit.rig.connect import Rig, operate, reach, turn_off
from labfit.rig.errors import RigError
from labfit.rig.protocols import TRANSCRIPT
from labfit.rig.safety import stop_on_signals
from labfit.rig.settings import Nominal
from labfit.settings import si
from labfit.shots.player import ROUGH_MARGIN, Player
from labfit.shots.probes import MATCH
from labfit.shots.scaling import DRIVE_TOLERANCE, WEIGHT_TOLERANCE, drive_scale, weight_scale
from labfit.shots.transfer import Transfer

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
        for finding in check_signals(bench):
            note(finding)
        if all(finding.ok for finding in findings):  # it plays more than half scale
            note(_small_shot(bench))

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
    settings = bench.settings
    drives = {n: drive_scale(bench, n) for n in sorted(settings.channels.keys() & {"J", "b"})}
    for name, (scale, response) in drives.items():
        if response.match < MATCH or response.gain < settings.detector_volts / 100:
            text = "The detector does not follow it. Check its cable, the laser and scope.channel."
            if name == "J":  # the other tests need J
                yield Finding("channel J", False, f"{text} {_play_for_measuring(bench)}")
                return
            yield Finding(f"channel {name}", False, text)
        else:
            seen = f"Half scale shows a Vπ of {si(settings.v_pi / scale, 'V', 3)}"
            yield _scale_finding(name, seen, scale, DRIVE_TOLERANCE, "v_pi")
    for arm, name in enumerate(settings.arms):
        if not (scale := weight_scale(bench, arm, *drives["J"])):
            text = (
                f"It does not feed x back after {si(settings.loop.delays[arm], 's')}. Check its "
                "cable, that it is not swapped with another, its fibre link and loop.delays. If "
                "every arm fails, check the laser's current and loop.response_time."
            )
            yield Finding(f"channel {name}", False, text)
        else:
            volts = si(settings.channels[name].volts_per_weight / scale, "V", 2)
            seen = f"It shows {volts} for M = 1"
            yield _scale_finding(name, seen, scale, WEIGHT_TOLERANCE, "volts_per_weight")


def _play_for_measuring(bench: Bench) -> str:
    """With the modulators disconnected, the operator measures each output's volts instead."""
    for name in bench.settings.arms:
        drive_scale(bench, name)
    spans = []
    for name in bench.settings.channels:
        low, high = (si(end, "V", 3) for end in bench.half_range(name))
        spans.append(f"{name} {low} to {high}")
    return f"If you are measuring the outputs instead, they should have shown: {', '.join(spans)}."


def _scale_finding(name: str, seen: str, scale: float, tolerance: float, setting: str) -> Finding:
    if WEAKEST < scale < tolerance:
        return Finding(f"channel {name}", True, f"{seen}.")
    text = f"{seen}, so it acts {scale:.2g} times as strongly as the rig file says. "
    if scale > 1:
        text += "THE MODULATOR MAY SEE MORE THAN ITS LIMITS: a high impedance doubles the volts. "
    return Finding(f"channel {name}", False, f"{text}Check its load, gain and {setting}.")


def _small_shot(bench: Bench) -> Finding:
    loop = bench.settings.loop
    cells = math.ceil(max(loop.delays, default=loop.node_time * 100) * loop.sample_rate)
    clock = Clock(1 / loop.sample_rate, cells, 2)
    J = np.linspace(-1, 1, 4, dtype=np.float32).reshape(1, 1, 4)
    b, M = np.zeros((1, 1), np.float32), np.zeros((1, len(loop.delays), 1), np.float32)
    player = Player(bench, Transfer.nominal(bench), margin=ROUGH_MARGIN)
    reading = player.play(Signals(clock, loop.delays, J, b, M), "bench").reading
    return Finding(
        "shot",
        True,
        f"Latency {si(reading.latency, 's', 2)}, "
        f"modulator phase {reading.phase:.2f} rad, {si(reading.gain, 'V', 2)} at x = 1.",
    )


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
