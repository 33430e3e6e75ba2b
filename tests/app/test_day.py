"""A whole day at the window, with the real drivers talking to the emulated instruments."""

import csv

import numpy as np
from PyQt6.QtCore import Qt

from labfit.app.plots.plot import Plot
from labfit.app.saving import FigureDialog
from labfit.recording.run import Run
from labfit.rig.settings import RigSettings


def build_rig(operator, server, path):
    panel, rig = operator.window.rig, server.rig.as_written()
    operator.click(panel, "New rig")
    operator.click(panel, "Save rig")
    assert "tabs marked ▲" in operator.error

    typed = {"name": "Table 2", "v_pi": rig["v_pi"], "scope.address": rig["scope"]["address"]}
    typed |= {f"generators.{k}.address": unit["address"] for k, unit in rig["generators"].items()}
    for name, channel in rig["channels"].items():
        keys = ["min", "max"] + ["volts_per_weight"] * name.startswith("M")
        typed |= {f"channels.{name}.{key}": channel[key] for key in keys}
    for table in "bias", "laser":
        panel.form.widget(table).setChecked(True)
        typed |= {f"{table}.{k}": v for k, v in rig[table].items() if type(v) is str}
        typed[f"{table}.ramp"] = "0 s"
    operator.type(panel, typed)
    operator.click(panel, "Save rig")
    operator.pick(path)
    assert RigSettings.read(path).channels["M3"] == server.rig.channels["M3"] and not operator.error


def write_table(path):
    points = np.random.default_rng(0).normal(size=(300, 2))
    rows = [f"{x:.3f};{y:.3f};{'<b>up' if x + y > 0 else 'down'}" for x, y in points]
    path.write_text("\n".join(["x;y;side", *rows]).replace(".", ","), encoding="utf-8")


def test_a_whole_day(operator, server, lightings, tmp_path):
    window, session = operator.window, operator.session
    train, design, book = window.train, window.design, window.book

    build_rig(operator, server, tmp_path / "bench.toml")
    assert (window.bar.kind.text(), window.bar.rig.text()) == ("REAL", "Table 2")
    operator.click(window, "Connect")
    operator.answer("Drive the real rig")
    operator.settle()
    operator.do(window.rig, "Check")
    assert [finding.text for finding in window.rig.findings if not finding.ok] == []
    subjects = [finding.subject for finding in window.rig.findings]
    assert [subjects.count(name) for name in ("scope", "channel M3", "shot")] == [1, 1, 1]

    operator.do(window.bench, "Play once")
    window.bench.bias.box.setValue(6)
    operator.settle()
    operator.do(window.bench, "Keep in rig")
    assert RigSettings.read(tmp_path / "bench.toml").bias.start == server.bench.bias_volts == 6

    window.measure.choose("curve")
    operator.do(window.measure, "Measure")
    v_pi = window.measure.shown["v_pi"]

    operator.do(window.calibrate, "Calibrate")
    assert abs(window.calibrate.shown.transfer.v_pi / v_pi - 1) < 0.01
    measured = window.calibrate.shown.twin.delays[0]
    assert abs(measured - server.bench.truth.delays[0]) < 5e-9
    assert window.calibrate.blocks.gain.lines
    window.calibrate.tabs.setCurrentIndex(1)
    operator.settle()
    assert window.calibrate.fit.lines and window.calibrate.residual.lines

    write_table(tmp_path / "points.csv")
    operator.click(design, "Load data")
    operator.pick(tmp_path / "points.csv")
    operator.answer("A table")
    for shots in 4, 2:
        operator.shrink(shots=shots, batch=64)
        operator.settle()
        assert design.preview.dataset.schema.output_names == ("<b>up", "down")
        operator.do(train, "Start")
    run = train.begun.run
    assert run.result["test_accuracy"] > 0.85
    assert train.figures["test"].value.text() == f"{run.result['test_accuracy']:.2%}"
    assert train.outcome.values.sum() == len(design.preview.dataset.test)

    predict = window.predict
    predict.reveal()
    operator.settle()
    operator.do(predict, "Evaluate")
    agree = [row.text(1) == row.text(2) for row in predict.table.rows]
    assert (
        predict.history.rows[0].text(3) == f"Accuracy {np.mean(agree):.2%}"
        and np.mean(agree) > 0.85
    )
    assert predict.plot.values.trace() == sum(agree)
    (tmp_path / "new.csv").write_text("x,y\n1,1\n-1,-1\n0.5,1.5\n")
    for command, name in ("Predict file", "new.csv"), ("Save table", "answers.csv"):
        operator.click(predict, command)
        operator.pick(tmp_path / name)
        operator.settle()
    with (tmp_path / "answers.csv").open() as file:
        assert [row["prediction"] for row in csv.DictReader(file)] == ["<b>up", "down", "<b>up"]

    book.reveal()
    operator.settle()
    assert [entry.kind for entry in book.entries] == ["Run", "Run", "Calibration", "Measurement"]
    book.table.rows[0].setSelected(True)
    for box, text in {
        "name": "Two shots",
        "tags": "paper",
        "note": "Realigned <i>arm</i> 2",
    }.items():
        operator.qtbot.keyClicks(getattr(book.card, box), f"{text}\r")
    operator.settle()
    assert [note.text for note in run.notes()] == ["Realigned <i>arm</i> 2"]
    book.table.rows[1].setSelected(True)
    operator.settle()
    assert [line.label for line in book.curves.plots["score", True].lines] == ["Two shots", "table"]
    (differs,) = book.settings.rows
    assert [differs.text(k) for k in range(3)] == ["in_loop.shots", "2", "4"]

    Plot.touched = book.curves.plots["score", True]
    window.commands.actions["Export figure"].trigger()
    (dialog := operator.dialog(FigureDialog)).format.setCurrentText("SVG")
    dialog.save()
    operator.pick(tmp_path / "figure.svg")
    operator.settle()
    figure = (tmp_path / "figure.svg").read_text(encoding="utf-8")
    assert "Two shots" in figure and "simulated" in figure.lower()

    operator.qtbot.keyClicks(book.search, "paper")
    book.tabs.setCurrentWidget(book.scrubber)
    operator.settle()
    book.scrubber.slider.setValue(2)
    operator.settle()
    twin, seen = book.scrubber.signals.plots[2].lines
    assert book.scrubber.number == 2 and np.std(seen.y - twin.y) < 0.2 * np.std(seen.y)
    for command, name in (
        ("Export shot", "shot.npz"),
        ("Export shot", "shot.csv"),
        ("Report", "day.pdf"),
    ):
        operator.click(book, command)
        operator.pick(tmp_path / name)
        operator.settle()
    assert np.isin(run.shot(2).signals.J, np.load(tmp_path / "shot.npz")["J"]).all()
    assert (
        (tmp_path / "shot.csv")
        .read_text()
        .startswith("t (s),J (rad),b (rad),M1,M2,M3,x,delays1 (s)")
    )
    assert (tmp_path / "day.pdf").read_bytes().startswith(b"%PDF")

    assert len(lightings) == 1 and "laser" in server.outputs_on()
    operator.do(window, "Disconnect")
    assert not operator.error and server.outputs_on() == [] and not session.worker.held

    operator.restart()
    operator.window.open(tmp_path / "bench.toml")
    operator.settle()
    assert operator.window.rig.diagram.values()[""] == ["Values are calibrated."]


def test_a_run_is_paused_rides_out_a_power_cut_stops_and_resumes(operator, server, rig_file):
    window, train = operator.window, operator.window.train
    window.open(rig_file)
    operator.shrink(shots=16, batch=256)
    operator.train_until(2)
    operator.click(train, "Pause")
    operator.qtbot.wait(500)
    fired = server.bench.shots
    operator.qtbot.wait(500)
    assert server.bench.shots <= fired + 1  # one may have been under way
    assert window.bar.activity.text() == "Paused" and "ON" in window.bar.outputs.text()

    server.inject("power-cycle", "awg2")
    seen = train.shots
    operator.click(train, "Continue")
    operator.wait(lambda: train.shots > seen + 1)
    assert "Reconnecting" in operator.log

    window.activateWindow()
    operator.wait(window.isActiveWindow)
    operator.qtbot.keyClick(window, Qt.Key.Key_F12)
    operator.settle()
    run = Run(train.begun.run.path)
    assert server.outputs_on() == [] and "off" in window.bar.outputs.text()
    assert run.status == "stopped"

    window.book.reveal()
    operator.settle()
    window.book.search.setText("stopped")
    window.book.table.selectAll()
    operator.do(window.book, "Resume")
    assert run.status == "finished"
    assert train.curves.loss.lines[0].x[0] < 1  # the curve from before the stop is there too
