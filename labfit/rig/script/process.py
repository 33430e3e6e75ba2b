"""Starting, asking and ending the process in which a script runs."""

import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from labfit.rig.errors import Fault, RigError
from labfit.settings import si

GRACE = 0.5  # seconds in which a shot may end by itself after a stop
LAST_WORDS = 3.0  # seconds for a process to call `off` and end, before it is killed


class Hang(Fault):
    """A script did not return in time."""


class Process:
    """One life of `runner.py`."""

    def __init__(self, path: Path) -> None:
        self.name = f"The script {path.name}"
        command = [sys.executable, "-P", str(Path(__file__).with_name("runner.py")), str(path)]
        # In a group of its own, Ctrl-C reaches only LabFit, which then stops it in order.
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._replies: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def call(
        self, name: str, timeout: float, *arguments: object, stopped: Callable[[], bool] = bool
    ) -> Any:
        """Run `shoot` or `off`, or wait for `load`. The process is ended if it does not answer."""
        assert self._child.stdin
        doing = "while it was imported" if name == "load" else f"in {name}"
        try:
            with suppress(OSError):  # the listener tells of its death
                if name != "load":
                    pickle.dump((name, *arguments), self._child.stdin, pickle.HIGHEST_PROTOCOL)
                    self._child.stdin.flush()
            kind, value = self._wait(timeout, stopped)
        except BaseException:
            self.end()
            raise
        if kind == "ok":
            return value
        if kind == "wrong":
            raise RigError(f"{self.name} {value}")
        if kind == "raised":
            raise Fault(f"{self.name} failed {doing}:\n{value}\n")
        self.end()
        if kind == "died":
            raise Fault(f"{self.name} crashed {doing}, with exit code {self._child.returncode}.")
        kind, value = ("", "") if self._replies.empty() else self._replies.get()
        raise Hang(
            f"{self.name} did not finish {doing} within {si(timeout, 's')}. If it needs longer, "
            "raise script.timeout." + f" It was interrupted here:\n{value}\n" * (kind == "raised")
        )

    def end(self) -> None:
        """Closing its input interrupts it, and has it call `off`."""
        assert self._child.stdin
        with suppress(OSError):
            self._child.stdin.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(LAST_WORDS)
        finally:
            self._child.kill()
            self._child.wait()
        self._listener.join(GRACE)

    def _wait(self, timeout: float, stopped: Callable[[], bool]) -> tuple[str, Any]:
        deadline = time.monotonic() + timeout
        while (now := time.monotonic()) < deadline:
            with suppress(queue.Empty):
                return self._replies.get(timeout=0.05)
            if stopped():
                deadline = min(deadline, now + GRACE)
        return "silent", None

    def _listen(self) -> None:
        assert self._child.stdout
        with self._child.stdout as replies, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._replies.put(pickle.load(replies))
        self._replies.put(("died", None))
