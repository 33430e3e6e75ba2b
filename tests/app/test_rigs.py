"""Each kind of loop is drawn as it is, and each result says where it came from."""

import time
from dataclasses import replace

import pytest

from labfit.app.state.preferences import Preferences
from labfit.app.state.results import remarks
from labfit.app.state.wait import Wait
from labfit.events import Progress
from labfit.training.events import DIGITAL


def test_the_diagram_has_the_parts_of_each_kind_of_loop(operator, rig_file):
    panel = operator.window.rig
    for rig, part, absent in (
        ("sim:fixed", "Fixed gain", "Weights"),
        ("sim:host", "Computer", "Fibre delays"),
    ):
        operator.session.choose_rig(rig)
        values = panel.diagram.values()
        assert part in values and absent not in values and values["Generator"][0] == "J"
    operator.window.open(rig_file)
    assert panel.diagram.values()["Generator"][0] == "J, b, M1 to M3"
    operator.type(panel, {"loop.feedback": "Host"})  # before it is saved
    assert panel.diagram.kind() == "host" and panel.diagram.values()["Generator"][0] == "J, b"


def test_a_calibration_outlasts_a_visit_to_another_rig(operator):
    diagram, calibrate = operator.window.rig.diagram, operator.window.calibrate
    operator.do(calibrate, "Calibrate")
    found = diagram.values()["Fibre delays"]
    operator.session.choose_rig("sim:ideal")
    assert "nominal" in diagram.values()[""][0] and not calibrate.history
    operator.session.choose_rig("sim:bench")
    assert diagram.values()["Fibre delays"] == found and len(calibrate.history) == 1
    assert diagram.values()[""] == ["Values are calibrated."]


def test_blocks_are_drawn_and_their_twin_trains_and_predicts_with_no_instrument(operator):
    window, session = operator.window, operator.session
    session.choose_rig("sim:harsh:1")
    operator.do(window.calibrate, "Calibrate")
    made, blocks = window.calibrate.shown, window.calibrate.blocks
    assert "high-pass" in blocks.texts["detector"].text() and blocks.gain.log_x
    (line,) = [line for line in blocks.gain.lines if line.label in ("Detector", "")]
    assert line.y[0] < -10 and line.y[-1] < -10 and abs(line.y.max()) < 1
    assert made.verdict() in window.calibrate.status.text()

    operator.click(window.calibrate, "Use twin")
    assert window.panel is window.train and window.bar.rig.text() == "twin of sim:harsh:1"
    operator.shrink()
    operator.do(window.train, "Start")
    operator.click(window.queue, "Add")
    window.predict.reveal()
    operator.settle()
    operator.do(window.predict, "Evaluate")
    assert not operator.error and window.predict.answers
    session.switch_rig("model")
    assert window.bar.rig.text() != "twin of sim:harsh:1" and not session.twin
    operator.do(window.queue, "Run queue")
    window.book.reveal()
    operator.settle()
    runs = [entry.run for entry in window.book.entries if entry.run]
    assert len(runs) == 2 and not any(run.shot_counts().total() for run in runs)
    assert all("--calibration" in run.header.command for run in runs)


def test_a_host_loops_results_say_that_the_recurrence_was_digital(operator):
    window = operator.window
    operator.session.choose_rig("sim:host")
    operator.shrink(shots=0)
    operator.click(window.queue, "Add")
    operator.do(window.queue, "Run queue")
    assert "digital recurrence" in window.queue.items[0].outcome
    assert DIGITAL in window.train.status.text()
    window.predict.reveal()
    operator.settle()
    operator.do(window.predict, "Evaluate")
    assert DIGITAL in window.predict.status.text()
    operator.session.choose_rig("sim:bench")
    window.book.reveal()
    operator.settle()
    window.book.table.rows[0].setSelected(True)
    operator.settle()
    assert DIGITAL in window.book.verdict.text() and "digital" in window.bar.rig.text()
    short = replace(window.book.entries[0].result, short_of_twin=True, twin_score=0.99)
    assert "far short of its twin" in remarks(short)


def test_a_dry_run_beside_a_real_rig_is_badged_simulated_and_counts_every_shot(
    operator, server, rig_file
):
    window = operator.window
    rig_file.write_text(server.rig.changed({"simulated": False}).to_toml(), encoding="utf-8")
    window.open(rig_file)
    operator.shrink(shots=1)
    operator.do(window.design, "Dry run")
    assert window.bar.kind.text() == "SIMULATED" and "(REAL)" in window.bar.chosen.text()
    result = window.train.begun.run.result
    shots = sum(result[f"{kind}_shots"] for kind in ("calibration", "training", "evaluation"))
    assert window.train.figures["shots"].value.text() == str(shots)
    window.rig.reveal()
    assert window.bar.kind.text() == "REAL"


def test_the_time_left_follows_the_count_or_else_the_last_time(qapp, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    for texts in ("Ramping…", "4 s so far"), ("Ramping…", "6 s left"):
        wait = Wait("Ramping", "mine.toml", Preferences())
        now[0] += 4
        assert wait.texts() == texts
        now[0] += 6
        wait.take(Progress("Testing", 0, 100))
        now[0] += 10
        wait.take(Progress("Testing", 20, 100))
        assert wait.texts() == ("Testing: 20 of 100", "40 s left")
    assert wait.share() == pytest.approx(0.2)
