"""A lab's own script, as the generator and the oscilloscope of a rig."""

import math
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labfit.rig.errors import BadTrace, Fault, RigError
from labfit.rig.protocols import FULL_SCALE, TRANSCRIPT, Record, Trace
from labfit.rig.script.process import Hang, Process
from labfit.rig.settings import Channel, Connection, ScriptSettings
from labfit.settings import si

LABEL = "generator script"
LEAST_START = 30.0  # seconds for an import, which may be of large libraries
SLOWEST_RECORD = 0.05  # of the generator's rate


class Script(Connection):
    """A script as an instrument to open. Its address is its whole path."""

    memory: int
    channels: dict[str, Channel]
    simulated: bool


def locate(
    script: ScriptSettings,
    rig_file: Path | None,
    channels: Mapping[str, Channel],
    simulated: bool = False,
) -> dict[str, Connection]:
    """The script by its label. Settings without a file, such as a run's copy, may not run one."""
    if not rig_file:
        raise RigError("A script runs only from its rig file. Name that file as the rig.")
    found = Script.model_construct(
        address=str(script.path(rig_file)),
        timeout=script.timeout,
        memory=script.memory,
        channels=dict(channels),
        simulated=simulated,
    )
    return {LABEL: found}


class ScriptGenerator:
    """Firing it calls `shoot`, whose record then waits in `trace` for the `ScriptScope`."""

    peak = 1000.0  # the script answers for its own volts, so only the channels' limits apply

    def __init__(self, script: Script) -> None:
        if not (path := Path(script.address)).is_file():
            raise RigError(f"There is no script {path}. Correct script.file in the rig file.")
        self.identity = f"The {'simulated ' * script.simulated}script {path}"
        self.memory = script.memory
        self.trace: Trace | None = None
        self._path, self._timeout, self._channels = path, script.timeout, script.channels
        self._shot: tuple[dict[str, NDArray[np.float64]], float] | None = None
        self._process: Process | None = None
        self._turn = threading.Lock()  # the script is never asked two things at once
        self._hung = False
        self._started()

    def load(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        samples = max(len(record.codes) * record.repeats for record in records.values())
        volts = {}
        for name, channel in self._channels.items():
            record = records[channel.output]
            once = record.offset + record.codes * (record.peak / FULL_SCALE)
            played = np.tile(once.clip(channel.min, channel.max), record.repeats)
            volts[name] = np.pad(played, (0, samples - len(played)), "edge")
        self._shot = volts, sample_rate

    def fire(self) -> None:
        with self._turn:
            process = self._started()
            if not (shot := self._shot):
                raise Fault("The script was turned off before its shot.")
            TRANSCRIPT.debug("script: shoot, %d samples", len(shot[0]["J"]))
            try:
                volts, rate = process.call(
                    "shoot", self._timeout, *shot, stopped=lambda: not self._shot
                )
            except Hang as hang:
                if self._hung and self._shot:  # each further try would cost as long again
                    raise RigError(str(hang)) from None
                self._hung = bool(self._shot)
                raise
        self._hung, self.trace = False, _as_trace(process.name, volts, rate, shot[1])

    def is_on(self) -> bool:
        return self._shot is not None

    def off(self) -> None:
        self._shot = None
        with self._turn:
            TRANSCRIPT.debug("script: off")
            try:
                self._started().call("off", self._timeout)
            except Fault:  # its connections may be what is broken
                self._end()
                self._started().call("off", self._timeout)

    def reconnect(self) -> None:
        """Import the script afresh, so that it opens its instruments again."""
        with self._turn:
            self._end()
            self._started()

    def close(self) -> None:
        self._shot = None
        with self._turn:
            self._end()

    def _started(self) -> Process:
        if not (self._process and self._process.alive):
            self._process = Process(self._path)
            try:
                self._process.call("load", max(self._timeout, LEAST_START))
            except RigError:
                self._end()
                raise
        return self._process

    def _end(self) -> None:
        if self._process:
            self._process.end()


class ScriptScope:
    """The script sets up its own oscilloscope, so there is nothing to arm."""

    memory = sys.maxsize
    code_type: np.dtype[Any] = np.dtype(np.float32)

    def __init__(self, generator: ScriptGenerator) -> None:
        self._generator, self.identity = generator, generator.identity

    def longest_span(self, min_rate: float) -> float:
        return self.memory / min_rate

    def arm(self, span: float, min_rate: float, low: float, high: float) -> None:
        self._generator.trace = None

    def read(self) -> Trace:
        trace, self._generator.trace = self._generator.trace, None
        if not trace:
            raise Fault("The script has played no shot to read.")
        return trace

    def reconnect(self) -> None:
        """The generator does it."""

    def close(self) -> None:
        """The generator does it."""


def _as_trace(name: str, volts: NDArray[np.float32], rate: float, sample_rate: float) -> Trace:
    """It has no trigger: time starts with the record, and the shot is somewhere inside."""
    if volts.ndim != 1:
        raise RigError(
            f"{name} returned volts of shape {volts.shape} from shoot. Return one row: the "
            "detector's volts alone."
        )
    if not SLOWEST_RECORD * sample_rate <= rate < math.inf:
        raise RigError(
            f"{name} returned a rate of {rate:g} from shoot, for a shot at "
            f"{si(sample_rate, 'S/s')}. Return the record's samples a second."
        )
    if len(bad := np.flatnonzero(~np.isfinite(volts))):
        raise BadTrace(
            f"{name} returned NaN or infinity from shoot, in {len(bad):,} of {len(volts):,} "
            f"samples. The first is at index {bad[0]}."
        )
    return Trace(volts, 1.0, 0.0, 0.0, 1 / rate)
