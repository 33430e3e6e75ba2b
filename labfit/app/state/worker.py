"""The threads that work for the window, and the inbox through which they answer. No Qt."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from labfit.app.state.rig_files import RigFile
from labfit.errors import LabFitError
from labfit.events import Control, Event, Listener, Notice, Progress
from labfit.measurements.playing import Played, Signal
from labfit.measurements.record import Measurement
from labfit.rig.bench import Bench
from labfit.rig.connect import connect
from labfit.rig.errors import SafetyStop, halts_rig
from labfit.rig.events import Outputs, Reading, Shot
from labfit.rig.names import RigName
from labfit.rig.settings import Nominal, RigSettings
from labfit.training.events import Checkpoint, Snapshot


@dataclass(frozen=True, eq=False)
class Job:
    title: str
    work: Callable[[Control], Any]
    control: Control
    done: Callable[[Any], None] | None = None  # these two are called on the window's thread
    failed: Callable[[Exception], None] | None = None
    rig: RigName | None = None
    keep_on: bool = False  # counts as Connect: the laser and the bias stay on afterwards
    live: bool = False  # the operator steers it by what it draws, and it has no end of its own
    afterwards: list[Callable[[], None]] = field(default_factory=list)  # if it ends well


@dataclass(frozen=True)
class Ended(Event):
    job: Job
    result: Any
    error: Exception | None


@dataclass(frozen=True)
class Probed(Event):
    """What is kept of every shot, though only the latest is drawn."""

    time: float
    reading: Reading


@dataclass(frozen=True)
class Switched(Event):
    rig: RigName
    on: bool


@dataclass(frozen=True)
class Lost(Event):
    """The held rig, while no job was using it, was found changed or out of reach."""

    error: Exception


@dataclass(frozen=True)
class Connected(Event):
    rig: RigName
    capacity: int
    loop: Nominal


@dataclass(frozen=True)
class Shown(Event):
    """A shot of the Bench panel, and the signal or the example that it was played for."""

    played: Played
    wanted: Signal | int
    rig: RigSettings


class Inbox:
    """Events that wait for the window. Of the large and frequent kinds only the latest waits."""

    def __init__(self) -> None:
        self._events: dict[object, Event] = {}
        self._lock = threading.Lock()

    def put(self, event: Event) -> None:
        if isinstance(event, Checkpoint):
            return
        if isinstance(event, Shot):
            self.put(Probed(time.monotonic(), event.reading))
        replaced = isinstance(event, Shot | Snapshot | Progress | Shown | Measurement)
        key = type(event) if replaced else object()
        with self._lock:
            self._events.pop(key, None)
            self._events[key] = event

    def take(self) -> list[Event]:
        with self._lock:
            events, self._events = self._events, {}
        return list(events.values())


class Worker:
    """One thread that does jobs in turn. While `connected`, it keeps a rig on between them."""

    def __init__(self, name: str, listener: Listener) -> None:
        self.held: RigName | None = None  # the rig that is open
        self.opened: Bench | None = None  # other threads may only read its set points
        self.connected = False
        self.by_hand: dict[str, str] = {}  # the set points of the open rig that were moved
        self.link = Control()  # stopping it turns the open rig off
        self._listener = listener
        self._thread = ThreadPoolExecutor(1, name)
        self._in_use = threading.RLock()  # the open rig, by a job or by `look`
        self._jobs: list[Job] = []  # that have not ended
        self._stack, self._visit = ExitStack(), ExitStack()
        self._built_for: Nominal | RigFile | None = None

    def submit(self, job: Job) -> None:
        self._jobs.append(job)
        self._thread.submit(self._run, job)

    def brake(self) -> Callable[[], None]:
        """What stops the present jobs and turns outputs off. It may block its caller."""
        controls = [self.link, *(job.control for job in self._jobs.copy())]

        def stop() -> None:
            for control in controls:
                control.stop()

        return stop

    def close(self) -> None:
        self._thread.submit(self.release)
        self._thread.shutdown()

    def bench(self, rig: RigName, nominal: Nominal) -> Bench:
        """For a job: the open rig. It is reopened if its wiring or simulated loop has changed."""
        if rig.is_preset and self.held and self.held.is_file:  # a dry run, beside a warm laser
            link = Control([self._listener, self.watcher(rig)])
            return self._visit.enter_context(connect(rig, nominal, link))
        bench = self.opened if rig == self.held and not self.link.stopped else None
        if bench and (self._revise(bench) if rig.is_file else nominal == self._built_for):
            self.connected |= self._jobs[0].keep_on
            return bench
        connected = bool(bench and self.connected) or self._jobs[0].keep_on
        if self.opened and not self.link.stopped:  # or a new connection would undo a late press
            self.opened.verify()
        self.release()
        self.link = Control([self._listener, self._watch_held])
        self._built_for = RigFile.read(Path(rig)) if rig.is_file else nominal
        self.held = rig
        bench = self._stack.enter_context(connect(rig, nominal, self.link))
        self.opened, self.connected = bench, connected
        self._listener(Connected(rig, bench.capacity, bench.settings.loop))
        self._listener(Switched(rig, bool(bench.retry(bench.left_on))))
        return bench

    def look(self) -> None:
        """From another thread: see that the open rig is as it was left, unless a job has it."""
        if not self._in_use.acquire(blocking=False):
            return
        try:
            if self.opened and not self.link.stopped:
                self.opened.verify()
        except Exception as error:
            if not self.link.stopped:  # to which a stop looks like a fault
                self.connected = False
                for job in self._jobs.copy():  # none of them was ordered in the knowledge of it
                    if job.rig and job.rig.is_file:
                        job.control.stop()
                self._listener(Lost(error))
                self.link.stop()
        finally:
            self._in_use.release()

    def light(self, control: Control) -> None:
        """For a job: bring the open rig's laser and bias to their set points."""
        bench = self.opened
        assert bench
        with bench.attached(control):
            if bench.laser is not None:
                bench.set_laser(bench.laser)
            if bench.bias is not None:
                bench.set_bias(bench.bias)

    def reset(self, control: Control) -> None:
        """For a job: go to the rig's own set points, without turning off."""
        if not (bench := self.opened) or (bench.path and not self._revise(bench)):
            self.release()
            return
        moved, before = self.moved(), (bench.bias or 0, bench.laser or 0)
        self._set_points(bench)
        # Values that were just saved in the rig come back with six digits.
        if moved and not np.allclose(before, (bench.bias or 0, bench.laser or 0), rtol=1e-5):
            self._listener(Notice(f"You last set {moved}. The rig's values apply again."))
        self.by_hand = {}
        self.light(control)

    def rename(self, rig: RigName) -> None:
        """While there is no job: the open rig has been saved as this file."""
        if self.opened:
            self.held, self.opened.name, self.opened.path = rig, str(rig), Path(rig)

    def release(self) -> None:
        """For a job: turn the open rig off, and let go of it."""
        bench, self.opened, self.connected = self.opened, None, False
        if self.by_hand:  # an hour's aligning must not be lost
            self._listener(Notice(f"You last set {self.moved()}. The rig's values apply again."))
            self.by_hand = {}
        try:
            with self._in_use:
                self._stack.close()
            if bench and self.held:
                self._listener(Switched(self.held, False))
        finally:
            self.held = None

    def moved(self) -> str:
        return " and ".join(f"the {name} at {text}" for name, text in self.by_hand.copy().items())

    def watcher(self, rig: RigName) -> Listener:
        """Tells the window whose outputs have changed."""
        return lambda e: self._listener(Switched(rig, e.on)) if isinstance(e, Outputs) else None

    def _watch_held(self, event: Event) -> None:
        if self.held:
            self.watcher(self.held)(event)

    def _revise(self, bench: Bench) -> bool:
        """Take over what the rig's file now says, if that needs no new connection."""
        assert bench.path and isinstance(self._built_for, RigFile)
        if not self._built_for.carries_over(file := RigFile.read(bench.path)):
            return False
        self._built_for, bench.settings = file, file.settings
        if not self.by_hand:
            self._set_points(bench)
        return True

    def _set_points(self, bench: Bench) -> None:
        if (bias := bench.settings.bias) and bench.bias is not None:
            bench.bias = bias.start
        if (laser := bench.settings.laser) and bench.laser is not None:
            bench.laser = laser.current

    def _run(self, job: Job) -> None:
        result = error = None
        try:
            try:
                drives = job.rig and (job.rig.is_file or job.rig == self.held)
                with self._in_use if drives else nullcontext(), self._visit:
                    result = job.work(job.control)
            except BaseException as cause:
                self.connected &= _is_harmless(cause, job.rig == self.held)
                raise
            finally:
                if job.control.stopped or self.link.stopped or not self.connected:
                    self.release()
        except Exception as caught:
            error = caught
        self._jobs.remove(job)
        self._listener(Ended(job, result, error))


def _is_harmless(error: BaseException, on_held_rig: bool) -> bool:
    """A mistake in a recipe is no reason to cool the laser. A fault of the rig or of ours is."""
    halts = halts_rig(error) and (on_held_rig or isinstance(error, SafetyStop))
    return isinstance(error, LabFitError) and not halts
