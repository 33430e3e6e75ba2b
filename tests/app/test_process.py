"""The app as its own process: in a real window, and ended from outside."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from labfit.recording.run import Run

DEMO = """
from PyQt6.QtCore import QTimer
from labfit.app.main import application, launch

app, timer = application(), QTimer()

def look():
    (window,) = [w for w in app.topLevelWidgets() if hasattr(w, "session")]
    if window.train.trace.lines or window.banner.isVisible():
        timer.stop()
        print(app.platformName(), window.windowHandle().isExposed(), window.banner.text.text())
        window.leave()

timer.timeout.connect(look)
timer.start(50)
raise SystemExit(launch(demo=True))
"""
PLAY = """
import pathlib, sys
from PyQt6.QtCore import QTimer
from labfit.app.main import application, launch

def play():
    (window,) = [w for w in app.topLevelWidgets() if hasattr(w, "session")]
    window.bench.play()

app = application()
QTimer.singleShot(0, play)
raise SystemExit(launch(pathlib.Path(sys.argv[1])))
"""
# Windows sends these, and may end the process as soon as they return.
LOG_OFF = """
import os, pathlib, sys
from PyQt6.QtCore import QTimer
from labfit.app.main import application, launch

def log_off():
    (window,) = [w for w in app.topLevelWidgets() if hasattr(w, "session")]
    window.bench.play()
    input()
    if sys.argv[2] == "aboutToQuit":
        app.aboutToQuit.emit()
    else:
        app.commitDataRequest.emit(None)
    os._exit(0)

app = application()
QTimer.singleShot(0, log_off)
launch(pathlib.Path(sys.argv[1]))
"""


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="Xvfb is not installed")
def test_the_demo_trains_in_a_real_window(tmp_path):
    command = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24", sys.executable, "-c", DEMO]
    env = os.environ | {"QT_QPA_PLATFORM": "xcb"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=250)
    assert (done.returncode, done.stdout.split()) == (0, ["xcb", "True"]), done.stderr
    (path,) = tmp_path.glob("home/LabFit runs/digits-*.h5")
    assert Run(path).header.rig == "sim:bench" and len(Run(path).kept_shots())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_turns_outputs_off_and_ends_the_app(server, rig_file, name):
    def hear_it():  # a shell's background job, or nohup, would pass on deafness to it
        signal.signal(number, signal.SIG_DFL)

    number, command = getattr(signal, name), [sys.executable, "-c", PLAY, rig_file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_it) as app:
        try:
            while "J" not in server.outputs_on() and app.poll() is None:
                time.sleep(0.02)
            app.send_signal(number)
            errors = app.communicate(timeout=60)[1]
        finally:
            app.kill()
    assert (app.returncode, server.outputs_on()) == (1, []) and "Traceback" not in errors
    assert server.received["laser"]


@pytest.mark.parametrize("name", ["commitDataRequest", "aboutToQuit"])
def test_a_fake_windows_logoff_turns_outputs_off_before_it_returns(server, rig_file, name):
    command = [sys.executable, "-c", LOG_OFF, rig_file, name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as app:
        try:
            while "J" not in server.outputs_on() and app.poll() is None:
                time.sleep(0.02)
            app.communicate("\n", timeout=60)
        finally:
            app.kill()
    assert (app.returncode, server.outputs_on()) == (0, [])
