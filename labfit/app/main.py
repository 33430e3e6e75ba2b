"""Starting the app."""

import gc
import sys
import threading
from functools import cache
from pathlib import Path
from types import TracebackType

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QApplication

from labfit.app.window import Window
from labfit.errors import Stopped
from labfit.model.kernels.threads import one_pool
from labfit.rig.safety import stop_on_signals


def application() -> QApplication:
    app = QApplication.instance()
    return app if isinstance(app, QApplication) else QApplication(["LabFit"])


def launch(file: Path | None = None, demo: bool = False) -> int:
    """Run the app until its window closes. `demo` trains `digits` on `sim:bench` at once."""
    app = application()
    window, signalled = Window(app), threading.Event()
    session = window.session

    def stop() -> None:
        signalled.set()
        session.worker.brake()()

    close = cache(session.close)  # once, whichever way the app ends
    # Windows tells a process with windows of a logoff or shutdown through these alone, and may
    # end it as soon as they return.
    app.commitDataRequest.connect(stop)
    app.aboutToQuit.connect(close)

    def report(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
        if not isinstance(error, KeyboardInterrupt):
            session.complain(error)

    # Without a hook, PyQt aborts the process on an error in a slot, with the outputs still on.
    sys.excepthook = report
    watch = QTimer(window)
    watch.timeout.connect(lambda: window.leave() if signalled.is_set() else None)
    watch.start(100)
    window.show()
    if file:
        session.guarded(window.open, file)
    if demo:
        session.guarded(window.train.start)
    gc.freeze()  # or each full collection would stall the window to walk over the libraries
    try:
        # The limit on BLAS is the whole process's: one thread's job must not lift another's.
        with stop_on_signals(stop), one_pool():
            try:
                return app.exec()
            finally:
                close()
    except Stopped as stopped:
        print(window.banner.text.text() or stopped, file=sys.stderr)  # it may say what is still on
        return 1
    finally:
        sys.excepthook = sys.__excepthook__
        app.commitDataRequest.disconnect(stop)
        app.aboutToQuit.disconnect(close)
