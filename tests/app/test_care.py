"""An operator's work is not lost, and the window says what is really so."""

import re

import numpy as np

from labfit.app.forms.choosers import Chooser
from labfit.app.state.messages import sentence
from labfit.app.state.results import edits
from labfit.charts import Line
from labfit.errors import LabFitError, Remedy
from labfit.recording.run import Run
from labfit.rig.settings import RigSettings
from labfit.training.recipe import Recipe


def pick_another(panel):
    chooser = panel.findChild(Chooser)
    chooser.setCurrentIndex(chooser.currentIndex() + 1)
    chooser.activated.emit(chooser.currentIndex())


def test_a_half_typed_rig_is_discarded_only_after_a_yes(operator, server, rig_file):
    window = operator.window
    operator.click(window.rig, "New rig")
    operator.type(window.rig, {"v_pi": "3 V"})
    operator.session.choose_recipe("antiderivative")
    for leave in (
        window.close,
        lambda: operator.click(window.rig, "New rig"),
        lambda: pick_another(window.rig),
        lambda: window.open(rig_file),
    ):
        leave()
        operator.answer("Cancel")
        assert window.isVisible() and window.rig.form.widget("v_pi").text() == "3 V"
    window.open(rig_file)
    operator.answer("Discard")
    assert operator.session.rig == str(rig_file)

    operator.click(window.rig, "New rig")
    operator.type(window.rig, {"channels.M1.max": "1 V"})
    operator.do(window.bench, "Play once")  # which would use the limits of the rig before
    assert "not saved" in operator.error and not any(server.received.values())
    window.close()
    operator.answer("Discard")
    assert not window.isVisible()


def test_an_edited_recipe_is_discarded_only_after_a_yes(operator, tmp_path):
    window, design, session = operator.window, operator.window.design, operator.session
    (other := tmp_path / "other.toml").write_text(Recipe.find("narma10").to_toml())
    session.choose_rig("model")
    operator.shrink()
    operator.do(window.train, "Start")
    window.open(other)  # nothing is asked, as the run holds the edits
    assert session.recipe.network.recurrent
    window.open(window.train.begun.run.path)
    operator.settle()
    ways = (
        window.close,
        lambda: pick_another(design),
        lambda: window.open(other),
        lambda: (operator.click(design, "Open recipe"), operator.pick(other)),
        lambda: design.use_data(other, "table"),
        lambda: operator.click(window.book, "Use recipe"),
    )
    for typed in "wrong", "7":
        operator.type(design, {"seed": typed})
        for leave in ways:
            leave()
            operator.answer("Cancel")
            assert window.isVisible() and design.form.widget("seed").text() == typed
    ways[-1]()
    operator.answer("Discard")
    assert (session.recipe_name, session.recipe.seed) == ("digits", 0)

    operator.type(design, {"seed": 8})
    run = window.train.begun.run.path
    for path in run, tmp_path / "mine.toml":
        operator.click(design, "Save recipe")
        operator.pick(path)
    assert "holds something else" in operator.log and Run(run).status == "finished"
    window.book.card.note.setText("Half a thought")
    window.close()
    assert "note" in operator.dialog().text() and "recipe" not in operator.dialog().text()


def test_the_form_and_the_rig_file_follow_each_other(operator, server, rig_file):
    window = operator.window
    window.open(rig_file)
    rig_file.write_text(server.rig.changed({"bias.start": "1.234 V"}).to_toml(), encoding="utf-8")
    operator.do(window.bench, "Play once")
    window.bench.laser.box.setValue(30)
    operator.settle()
    window.close()
    assert "the laser at 30 mA" in operator.dialog().text()
    operator.answer("Cancel")
    operator.do(window.bench, "Keep in rig")
    kept = window.rig.form.read()
    assert kept == RigSettings.read(rig_file) and "laser" in server.outputs_on()
    assert (kept.bias.start, kept.laser.current) == (1.234, 0.03)


def test_the_bench_comes_back_after_a_recipe_with_no_loop(operator):
    window, session = operator.window, operator.session
    session.choose_rig("sim:harsh:4")
    session.choose_recipe("antiderivative")
    assert session.rig == "model" and "no loop" in operator.log
    for plot in window.bench.scope.trace, window.calibrate.fit:
        assert "Choose a bench" in plot.hint.text()
    session.choose_recipe("digits")
    assert session.rig == "sim:harsh:4" and "Press Play" in window.bench.scope.trace.hint.text()
    session.choose_rig("model")
    for name in "antiderivative", "digits":
        session.choose_recipe(name)
    assert session.rig == "model"


def test_the_diagram_does_not_show_another_recipes_simulated_bench(operator):
    diagram = operator.window.rig.diagram
    nominal = diagram.values()
    operator.session.choose_recipe("narma10")
    operator.do(operator.window.calibrate, "Calibrate")
    assert diagram.values()[""] == ["Values are calibrated."]
    operator.session.choose_recipe("digits")
    assert diagram.values() == nominal


def test_an_edited_recipe_does_not_pass_for_the_built_in_one(operator):
    chooser = operator.window.train.findChildren(Chooser)[0]
    for seed, text in (5, "digits (edited)"), (0, "digits"):
        operator.type(operator.window.design, {"seed": seed})
        assert chooser.currentText() == text


def test_a_setting_that_was_cleared_counts_as_an_edit(tmp_path):
    recipe = Recipe.find("digits").changed({"in_loop.rate": 0.01})
    (path := tmp_path / "mine.toml").write_text(recipe.to_toml(), encoding="utf-8")
    assert edits(str(path), recipe.changed({"in_loop.rate": None})) == "in_loop.rate = not set"


def test_values_set_by_hand_are_neither_lost_nor_used_unrecorded(operator):
    bench = operator.window.bench
    operator.do(bench, "Play once")
    bench.bias.box.setValue(5.25)
    operator.settle()
    window = operator.window
    operator.click(window.queue, "Add")
    starts = {"Start": window.train, "Calibrate": window.calibrate, "Run queue": window.queue}
    for name, panel in starts.items():
        operator.click(panel, name)
        assert "5.25 V by hand" in operator.dialog().text() and not operator.session.busy
        operator.answer("Cancel")
    operator.do(bench, "Turn off")
    assert "the bias at 5.25 V" in operator.log
    operator.do(bench, "Play once")
    operator.session.choose_rig("sim:ideal")
    assert not bench.scope.trace.lines and bench.scope.figures["swing"].value.text() == "–"


def test_a_hold_is_taken_back_and_the_queue_ends_by_naming_failures(operator):
    queue = operator.window.queue
    operator.session.choose_rig("model")
    operator.queue_a_failure()
    operator.session.choose_recipe("digits")
    operator.shrink()
    operator.click(queue, "Add")
    for name in "Run queue", "Hold queue", "Run queue":
        operator.click(queue, name)
    operator.settle()
    assert operator.log.endswith("▲ The queue has ended: 1 failed, 1 finished.")


def test_remedies_name_buttons_and_not_commands(operator):
    operator.shrink(shots=100_000, keep_every=0)
    operator.train_until(1)
    operator.do(operator.window, "STOP")
    assert "press Resume" in operator.log and "labfit resume" not in operator.log
    for remedy in Remedy:
        shown = sentence(LabFitError(f"Any words, then {remedy.format('a.h5')}\nMore."))
        assert (
            re.fullmatch(r"Any words, then [A-Za-z ,.]+\nMore\.", shown) and "labfit" not in shown
        )


def test_a_lone_point_is_drawn_and_a_new_axis_label_is_centred(operator):
    plot = operator.window.train.curves.loss
    plot.set_lines([Line("", np.ones(1), np.ones(1))])
    assert plot.item.listDataItems()[0].opts["symbol"]
    operator.qtbot.wait(50)
    plot.set_axes(("A much longer name than before", ""), ("Loss", ""))
    axis = plot.item.getAxis("bottom")
    assert abs(axis.label.x() + axis.label.boundingRect().width() / 2 - axis.size().width() / 2) < 2
