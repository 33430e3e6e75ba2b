"""The Measure panel, and exporting any plot."""

import numpy as np
import pandas as pd

from labfit.app.plots.plot import Plot
from labfit.app.saving import FigureDialog
from labfit.charts import Line
from labfit.measurements.record import Measurement


def export(operator, plot, path):
    Plot.touched = plot
    operator.window.commands.actions["Export figure"].trigger()
    dialog = operator.dialog(FigureDialog)
    dialog.format.setCurrentText(path.suffix[1:].upper())
    dialog.save()
    operator.pick(path)
    operator.settle()


def test_a_measurement_is_drawn_over_its_twin_recorded_listed_and_exported(operator, tmp_path):
    window, panel = operator.window, operator.window.measure
    operator.session.choose_rig("sim:host:3")
    operator.do(window.calibrate, "Calibrate")
    panel.choose("response")
    operator.type(panel, {"shots": 0})
    operator.do(panel, "Measure")
    assert "shots" in operator.error and not panel.shown
    operator.type(panel, {"shots": 2})
    operator.do(panel, "Measure")
    plot, made = panel.plots[0], panel.shown
    assert [line.label for line in plot.lines] == ["Twin", "Measured"] and plot.log_x

    plot.zoom_to((5, 6))
    export(operator, plot, tmp_path / "a.csv")
    table, inside = pd.read_csv(tmp_path / "a.csv"), abs(np.log10(made["frequency"]) - 5.5) <= 0.5
    decibels = 20 * np.log10(made["magnitude"][inside])
    np.testing.assert_allclose(table["Magnitude: Measured (dB)"], decibels)
    export(operator, plot, tmp_path / "a.svg")
    assert ">Simulated" in (tmp_path / "a.svg").read_text(encoding="utf-8")

    operator.restart()
    window = operator.window
    operator.do(window.book, "Refresh")
    window.book.table.rows[0].setSelected(True)
    assert "Bandwidth" in window.book.chosen()[0].outcome
    operator.do(window.book, "Open")
    assert window.panel is window.measure and window.measure.origin().rig == "sim:host:3"
    assert window.measure.shown.twin["gain"] == made.twin["gain"]


def test_a_drift_is_drawn_live_and_ends_with_the_laser_warm(operator):
    session, panel = operator.session, operator.window.measure
    session.choose_rig("sim:host:3")
    operator.do(operator.window, "Connect")
    panel.choose("drift")
    operator.type(panel, {"interval": "50 ms"})
    operator.click(panel, "Measure")
    operator.wait(lambda: operator.error or panel.plots[3].lines)
    assert session.busy and not panel.shown.finished
    operator.do(panel, "End")
    (path,) = session.preferences.runs_folder.glob("drift*.h5")
    assert Measurement.load(path).finished and session.outputs_of(session.rig) == "on"


def test_every_plot_of_a_run_exports_what_it_shows(operator):
    window = operator.window
    operator.session.choose_rig("model")
    operator.shrink()
    operator.do(window.train, "Start")
    shown = [plot for plot in window.train.findChildren(Plot) if plot.isVisible()]
    drawn = [plot for plot in shown if plot.canvas.isVisible()]
    charts = {plot.title.text(): plot.charts() for plot in drawn}
    assert len(charts) > 4
    assert all((c.lines or c.image) and c.x[0] for each in charts.values() for c in each)
    assert charts["Loss"][0].lines[0].x[-1] == 60  # on screen, a stage is one unit long

    loss = next(plot for plot in drawn if plot.title.text() == "Loss")
    loss.stages, loss.true_x = ("Twin", "Loop"), lambda x: np.interp(x, [0, 1, 2], [0, 60, 64])
    loss.set_lines([Line("", np.array([0.5, 1, 1.5, 2]), np.arange(4.0))])
    assert [(c.x[0], *c.lines[0].x) for c in loss.charts()] == [("Twin", 30, 60), ("Loop", 62, 64)]
