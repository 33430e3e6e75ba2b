"""A whole day at the window, with the real drivers talking to the emulated instruments."""

import numpy as np
from PyQt6.QtCore import Qt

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
        typed |= {f"channels.{name}.{k}": channel[k] for k in ("min", "max", "volts_per_weight")}
    for table in "bias", "laser":
        panel.form.widget(table).box.setChecked(True)
        typed |= {f"{table}.{key}": value for key, value in rig[table].items()}
        typed[f"{table}.ramp"] = "0 s"
    operator.type(panel, typed)
    operator.click(panel, "Save rig")
    operator.pick(path)
    assert RigSettings.read(path).channels == server.rig.channels and not operator.error


def write_table(path):
    points = np.random.default_rng(0).normal(size=(300, 2))
    rows = [f"{x:.3f};{y:.3f};{'<b>up' if x + y > 0 else 'down'}" for x, y in points]
    path.write_text("\n".join(["x;y;side", *rows]).replace(".", ","), encoding="utf-8")


def test_a_whole_day(operator, server, tmp_path):
    window, session = operator.window, operator.session
    train, design, runs = window.train, window.design, window.runs

    build_rig(operator, server, tmp_path / "bench.toml")
    assert (window.bar.kind.text(), window.bar.rig.text()) == ("REAL", "Table 2")
    operator.click(window.rig, "Check")
    operator.answer("Drive the real rig")
    operator.settle()
    assert [finding.text for finding in window.rig.findings if not finding.ok] == []
    subjects = [finding.subject for finding in window.rig.findings]
    assert [subjects.count(name) for name in ("scope", "channel M3", "shot")] == [1, 1, 1]

    operator.do(window.calibrate, "Calibrate")
    measured = window.calibrate.shown.transfer.arms[0].delay
    assert abs(measured - server.bench.truth.delays[0]) < 5e-9
    assert window.calibrate.fit.lines and window.calibrate.residual.lines
    assert server.outputs_on() == []

    write_table(tmp_path / "points.csv")
    operator.click(design, "Load data")
    operator.pick(tmp_path / "points.csv")
    operator.answer("A table")
    operator.shrink(shots=40, batch=16)
    operator.settle()
    assert design.preview.dataset.schema.output_names == ("<b>up", "down")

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
    operator.wait(lambda: train.shots > seen + 3)
    assert "Reconnecting" in operator.log

    window.activateWindow()
    operator.wait(window.isActiveWindow)
    operator.qtbot.keyClick(window, Qt.Key.Key_F12)
    operator.settle()
    first = train.begun.run.path
    assert server.outputs_on() == [] and "off" in window.bar.outputs.text()
    assert Run(first).status == "stopped"

    window.show_panel(runs)
    operator.settle()
    runs.table.topLevelItem(0).setSelected(True)
    operator.do(runs, "Resume")
    assert Run(first).result["test_accuracy"] > 0.85
    assert train.figures["test"].value.text() == f"{Run(first).result['test_accuracy']:.2%}"
    assert train.outcome.values.sum() == len(design.preview.dataset.test)
    assert train.curves.loss.lines[0].x[0] < 1  # the curve from before the stop is there too

    operator.shrink(shots=2, batch=16)
    operator.do(train, "Start")
    window.show_panel(runs)
    operator.settle()
    runs.table.selectAll()
    operator.settle()
    assert [len(plot.lines) for plot in (runs.loss, runs.score)] == [2, 2]
    (differs,) = (runs.settings.topLevelItem(k) for k in range(runs.settings.topLevelItemCount()))
    assert [differs.text(k) for k in range(3)] == ["in_loop.shots", "2", "40"]

    runs.table.topLevelItem(0).setSelected(False)
    runs.tabs.setCurrentWidget(runs.scrubber)
    operator.settle()
    runs.scrubber.slider.setValue(5)
    operator.settle()
    twin, seen = runs.scrubber.signals.plots[2].lines
    assert runs.scrubber.number == 5 and np.std(seen.y - twin.y) < 0.2 * np.std(seen.y)
    operator.click(runs, "Export shot")
    operator.pick(tmp_path / "shot.npz")
    operator.settle()
    shot = Run(first).shot(5)
    assert np.isin(shot.signals.J, np.load(tmp_path / "shot.npz")["J"]).all()

    runs.tabs.setCurrentIndex(3)
    operator.qtbot.keyClicks(runs.note, "Realigned <i>arm</i> 2")
    operator.do(runs, "Add note")
    assert [note.text for note in Run(first).notes()] == ["Realigned <i>arm</i> 2"]
    operator.qtbot.keyClicks(runs.filter, "realigned")
    assert [runs.table.topLevelItem(k).isHidden() for k in range(2)] == [True, False]
    operator.click(runs, "Report")
    operator.pick(tmp_path / "day.pdf")
    operator.settle()
    assert (tmp_path / "day.pdf").read_bytes().startswith(b"%PDF")
    assert not operator.error and server.outputs_on() == [] and not session.worker.held
