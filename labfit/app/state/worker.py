"""The threads that work for the window, and the inbox through which they answer. No Qt."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from labfit.events import Control, Event, Listener, Notice, Progress
from labfit.measurements.playing import Played
from labfit.rig.bench import Bench
from labfit.rig.connect import connect
from labfit.rig.events import Outputs, Reading, Shot
from labfit.rig.settings import Nominal, RigSettings
from labfit.training.events import Checkpoint, Snapshot


@dataclass(frozen=True, eq=False)
class Job:
    title: str
    work: Callable[[Control], Any]
    control: Control
    done: Callable[[Any], None] | None = None  # these two are called on the window's thread
    failed: Callable[[Exception], None] | None = None
    rig: str | None = None
    keep_on: bool = False  # leave the laser and the bias on if it ends well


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
    rig: str
    on: bool


@dataclass(frozen=True)
class Connected(Event):
    rig: str
    capacity: int
    loop: Nominal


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
        key = type(event) if isinstance(event, Shot | Snapshot | Progress | Played) else object()
        with self._lock:
            self._events.pop(key, None)
            self._events[key] = event

    def take(self) -> list[Event]:
        with self._lock:
            events, self._events = self._events, {}
        return list(events.values())


class Worker:
    """One thread that does jobs in turn. It keeps a rig open only between jobs that ask for it."""

    def __init__(self, name: str, listener: Listener) -> None:
        self.held: str | None = None  # the rig that is open
        self.opened: Bench | None = None  # other threads may only read its set points
        self.by_hand: dict[str, str] = {}  # the set points of the open rig that were moved
        self._listener = listener
        self._thread = ThreadPoolExecutor(1, name)
        self._controls: list[Control] = []  # of the jobs that have not ended
        self._stack, self._link = ExitStack(), Control()
        self._built_for: Nominal | None = None

    def submit(self, job: Job) -> None:
        self._controls.append(job.control)
        self._thread.submit(self._run, job)

    def brake(self) -> Callable[[], None]:
        """What stops the present jobs and turns outputs off. It may block its caller."""
        controls = [*self._controls, self._link]

        def stop() -> None:
            for control in controls:
                control.stop()

        return stop

    def close(self) -> None:
        self._thread.submit(self.release)
        self._thread.shutdown()

    def bench(self, rig: str, nominal: Nominal) -> Bench:
        """For a job: the open rig. It is reopened if its file or simulated loop has changed."""
        same = nominal == self._built_for
        bench = self.opened if rig == self.held and not self._link.stopped else None
        if bench and (RigSettings.read(bench.path) == bench.settings if bench.path else same):
            return bench
        self.release()
        self._link = Control([self._listener, self.watcher(rig)])
        bench = self._stack.enter_context(connect(rig, nominal, self._link))
        self.opened, self._built_for, self.held = bench, nominal, rig
        self._listener(Connected(rig, bench.capacity, bench.settings.loop))
        self._listener(Switched(rig, bool(bench.retry(bench.left_on))))
        return bench

    def release(self) -> None:
        """For a job: turn the open rig off, and let go of it."""
        rig, self.opened = self.held, None
        if self.by_hand:  # an hour's aligning must not be lost
            self._listener(Notice(f"You last set {self.moved()}. The rig's values apply again."))
            self.by_hand = {}
        try:
            self._stack.close()
            if rig:
                self._listener(Switched(rig, False))
        finally:
            self.held = None

    def moved(self) -> str:
        return " and ".join(f"the {name} at {text}" for name, text in self.by_hand.copy().items())

    def watcher(self, rig: str) -> Listener:
        """Tells the window whose outputs have changed."""
        return lambda e: self._listener(Switched(rig, e.on)) if isinstance(e, Outputs) else None

    def _run(self, job: Job) -> None:
        result = error = None
        try:
            try:
                result = job.work(job.control)
            except BaseException:
                self.release()
                raise
            if job.control.stopped or not job.keep_on:
                self.release()
        except Exception as caught:
            error = caught
        self._controls.remove(job.control)
        self._listener(Ended(job, result, error))
