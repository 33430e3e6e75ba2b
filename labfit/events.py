"""How long work reports what happens, and how an operator pauses or stops it."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from labfit.errors import Stopped


class Event:
    """Anything that listeners are told. Each layer defines its own kinds."""


@dataclass(frozen=True)
class Notice(Event):
    """A sentence for the log, which a run keeps."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Progress(Event):
    stage: str
    done: int
    total: int


@dataclass(frozen=True)
class Compiling(Event):
    """The first use of a kernel on this computer. Only `COMPILER` tells of it."""

    parts: int
    finished: bool = False

    def __str__(self) -> str:
        return f"Compiling for this computer, on first use only: part {self.parts + 1}"


Listener = Callable[[Event], None]


class Control:
    """The link between a piece of work and its operator. Any thread may pause or stop it.

    Listeners are called on the working thread, so they must be quick.
    """

    def __init__(self, listeners: Iterable[Listener] = ()) -> None:
        self.listeners = list(listeners)
        self.stopped = False
        self._running = threading.Event()
        self._running.set()
        self._brakes: list[Callable[[], None]] = []

    def emit(self, event: Event) -> None:
        for listener in tuple(self.listeners):
            listener(event)

    def pause(self) -> None:
        if not self.stopped:
            self._running.clear()

    def proceed(self) -> None:
        self._running.set()

    def stop(self) -> None:
        """Turn outputs off now, on this thread. The work ends at its next `check`."""
        self.stopped = True
        self._running.set()
        for brake in tuple(self._brakes):
            brake()

    def check(self) -> None:
        """Called by the work where it can safely wait or end."""
        self._running.wait()
        if self.stopped:
            raise Stopped

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)

    @contextmanager
    def on_stop(self, brake: Callable[[], None]) -> Iterator[None]:
        self._brakes.append(brake)
        try:
            yield
        finally:
            self._brakes.remove(brake)


COMPILER = Control()  # compiling belongs to the process, and not to one piece of work
