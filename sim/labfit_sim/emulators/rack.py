"""What the emulators share: the bench, the cables, the trigger line, the clock and the faults."""

import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from io import BufferedIOBase
from typing import ClassVar

import numpy as np

from labfit_sim.emulators import faults
from labfit_sim.optics import SILENT, Burst, Drive, Optics

SOURCE_OHMS = 50
LONGEST_RESAMPLED = 20_000_000


@dataclass(frozen=True)
class Message:
    """One transmission. In `text`, a NUL stands for each binary block."""

    text: str
    size: int
    blocks: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class Pulse:
    """What the trigger line carries: `volts`, from `start` seconds into the burst."""

    volts: float
    start: float
    width: float


@dataclass(frozen=True)
class Playing:
    """One output's burst, in volts into 50 ohms."""

    drive: Drive
    sample_rate: float

    @property
    def seconds(self) -> float:
        return len(self.drive.volts) * self.drive.repeats / self.sample_rate


class Emulator(ABC):
    """An instrument. All its methods but `read` are called with the rack's lock held."""

    fault_kinds: ClassVar[tuple[str, ...]] = faults.SERIAL_KINDS
    keeps_replies: ClassVar[bool] = True  # whether an unread reply outlives its connection

    def __init__(self, rack: "Rack", name: str) -> None:
        self.rack, self.name = rack, name
        self.received = self.sent = 0  # bytes
        self.heard_at = self.busy_until = 0.0
        self.late_reply = b""
        self.hang_ups: set[Callable[[], None]] = set()  # one for each open connection
        rack.instruments[name] = self
        self.power_on()

    @abstractmethod
    def power_on(self) -> None: ...

    @abstractmethod
    def read(self, stream: BufferedIOBase) -> Message | None:
        """The next message, or None at the end of the stream."""

    @abstractmethod
    def answer(self, message: Message) -> bytes: ...

    @property
    def serial(self) -> str:
        """Its serial number, which is how a host tells it from a real one, and from another."""
        index = list(self.rack.instruments).index(self.name)
        return f"{'0' if self.rack.disguised else 'SIM'}{self.rack.number + index:07}"

    def outputs_on(self) -> list[str]:
        return []

    def hear(self, burst: Burst, pulse: Pulse) -> None:  # noqa: B027
        """The trigger line pulsed."""

    def strikes(self, kind: str) -> bool:
        return self.rack.faults.strikes(kind, self.name)

    def take(self, seconds: float) -> None:
        """Hold up the link for as long as the real instrument would, from the message on."""
        if self.rack.realistic:
            self.busy_until = self.rack.spend(seconds, max(self.heard_at, self.busy_until))

    def meddle(self, kind: str) -> None:  # noqa: B027
        """Bring about one of `faults.MEDDLING` on an instrument that is on."""

    def be_meddled_with(self) -> None:
        """Whatever of that kind is due."""
        for kind in faults.MEDDLING:
            if self.rack.faults.pending and self.outputs_on() and self.strikes(kind):
                self.meddle(kind)

    def lose_power(self) -> bool:
        """Switch off and on again, if that fault is due."""
        if struck := self.strikes(faults.POWER_CYCLE):
            for hang_up in self.hang_ups:
                hang_up()
            self.late_reply = b""
            self.power_on()
            self.rack.lock.notify_all()
        return struck


class Rack:
    def __init__(self, bench: Optics, load: float, realistic: bool, plan: faults.Faults) -> None:
        self.bench, self.load, self.realistic, self.faults = bench, load, realistic, plan
        self.lock = threading.Condition()
        self.closed = False
        self.number = secrets.randbelow(9_999_000)  # two racks must not lock each other out
        self.disguised = False  # whether the serial numbers pass for real ones
        self.instruments: dict[str, Emulator] = {}
        self.idle: dict[str, Callable[[], float]] = {}  # asks for each channel's idle volts
        self.tees: dict[int, str] = {}  # spare oscilloscope inputs, and the channel that each sees
        self.burst: Burst | None = None  # the last
        self.drives: dict[str, Drive] = {}  # what each channel carried in it
        self.intact = False  # whether every channel played in it, with laser and bias on
        self.busy_seconds = 0.0  # for which at least one instrument was at work
        self._busy_until = 0.0

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self.lock.notify_all()

    def spend(self, seconds: float, start: float | None = None) -> float:
        """Count work that starts now or at `start`, and return the time of its end."""
        start = time.monotonic() if start is None else start
        self.busy_seconds += max(0, start + seconds - max(start, self._busy_until))
        self._busy_until = max(self._busy_until, start + seconds)
        return start + seconds

    def wait(self, finish: Callable[[], float]) -> None:
        """Let other connections run until the time that `finish` gives, which may change."""
        while not self.closed and (left := finish() - time.monotonic()) > 0:
            self.lock.wait(min(left, 1))

    def play(self, playing: dict[str, Playing], pulse: Pulse | None) -> None:
        """Send a burst through the loop. Channels that are not playing stay at their idle level."""
        rate = next((p.sample_rate for p in playing.values()), self.bench.nominal.sample_rate)
        gain = np.float32(2 * self.load / (self.load + SOURCE_OHMS))
        drives = {name: Drive(SILENT.volts + idle(), 1, idle()) for name, idle in self.idle.items()}
        drives |= {name: _on_grid(output, rate) for name, output in playing.items()}
        self.drives = {
            name: Drive(drive.volts * gain, drive.repeats, drive.idle * float(gain))
            for name, drive in drives.items()
        }
        self.burst = self.bench.fire(self.drives, rate)
        self.intact = (
            len(playing) == len(self.idle)
            and all(output.sample_rate == rate for output in playing.values())
            and bool(self.instruments["laser"].outputs_on())
            and (bool(self.instruments["bias"].outputs_on()) or not self.bench.has_bias)
        )
        for instrument in self.instruments.values():
            if pulse and self.bench.truth.fault != "no-trigger":
                instrument.hear(self.burst, pulse)
        self.lock.notify_all()
        self.faults.draw({name: each.fault_kinds for name, each in self.instruments.items()})


def _on_grid(output: Playing, rate: float) -> Drive:
    """An output that runs at a rate of its own, as seen on the grid of the others."""
    drive = output.drive
    if output.sample_rate == rate:
        return drive
    samples = np.arange(min(int(output.seconds * rate) + 1, LONGEST_RESAMPLED))
    places = (samples * (output.sample_rate / rate)).astype(int) % len(drive.volts)
    return Drive(drive.volts[places], 1, drive.idle)
