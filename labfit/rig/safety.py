"""Turning outputs off, whatever else is going on, and keeping them off."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from labfit.errors import Stopped
from labfit.rig.errors import RigError

if TYPE_CHECKING:  # every command imports this, and must start without NumPy
    from labfit.rig.protocols import Source

GRACE = 0.1  # seconds that a command in flight may delay `off`
LASER_LEAD = 0.5  # seconds that a silent laser may delay the other instruments
GLANCE = 0.05  # seconds: on Windows, Python takes no signal during a wait that has no end
PATIENCE = 3.0  # seconds that work gets to end by itself, before a repeated signal interrupts it
ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


class _Repeats:
    """Decides whether a signal may interrupt. A key that is held down sends dozens a second."""

    def __init__(self) -> None:
        self.switching: list[object] = []  # one for each turning-off that is under way
        self._quiet_until = 0.0

    def postpone(self) -> None:
        self._quiet_until = time.monotonic() + PATIENCE

    def interrupt(self, *_: object) -> None:
        if not self.switching and time.monotonic() >= self._quiet_until:
            self.postpone()
            raise KeyboardInterrupt


_repeats = _Repeats()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """While this lasts, on any thread, a repeated signal does nothing."""
    _repeats.switching.append(None)
    try:
        yield
    finally:
        _repeats.switching.pop()


class Switchboard:
    """A rig's sources by label, as in `RigSettings.connections`."""

    def __init__(self, sources: Mapping[str, "Source"]) -> None:
        self.sources = sources
        self._gates = {label: threading.Lock() for label in sources}
        self._turning_off = threading.Lock()  # so that no one closes a port under another's `off`

    def switch_on(
        self, label: str, action: Callable[[], None], stopped: Callable[[], bool]
    ) -> None:
        """Run anything that may turn a source on, so that it cannot undo a stop."""
        with self._gates[label]:
            if not stopped():
                try:
                    action()
                finally:
                    if stopped():  # `off` may have given up waiting for the gate
                        self.sources[label].off()
        if stopped():
            raise Stopped

    def off(self, labels: Iterable[str]) -> None:
        """The laser first, then the others together. One that fails does not hold up the rest."""
        failures: dict[str, Exception] = {}

        def turn_off(label: str) -> None:
            entered = self._gates[label].acquire(timeout=GRACE)
            try:
                self.sources[label].off()
            except Exception as error:  # even a plug-in's bug must be reported as "still on"
                failures[label] = error
            finally:
                if entered:
                    self._gates[label].release()

        threads = {label: threading.Thread(target=turn_off, args=(label,)) for label in labels}
        with uninterrupted(), self._turning_off:
            for label in sorted(threads, key=lambda label: label != "laser"):
                threads[label].start()
                if label == "laser":
                    threads[label].join(LASER_LEAD)
            for thread in threads.values():
                thread.join()
        if failures:
            raise RigError("\n".join(may_be_on(k, failures[k]) for k in threads if k in failures))


def may_be_on(label: str, error: object) -> str:
    return f"The {label} MAY STILL BE ON; switch it off by hand. {error}"


@contextmanager
def ignoring_repeats() -> Iterator[None]:
    """For a command: Ctrl-C interrupts as ever, but holding it does not interrupt the clean-up."""
    with _handling(["SIGINT"], _repeats.interrupt):
        yield


@contextmanager
def stop_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on Ctrl-C, SIGTERM or a closed console.

    A repeated signal interrupts the work only if that has not ended well after the outputs went
    off. Python takes signals on the main thread only, so a program that works on another thread
    enters this on its main thread too.
    """
    first, heard, ended = threading.Lock(), threading.Event(), threading.Event()

    def stop_once() -> None:
        heard.set()
        try:
            stop()
        finally:
            _repeats.postpone()
            ended.set()

    def handle(number: int, frame: object) -> None:
        if first.acquire(blocking=False):  # in one step, since a signal can interrupt this too
            _repeats.postpone()
            # The interrupted code may hold an instrument's lock, and must go on to release it.
            threading.Thread(target=stop_once).start()
        elif ended.is_set():
            _repeats.interrupt()

    with ExitStack() as stack:
        stack.enter_context(_handling(ENDING_SIGNALS, handle))
        if sys.platform == "win32":
            import ctypes

            # Windows calls this on a thread of its own, even while the main one is stuck in a
            # wait. For all but Ctrl-C and Ctrl-Break, it ends the process as soon as this returns.
            @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
            def on_console(event: int) -> bool:
                stop_once()
                return False

            ctypes.windll.kernel32.SetConsoleCtrlHandler(on_console, True)
            stack.callback(ctypes.windll.kernel32.SetConsoleCtrlHandler, on_console, False)
        try:
            yield
        finally:
            if first.locked():
                _repeats.postpone()  # for whoever reports what went wrong
    if first.locked() or heard.is_set():
        raise Stopped


@contextmanager
def _handling(names: Iterable[str], handle: Callable[[int, object], None]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in [getattr(signal, name) for name in names if hasattr(signal, name)]:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # as under nohup
                    stack.callback(signal.signal, number, signal.signal(number, handle))
        yield
