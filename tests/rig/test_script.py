"""Script rigs: what the script is given, what it may return, and `off` on every way out."""

import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from labfit.cli.main import main
from labfit.errors import LabFitError, Stopped
from labfit.events import Control, Notice
from labfit.model.signals import Clock, Signals
from labfit.model.solver import respond
from labfit.rig.connect import connect, switch_off
from labfit.rig.errors import LimitError, RigError
from labfit.rig.limits import Waveform
from labfit.rig.settings import Nominal, RigSettings
from labfit_calibration.calibrating import calibrate
from labfit_calibration.tracking import TrackedRig
from labfit_sim.serve import Server

RIG = """
v_pi = "2 V"
retries = 1
[loop]
feedback = "host"
delays = []
[script]
file = "bench.py"
memory = 4096
timeout = "{timeout} s"
[channels.J]
min = "-1.8 V"
max = "1.9 V"
"""
SCRIPT = """
import os, signal, sys, time
from pathlib import Path
import numpy as np
LOG = Path(__file__).with_name("log")
def note(word):
    with LOG.open("a") as file:
        print(word, file=file)
def shots():
    return LOG.read_text().count("shoot")
def shoot(volts, sample_rate):
    note("shoot")
    print("chatter")
    {shoot}
    return volts["J"], sample_rate
def off():
    {off}
    note("off")
note("import")
"""
RAMP = np.r_[0, np.linspace(-1.8, 1.9, 998), 0].astype(np.float32)


@pytest.fixture
def rig(tmp_path):
    def write(shoot="pass", off="pass", timeout=10):
        (tmp_path / "bench.py").write_text(SCRIPT.format(shoot=shoot, off=off))
        (tmp_path / "rig.toml").write_text(RIG.format(timeout=timeout))
        return tmp_path / "rig.toml"

    return write


def log(path):
    file = path.with_name("log")
    return file.read_text().split() if file.exists() else []


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def play(path, control=None, volts=RAMP, repeats=1):
    with connect(path, Nominal(), control or Control()) as bench:
        return bench.retry(lambda: bench.shoot({"J": Waveform(volts, repeats)}))


def test_the_script_gets_the_whole_range_and_its_record_keeps_its_rate(rig, capfd):
    trace = play(
        path := rig("return np.repeat(volts['J'], 3).tolist(), 3 * sample_rate"), repeats=2
    )
    assert trace.volts()[::3] == pytest.approx(np.tile(RAMP, 2), abs=1e-4)
    assert trace.volts().min() >= np.float32(-1.8) and trace.volts().max() <= np.float32(1.9)
    assert (trace.start, trace.step) == (0, pytest.approx(1 / 120e6))
    assert log(path) == ["import", "shoot", "off"]
    printed = capfd.readouterr()
    assert "chatter" in printed.err and not printed.out


@pytest.mark.parametrize("changes", [{"volts": 1.1 * RAMP}, {"repeats": 5}])
def test_a_shot_beyond_the_limits_or_the_memory_never_reaches_the_script(rig, changes):
    with pytest.raises(LimitError):
        play(path := rig(), **changes)
    assert "shoot" not in log(path) and log(path)[-1] == "off"


@pytest.mark.parametrize(
    ("shoot", "words", "tries"),
    [
        ("1 / 0", r'(?s)bench.py", line 14, in shoot.*ZeroDivisionError', 2),
        ("sys.exit(3)", "SystemExit: 3", 2),
        ("os._exit(7)", "crashed in shoot, with exit code 7", 2),
        ("volts['J'][5] = np.nan", "outputs off.*NaN.* 1 of 1,000 samples.*index 5", 2),
        ("return volts['J'][:500], sample_rate", "record is short", 2),
        ("return volts['J']", "must return two things", 1),
        ("return volts['J'] * 1j, sample_rate", "real numbers", 1),
        ("return np.ones((1000, 2)), sample_rate", r"shape \(1000, 2\)", 1),
        ("return volts['J'], 1 / sample_rate", "a rate of 2.5e-08", 1),
    ],
)
def test_a_broken_script_is_named_and_turned_off(rig, shoot, words, tries):
    with pytest.raises(RigError, match=words) as raised:
        play(path := rig(shoot))
    assert log(path).count("shoot") == tries and log(path)[-1] == "off"
    assert "runner.py" not in str(raised.value)


def test_a_passing_fault_is_repeated_after_a_fresh_import(rig):
    events = []
    play(path := rig("assert shots() > 1, 'VISA timed out'"), Control([events.append]))
    assert log(path) == ["import", "shoot", "off", "import", "shoot", "off"]
    assert any(isinstance(e, Notice) and "timed out\nReconnecting" in e.text for e in events)


def test_a_hang_shows_where_it_was_and_is_tried_only_twice(rig):
    path = rig("time.sleep(600)", timeout=0.5)
    path.write_text(path.read_text().replace("retries = 1", "retries = 6"))
    with pytest.raises(RigError, match=r"(?s)script.timeout.*time.sleep\(600\)"):
        play(path)
    assert log(path).count("shoot") == 2 and log(path)[-1] == "off"


DEAF = "signal.signal(signal.SIGINT, signal.SIG_IGN); note('deaf'); "


@pytest.mark.parametrize("hang", ["time.sleep(600)", "sum(range(10**14))"])
def test_a_stop_turns_off_a_script_that_cannot_be_interrupted(rig, hang, monkeypatch):
    monkeypatch.setattr("labfit.rig.script.process.LAST_WORDS", 0.3)
    path, control = rig(DEAF + hang, timeout=600), Control()
    stopper = threading.Thread(target=lambda: (until(lambda: "deaf" in log(path)), control.stop()))
    stopper.start()
    with pytest.raises(Stopped):
        play(path, control)
    stopper.join()
    assert log(path).count("shoot") == 1 and log(path)[-1] == "off"


@pytest.mark.parametrize("shoot", ["note('deaf'); time.sleep(600)", DEAF + "time.sleep(600)"])
def test_off_is_called_even_if_labfit_is_killed(rig, shoot):
    path = rig(shoot, timeout=600)
    program = (
        "import sys, pathlib; from labfit.rig.script.process import Process;"
        "script = Process(pathlib.Path(sys.argv[1]));"
        "script.call('load', 600); script.call('shoot', 600, {}, 1e6)"
    )
    with subprocess.Popen([sys.executable, "-c", program, path.with_name("bench.py")]) as labfit:
        try:
            until(lambda: "deaf" in log(path))
        finally:
            labfit.kill()
    until(lambda: log(path)[-1] == "off")


@pytest.mark.parametrize("shoot", ["pass", "1 / 0"])
def test_an_off_that_fails_is_reported(rig, shoot):
    with pytest.raises(RigError, match=r"(?s)MAY STILL BE ON.*OSError: no reply") as raised:
        play(rig(shoot, off="raise OSError('no reply')"))
    assert "turned the outputs off" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [("def shoot(:", "SyntaxError"), ("def off(): pass", "must define"), (None, "is no script")],
)
def test_a_script_that_cannot_be_imported_is_named(rig, text, words):
    script = (path := rig()).with_name("bench.py")
    script.write_text(text) if text else script.unlink()
    with pytest.raises(RigError, match=words):
        play(path)


def test_only_driving_the_rig_file_runs_the_script(rig):
    settings = RigSettings.read(path := rig())
    stored = RigSettings.from_toml(
        settings.changed({"script.file": str(path.with_name("bench.py"))}).to_toml()
    )
    with pytest.raises(LabFitError, match="rig file"):
        play(stored)
    assert not log(path) and stored.channels == settings.channels


def test_rig_off_calls_off_whatever_else_is_wrong_in_the_file(rig):
    (path := rig()).write_text(path.read_text().replace("v_pi", "vpi ="))
    assert switch_off(path) == ["generator script"]
    assert log(path) == ["import", "off"]


def test_two_runs_cannot_share_a_script(rig):
    with connect(path := rig(), Nominal(), Control()):
        with pytest.raises(RigError, match="in use"):
            play(path)
        assert log(path) == ["import"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"scope.address": "somewhere"}, "takes the place"),
        ({"channels.J.output": 1}, "no generator, output or gain"),
        ({"channels.J.gain": 10}, "apply any gain in the script"),
    ],
)
def test_wiring_that_a_script_would_ignore_is_refused(rig, changes, words):
    with pytest.raises(LabFitError, match=words):
        RigSettings.read(rig()).changed(changes)


@pytest.mark.parametrize("script", [[], ["--script"]])
@pytest.mark.parametrize(
    ("feedback", "channels"), [("modulated", "J b M1 M2 M3"), ("fixed", "J"), ("host", "J")]
)
def test_rig_new_writes_each_kind_of_rig(tmp_path, feedback, channels, script):
    with pytest.raises(SystemExit, match="0"):
        main(["rig", "new", str(path := tmp_path / "my.toml"), "--feedback", feedback, *script])
    with pytest.raises(LabFitError, match="no limits"):
        RigSettings.read(path)
    path.write_text(
        re.sub(
            r'# (m\w\w = "-?)\? V"( +#|\n)(?!# start)',
            r'\g<1>5 V"\2',
            path.read_text("utf-8").split("# Leave these")[0],
        ),
        "utf-8",
    )
    settings = RigSettings.read(path)
    assert (settings.loop.feedback, list(settings.channels)) == (feedback, channels.split())
    assert bool(settings.script) == bool(script) == path.with_suffix(".py").exists()


def test_rig_new_replaces_no_script(tmp_path):
    (tmp_path / "my.py").write_text("mine")
    with pytest.raises(SystemExit, match="1"):
        main(["rig", "new", str(tmp_path / "my.toml"), "--script"])
    assert [file.read_text() for file in tmp_path.glob("my.*")] == ["mine"]


BENCH = """from scipy.signal import lfilter
    rng, fine, J = np.random.default_rng(shots()), 8 * sample_rate, volts["J"]
    J = {play}
    x = lfilter([1 / 64], [1, -63 / 64], np.sin(np.pi * J.repeat(8) / 2.1 + 0.4))
    x = np.interp(np.arange(0, len(x), fine / {rate}), np.arange(len(x)), x)
    x += rng.normal(0, 0.005, len(x))
    return {record}, {rate}
"""
ANYWHERE = "np.pad(J, rng.integers(200, 40_000, 2))"


@pytest.mark.parametrize(
    ("play", "record", "rate"),
    [
        (ANYWHERE, "(3 - 0.02 * x).tolist()", 12.5e6),
        ("np.roll(np.tile(J, 2), rng.integers(len(J)))", "(2e4 * x).astype('i2')", 250e6),
    ],
)
def test_a_shot_is_found_in_any_record_and_split_to_fit_the_memory(rig, play, record, rate):
    path = rig(BENCH.format(play=play, record=record, rate=rate))
    path.write_text(path.read_text().replace("4096", "4500"))  # less than a usual calibration
    with connect(path, Nominal(), Control()) as bench:
        tracked = TrackedRig(bench, calibrate(bench))
        J = np.random.default_rng(0).uniform(-2, 2, (50, 1, 20))
        signals = Signals(Clock(25e-9, 400, 1), (), J, np.zeros((0, 1)), np.zeros((0, 0, 1)))
        x = tracked.measure(signals)
    assert tracked.calibration.transfer.v_pi == pytest.approx(2.1, rel=0.01)
    assert np.std(x - respond(tracked.model, signals)) < 0.02
    assert tracked.shots["training"] > 2 and log(path)[-1] == "off"


def test_the_manuals_pyvisa_example_drives_the_emulators(rig):
    page = (Path(__file__).parents[2] / "docs" / "scripts.md").read_text(encoding="utf-8")
    example = re.search(r"```py\n(.*?)```", page, re.S)[1]
    with Server("sim:host:1", Nominal(), "trueform", "infiniivision") as server:
        addresses = iter([server.rig.generators["awg1"].address, server.rig.scope.address])
        example = re.sub(r"TCPIP::[^\"]+", lambda _: next(addresses), example)
        assert "192.0.2" not in example
        (path := rig()).with_name("bench.py").write_text(example)
        trace = play(path, repeats=4)
        assert server.played["J"].volts == pytest.approx(np.tile(RAMP, 4), abs=2e-3)
        assert np.ptp(trace.volts()) > 1.5 and trace.step < 25e-9
        assert "J" not in server.outputs_on()


@pytest.mark.parametrize("simulated", [False, True])
def test_only_its_rig_file_makes_a_script_simulated(rig, simulated):
    path = rig()
    path.write_text("simulated = true" * simulated + path.read_text())
    with connect(path, Nominal(), Control()) as bench:
        assert bench.simulated == simulated
        assert RigSettings.from_toml(bench.settings.to_toml()).simulated == simulated
