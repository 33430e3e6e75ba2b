"""What the oscilloscopes have in common. Input 1 sees the detector, and input 2 the trigger."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from labfit_sim.emulators import faults, syntax
from labfit_sim.emulators.rack import SOURCE_OHMS, Message, Pulse
from labfit_sim.emulators.scpi import Scpi, choice, command, each, number, switch
from labfit_sim.emulators.syntax import Refused
from labfit_sim.kernel import Floats
from labfit_sim.optics import SILENT, Burst, Drive

LONGEST_SIMULATED = 100_000_000  # generator samples in one record
INPUTS = "CHANnel1|CHANnel2|CHANnel3|CHANnel4"
FORCED = Pulse(0, 0, 0)


@dataclass(frozen=True)
class Speed:
    """Seconds to arm, to start a transfer, and to send one point."""

    arm: float
    transfer: float
    point: float


@dataclass(frozen=True)
class Window:
    """Point `i` lies `start + step * i` seconds after the trigger."""

    start: float
    step: float
    points: int

    @property
    def end(self) -> float:
        return self.start + self.step * self.points


@dataclass(frozen=True)
class Input:
    """The converter covers `centre ± span / 2`, in volts as the scope states them."""

    centre: float
    span: float
    probe: float
    ohms: float
    coupling: str
    inverted: bool


@dataclass(frozen=True)
class Record:
    window: Window
    inputs: dict[int, Input]
    burst: Burst
    pulse: Pulse
    origin: float  # of the window's time, in seconds after the start of the burst
    teed: dict[int, Drive]  # by spare input

    @cached_property
    def detector(self) -> Floats:
        """The true volts, into a high impedance."""
        window = self.window
        if max(window.end, window.end - window.start) * self.burst.sample_rate > LONGEST_SIMULATED:
            raise Refused(-225)
        return self.burst.detector(self.origin + window.start, window.step, window.points)

    def _times(self) -> NDArray[np.float64]:
        """In seconds after the start of the burst."""
        return np.arange(self.window.points) * self.window.step + self.window.start + self.origin

    def volts(self, channel: int, points: slice) -> Floats:
        if channel == 1:
            volts = self.detector
        elif drive := self.teed.get(channel):
            samples = np.floor(self._times() * self.burst.sample_rate).astype(int)
            playing = (samples >= 0) & (samples < len(drive.volts) * drive.repeats)
            volts = np.where(playing, drive.volts[samples % len(drive.volts)], drive.idle)
        else:
            times = self._times() - self.pulse.start
            high = (channel == 2) & (times >= 0) & (times < self.pulse.width)
            volts = high * np.float32(self.pulse.volts)
        setup = self.inputs[channel]
        gain = setup.probe * (0.5 if setup.ohms == SOURCE_OHMS else 1) * (setup.coupling != "GND")
        level = volts.mean() if setup.coupling == "AC" else np.float32(0)
        return (volts[points] - level) * np.float32(-gain if setup.inverted else gain)


class Scope(Scpi):
    channels = 4
    fault_kinds = faults.KINDS
    bits: ClassVar[int]
    speed: ClassVar[Speed]
    shown: dict[int, bool]
    data_source: str
    arm_seconds = 2e-3  # even on the quickest link, a trigger straight after arming is lost
    auto_seconds = 0.1  # that it waits for a trigger in auto mode
    sweep: str

    @abstractmethod
    def window(self) -> Window:
        """What the next record will cover."""

    @abstractmethod
    def input(self, channel: int) -> Input: ...

    @abstractmethod
    def edge(self) -> tuple[float, bool] | None:
        """The trigger's level at the connector and whether it rises, if its source is cabled."""

    def reset(self) -> None:
        super().reset()
        self.shown[1] = True
        self.record: Record | None = None
        self.single = self.triggered = False
        self.ready_at, self.done_at = 0.0, math.inf  # it starts out running
        self._captured_at, self._cut = time.monotonic(), False

    def start(self, single: bool) -> None:
        delay = self.speed.arm if self.rack.realistic else self.arm_seconds
        self.ready_at = self.rack.spend(delay + max(0, -self.window().start))
        self.single, self.done_at = single, math.inf

    def stop(self) -> None:
        self.done_at = 0

    @property
    def state(self) -> str:
        now = time.monotonic()
        if now >= self.done_at:
            return "stopped"
        if self.done_at < math.inf:
            return "acquiring"
        return "arming" if now < self.ready_at else "waiting"

    def hear(self, burst: Burst, pulse: Pulse) -> None:
        self._trigger_itself()
        edge = self.edge()
        if self.state != "waiting" or not edge or not 0 < edge[0] < pulse.volts:
            return
        if not self.strikes(faults.MISSED_TRIGGER):
            self._capture(burst, pulse, pulse.start + (0 if edge[1] else pulse.width))

    def force(self) -> None:
        if self.state == "waiting":
            self.rack.play({}, None)
            assert self.rack.burst
            self._capture(self.rack.burst, FORCED, 0)

    def _auto_at(self) -> float:
        """When it will tire of waiting for a trigger."""
        waits = self.sweep == "AUTO" and self.done_at == math.inf
        return max(self.ready_at, self._captured_at) + self.auto_seconds if waits else math.inf

    def _trigger_itself(self) -> None:
        if time.monotonic() >= self._auto_at():
            bench = deepcopy(self.rack.bench)  # or its noise and drift would depend on the clock
            self._capture(bench.fire({}, bench.nominal.sample_rate), FORCED, 0)

    def await_record(self) -> None:
        self.rack.wait(lambda: min(self.done_at, self._auto_at()))
        self._trigger_itself()
        self.rack.wait(lambda: self.done_at)

    def _capture(self, burst: Burst, pulse: Pulse, origin: float) -> None:
        window, self._captured_at = self.window(), time.monotonic()
        if not (self.record and pulse is not FORCED and self.strikes(faults.STALE)):
            inputs = {n: self.input(n) for n in range(1, self.channels + 1)}
            teed = {n: self.rack.drives.get(name, SILENT) for n, name in self.rack.tees.items()}
            self.record = Record(window, inputs, burst, pulse, origin, teed)
        self.triggered = True
        if self.single:
            self.done_at = self.rack.spend(max(0, origin + window.end))

    @property
    def data_channel(self) -> int:
        return int(self.data_source[-1])

    def held(self) -> tuple[Window, Input]:
        """The axes of the record, which keeps the settings that it was taken with."""
        if self.record:
            return self.record.window, self.record.inputs[self.data_channel]
        return self.window(), self.input(self.data_channel)

    def codes(self, points: slice, width: int) -> NDArray[np.int32]:
        """Signed codes of `width` bits, and no finer than the converter or the bench's preset."""
        if not self.record:
            return np.zeros(0, np.int32)
        bits = min(width, self.bits, self.rack.bench.truth.preset.bits or width)
        setup, half = self.held()[1], 2 ** (bits - 1)
        levels = self.record.volts(self.data_channel, points) - np.float32(setup.centre)
        levels *= np.float32(2 * half / setup.span)
        codes: NDArray[np.int32] = (
            np.rint(levels, out=levels).clip(-half - 1, half).astype(np.int32)
        )
        codes <<= width - bits
        return codes.clip(-(2 ** (width - 1)), 2 ** (width - 1) - 1, out=codes)

    def send(self, codes: NDArray[Any], digits: int, first: bool = True) -> bytes:
        """A block. A truncated one either owns up to its length or stops in mid-flow."""
        self.take(first * self.speed.transfer + len(codes) * self.speed.point)
        if not (len(codes) and self.strikes(faults.TRUNCATED)):
            return syntax.block(codes.tobytes(), digits)
        kept = codes[: self.rack.faults.random.randrange(len(codes))]
        self._cut = self.rack.faults.random.random() < 0.5
        if not self._cut:
            return syntax.block(kept.tobytes(), digits)
        return syntax.block(codes.tobytes(), digits)[: kept.nbytes - codes.nbytes]

    def answer(self, message: Message) -> bytes:
        self._trigger_itself()
        reply = super().answer(message)
        cut, self._cut = self._cut, False
        return reply[:-1] if cut else reply


class DialectScope(Scope):
    """The commands that Keysight and Rigol spell alike."""

    shown = each(switch("CHANnel#:DISPlay"))
    offset = each(number("CHANnel#:OFFSet", 0))
    inverted = each(switch("CHANnel#:INVert"))
    vernier = each(switch("CHANnel#:VERNier"))
    data_source = choice("WAVeform:SOURce", INPUTS)
    format = choice("WAVeform:FORMat", "BYTE|WORD")

    @command("RUN")
    def _run(self, _: int) -> None:
        self.start(single=False)

    @command("SINGle")
    def _single(self, _: int) -> None:
        self.start(single=True)

    @command("STOP")
    def _stop(self, _: int) -> None:
        self.stop()


def ladder(steps: Iterable[float], low: float, high: float) -> list[float]:
    """These steps in every decade, from `low` to `high`."""
    values = (float(f"{step}e{decade}") for step in steps for decade in range(-12, 12))
    return sorted(value for value in values if low <= value <= high)


def nearest(value: float, rungs: Iterable[float]) -> float:
    return min(rungs, key=lambda rung: abs(math.log(rung / value)))
