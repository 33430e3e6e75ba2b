"""Turning outputs off, whatever else is going on, and keeping them off."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from labfit.errors import Stopped
from labfit.rig.errors import RigError
from labfit.rig.protocols import Source

GRACE = 0.1  # seconds that a command in flight may delay `off`
LASER_LEAD = 0.5  # seconds that a silent laser may delay the other instruments
ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
CONSOLE_ENDS = (2, 5, 6)  # Windows: the console closes, the user logs off, the system shuts down


class Switchboard:
    """A rig's sources by label, as in `RigSettings.connections`."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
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
            raise Stopped("Stopped by the operator.")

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
        with self._turning_off:
            for label in sorted(threads, key=lambda label: label != "laser"):
                threads[label].start()
                if label == "laser":
                    threads[label].join(LASER_LEAD)
            for thread in threads.values():
                thread.join()
        if failures:
            raise RigError("\n".join(may_be_on(k, failures[k]) for k in threads if k in failures))


def may_be_on(label: str, error: Exception) -> str:
    return f"The {label} MAY STILL BE ON; switch it off by hand. {error}"


@contextmanager
def stop_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on Ctrl-C, SIGTERM or a closed console. A second signal also interrupts.

    Python takes signals on the main thread only, so a program that works on another thread
    enters this on its main thread too.
    """
    stoppers: list[threading.Thread] = []

    def handle(number: int, frame: object) -> None:
        if stoppers:
            raise KeyboardInterrupt
        # The interrupted code may hold an instrument's lock, and must go on to release it.
        stoppers.append(threading.Thread(target=stop))
        stoppers[0].start()

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in [getattr(signal, n) for n in ENDING_SIGNALS if hasattr(signal, n)]:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # as under nohup
                    stack.callback(signal.signal, number, signal.signal(number, handle))
        if sys.platform == "win32":
            import ctypes

            @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
            def closing(event: int) -> bool:
                if event in CONSOLE_ENDS:
                    stop()  # Windows ends the process as soon as this returns
                return False

            ctypes.windll.kernel32.SetConsoleCtrlHandler(closing, True)
            stack.callback(ctypes.windll.kernel32.SetConsoleCtrlHandler, closing, False)
        yield
    if stoppers:
        raise Stopped("Stopped by the operator.")
