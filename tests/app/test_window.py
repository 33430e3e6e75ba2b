import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PyQt6.QtCore import QMimeData, QPointF, Qt, QUrl
from PyQt6.QtGui import QDropEvent, QImage, QTextDocumentFragment
from PyQt6.QtWidgets import QLabel, QMenu, QSplitter, QToolButton

from labfit.app import theme
from labfit.app.forms.choosers import Chooser
from labfit.app.plots.curves import Series, envelope
from labfit.app.plots.plot import Plot
from labfit.app.saving import FigureDialog
from labfit.app.state.worker import Inbox
from labfit.charts import Line
from labfit.events import Notice, Progress
from labfit.training.recipe import Recipe

MARKUP = '<img src="x"><b>&amp;'


def drop(operator, path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path))])
    how = Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    operator.window.dropEvent(QDropEvent(QPointF(), *how))


def shown(markup):
    return QTextDocumentFragment.fromHtml(markup).toPlainText()


def test_the_first_start_is_one_click_from_training_and_fits_a_small_screen(operator):
    window = operator.window
    assert window.panel is window.train and window.train.commands.actions["Start"].isEnabled()
    assert (window.bar.kind.text(), window.bar.rig.text()) == ("SIMULATED", "sim:bench")
    assert [box.currentText() for box in window.train.findChildren(Chooser)] == [
        "digits",
        "sim:bench",
    ]
    assert window.minimumSizeHint().width() <= 1366 and window.minimumSizeHint().height() <= 690

    in_menus = {action for menu in window.menus.findChildren(QMenu) for action in menu.actions()}
    on_buttons = {
        button.defaultAction() for button in window.centralWidget().findChildren(QToolButton)
    }
    assert len(on_buttons) > 35 and on_buttons - {None} <= in_menus
    assert all(len(shown(action.toolTip())) > len(action.text()) for action in on_buttons - {None})


def test_layout_theme_and_recent_files_are_remembered(operator, tmp_path):
    (path := tmp_path / "mine.toml").write_text(Recipe.find("narma10").to_toml(), encoding="utf-8")
    drop(operator, path)
    assert operator.window.panel.title == "Design" and operator.session.recipe.network.recurrent
    operator.window.findChild(QSplitter, "design").setSizes([700, 500])
    operator.window.commands.actions["Dark theme"].trigger()
    operator.restart()
    window = operator.window
    left, right = window.findChild(QSplitter, "design").sizes()
    assert window.panel.title == "Design" and theme.current is theme.DARK and left > right
    assert operator.session.preferences.recent() == [str(path)]


def test_an_oscilloscope_file_is_shown_with_cursors_zoom_and_export(operator, tmp_path):
    rows = (f"{k},{np.sin(k / 50):.4f}," for k in range(5000))
    text = "\n".join(["X,CH1,Start,Increment,", "Sequence,Volt,-2e-06,1e-09", *rows])
    (path := tmp_path / "scope.csv").write_text(text)
    drop(operator, path)
    operator.answer("oscilloscope")
    operator.settle()
    plot = operator.window.bench.scope.trace
    assert plot.lines[0].x[[0, -1]] == pytest.approx([-2e-6, 2.999e-6])

    centre = plot.canvas.viewport().rect().center()
    operator.qtbot.mouseMove(plot.canvas.viewport(), centre)
    operator.qtbot.mouseClick(plot.canvas.viewport(), Qt.MouseButton.LeftButton, pos=centre)
    assert plot.readout(plot.mark_line.value() + 1e-6, 0.5) == "Δ 1 µs, 500 mV"
    plot.view.scaleBy(x=0.1)
    plot.view.sigRangeChangedManually.emit([True, False])
    assert np.ptp(operator.window.bench.scope.drive.zoom) == pytest.approx(0.5e-6, rel=0.01)

    for outcome in "", "never overwrites":
        Plot.touched = plot
        operator.window.commands.actions["Export figure"].trigger()
        operator.dialog(FigureDialog).save()
        operator.pick(tmp_path / "plot.png")
        operator.settle()
        assert outcome in operator.error and bool(outcome) == bool(operator.error)
    assert QImage(str(tmp_path / "plot.png")).width() >= plot.width()


def test_a_file_that_cannot_be_opened_gets_a_sentence(operator, tmp_path):
    for name, words in {"a.h5": "LabFit run", "b.toml": "not valid TOML"}.items():
        (tmp_path / name).write_text("neither [")
        drop(operator, tmp_path / name)
        assert words in operator.error


def test_users_text_stays_text(operator, server, rig_file):
    window, plot = operator.window, operator.window.bench.scope.trace
    rig_file.write_text(server.rig.changed({"name": MARKUP}).to_toml(), encoding="utf-8")
    window.open(rig_file)
    operator.type(window.rig, {"v_pi": MARKUP})
    operator.session.complained.emit(MARKUP)
    operator.session.log(MARKUP)
    plot.set_lines([Line(MARKUP, np.arange(2.0), np.ones(2))])
    plot.set_axes((MARKUP, ""), (MARKUP, ""))
    (item,) = window.book.table.fill([[MARKUP]])
    holders = [each for each in window.findChildren(QLabel) if MARKUP in each.text()]
    assert len(holders) >= 3 and {each.textFormat() for each in holders} == {
        Qt.TextFormat.PlainText
    }
    assert MARKUP in plot.item.getAxis("left").label.toPlainText() and MARKUP in operator.log
    assert MARKUP in shown(plot.legend.text()) and shown(item.toolTip(0)) == MARKUP


def test_only_an_axis_whose_label_shows_the_prefix_is_scaled(operator):
    plot = operator.window.train.drift
    plot.set_lines([Line("", np.array([0, 2e-6]), np.array([0.002, 0.004]))])
    operator.qtbot.wait(50)
    operator.window.set_theme("Dark")
    bottom, left = (plot.item.getAxis(side) for side in ("bottom", "left"))
    assert (bottom.label.toPlainText().strip(), bottom.autoSIPrefixScale) == ("Time (µs)", 1e6)
    assert (left.label.toPlainText().strip(), left.autoSIPrefixScale) == ("Phase (rad)", 1)


def test_a_loss_that_falls_by_decades_gets_a_log_axis_and_true_readings(operator):
    plot = operator.window.train.curves.loss
    plot.set_lines([Line("", np.arange(3.0), np.array([1, 0.1, 0.001]))])
    operator.wait(lambda: plot.view.viewRange()[1][0] < -2.9)
    assert plot.readout(1, -1) == "1, 0.1"


@given(st.integers(0, 999_999))
def test_a_thinned_trace_keeps_a_single_spike(place):
    x, y = np.arange(1e6), np.zeros(1_000_000, np.float32)
    y[place] = 1
    thin_x, thin_y = envelope(x, y, (0, 1e6), 500)
    assert len(thin_x) == 1000 and 0 <= place - thin_x[thin_y.argmax()] < 2000 and thin_y.max() == 1
    assert place in envelope(x, y, (place - 100, place + 100), 500)[0]


def test_a_night_of_points_and_events_stays_small():
    series, inbox = Series(100), Inbox()
    inbox.put(Notice("first"))
    for k in range(10_001):
        series.add(k, 2 * k)
        inbox.put(Progress("Training", k, 10_000))
    x, y = series.arrays()
    assert 50 <= len(x) <= 100 and x[0] < 100 and x[-1] > 9_900 and y == pytest.approx(2 * x)
    assert inbox.take() == [Notice("first"), Progress("Training", 10_000, 10_000)]


def test_an_error_moves_no_control_under_the_pointer(operator, qtbot):
    window = operator.window
    window.show_panel(window.bench)
    box = window.bench.laser.box
    operator.settle()
    before = box.mapTo(window, box.rect().center())
    box.selectAll()
    qtbot.keyClicks(box, "150\r")
    qtbot.wait(20)
    assert "refused" in operator.error and box.mapTo(window, box.rect().center()) == before


@pytest.mark.parametrize(("x", "whole"), [([1, 2, 3], True), ([2000], True), ([0, 0.5, 1], False)])
def test_an_axis_of_counts_has_no_fractions_and_accuracy_ends_at_one(qtbot, x, whole):
    qtbot.addWidget(plot := Plot("", ("Step", ""), ("Accuracy", "")))
    plot.set_lines([Line("", np.array(x, float), np.ones(len(x)), style="marked")])
    plot.view.updateAutoRange()
    span, (_, top) = plot.view.viewRange()
    levels = plot.item.getAxis("bottom").tickValues(*span, 600)
    ticks = np.concatenate([values for _, values in levels])
    assert len(ticks) and (ticks % 1 == 0).all() == whole and 1 <= top < 1.1
