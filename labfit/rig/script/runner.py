"""The process in which a lab's script runs, so that a hang or a crash cannot take LabFit with it.

Requests come on standard input. When that closes, because LabFit has given up or has itself been
killed, the script is interrupted and its `off` is called. Nothing of LabFit is imported here.
"""

import importlib.util
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

PATIENCE = 1.0  # seconds for an interrupted script to give way


class Runner:
    """Replies are ("ok", value), ("raised", traceback), or ("wrong", what the script got wrong)."""

    def __init__(self, path: Path, requests: BinaryIO, replies: BinaryIO) -> None:
        self.path, self.requests, self.replies = path, requests, replies
        self.waiting: queue.SimpleQueue[tuple[Any, ...] | None] = queue.SimpleQueue()
        self.names: dict[str, Any] = {}
        self.interruptible = self.ending = self.is_off = False

    def run(self) -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), self.interrupt)
        threading.Thread(target=self.listen, daemon=True).start()
        request: tuple[Any, ...] | None = ("load",)
        try:
            while request and not self.ending:
                self.reply(*self.attempt(*request))
                request = self.waiting.get()
        finally:
            self.off_at_last()

    def attempt(self, name: str, *arguments: object) -> tuple[str, object]:
        try:
            try:
                self.interruptible = name != "off"
                reply: tuple[str, object] = getattr(self, name)(*arguments)
                return reply
            finally:
                self.interruptible = False
        except BaseException as error:  # `sys.exit` too
            report = traceback.TracebackException.from_exception(error)
            ours = (__file__, "<frozen importlib")
            report.stack[:] = [f for f in report.stack if not f.filename.startswith(ours)]
            return "raised", "".join(report.format()).rstrip()

    def reply(self, kind: str, value: object) -> None:
        with suppress(OSError):  # LabFit has gone
            pickle.dump((kind, value), self.replies, pickle.HIGHEST_PROTOCOL)
            self.replies.flush()

    def load(self) -> tuple[str, object]:
        loader = SourceFileLoader("bench_script", str(self.path))
        spec = importlib.util.spec_from_file_location(loader.name, self.path, loader=loader)
        assert spec
        module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
        self.names = vars(module)
        loader.exec_module(module)
        if all(callable(self.names.get(name)) for name in ("shoot", "off")):
            return "ok", None
        return "wrong", "must define two functions, shoot(volts, sample_rate) and off()."

    def shoot(self, volts: dict[str, Any], sample_rate: float) -> tuple[str, object]:
        self.is_off = False
        answer = self.names["shoot"](volts, sample_rate)
        try:
            record, rate = answer
            return "ok", (np.asarray(record).astype(np.float32, casting="same_kind"), float(rate))
        except (TypeError, ValueError) as error:
            return "wrong", (
                "must return two things from shoot: the detector's volts as real numbers, and "
                f"their rate. It returned a {type(answer).__name__} ({error})."
            )

    def off(self) -> tuple[str, object]:
        self.names["off"]()
        self.is_off = True
        return "ok", None

    def off_at_last(self) -> None:
        if not self.is_off and callable(self.names.get("off")):
            self.attempt("off")  # LabFit, if it is still there, calls it again and reports

    def interrupt(self, number: int, frame: object) -> None:
        first, self.ending = not self.ending, True
        self.waiting.put(None)
        if self.interruptible and first:
            raise KeyboardInterrupt

    def listen(self) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self.waiting.put(pickle.load(self.requests))
        self.waiting.put(None)
        if self.interruptible:
            _press_ctrl_c()
        time.sleep(PATIENCE)
        if self.interruptible:  # it is deaf to Ctrl-C, so `off` must run beside it
            self.off_at_last()
            os._exit(1)


def _press_ctrl_c() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:  # only the thread that gets the signal wakes from a sleep or a read
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def main(path: Path) -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What the script prints must reach the operator, and neither the replies nor `--json`.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2 if sys.stderr else os.open(os.devnull, os.O_WRONLY), 1)
    sys.stdout, sys.argv, sys.dont_write_bytecode = sys.stderr, [str(path)], True
    sys.path.insert(0, str(path.parent))
    Runner(path, requests, replies).run()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
