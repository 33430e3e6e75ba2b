import threading

import numpy as np
import pytest
from PyQt6.QtWidgets import QLabel

from labfit.app.forms.recipe_form import RecipeForm
from labfit.app.forms.rig_form import RigForm
from labfit.design.preview import describe_rig
from labfit.errors import SettingError
from labfit.recording.run import Run
from labfit.rig import search
from labfit.training import tuning
from labfit.training.recipe import Recipe, built_in


def test_forms_give_back_what_they_were_given(qtbot):
    odd = {"data.columns": ['a, "b"', "1"], "data.target": "007", "description": "true"}
    recipes = [*map(Recipe.find, built_in()), Recipe.find("table").changed(odd)]
    rig = describe_rig("sim:bench", Recipe.find("digits"))
    kinds = [describe_rig(name, recipes[1]) for name in ("sim:fixed", "sim:host")]
    rigs = [*kinds, rig, rig.model_copy(update={"laser": None})]
    for form, every in (RecipeForm(), recipes), (RigForm(), rigs):
        qtbot.addWidget(form)
        for settings in every:
            form.load(settings.as_written())
            assert form.read().as_written() == settings.as_written()

    form.widget("channels.M2.name").setText("M1")
    with pytest.raises(SettingError, match="a name of its own"):
        form.read()


@pytest.mark.parametrize(
    ("key", "text", "words"),
    [
        ("network.node_time", "100", "needs a value in s"),
        ("network.delays", "6,3 us", "needs a value in s"),
        ("network.delays", "25 µs", "between 0 and two clock cycles"),
        ("network.layers.0.basis", "wavelet", "is no basis"),
        ("network.error_grid", "7", "must divide"),  # found only when the network is built
    ],
)
def test_a_wrong_setting_is_explained_in_place_and_nothing_starts(operator, key, text, words):
    design = operator.window.design
    operator.window.show_panel(design)
    design.form.widget(key).setText(text)
    operator.settle()
    assert any(
        words in each.text() for each in design.form.findChildren(QLabel) if each.isVisible()
    )
    assert design.form.tabs.tabText(design.form.tabs.currentIndex()).endswith("▲")
    operator.do(operator.window.train, "Start")
    assert words in operator.error
    assert not list(operator.session.preferences.runs_folder.glob("*"))


def test_the_preview_bounds_what_a_dry_run_takes(operator, server, rig_file):
    window, design = operator.window, operator.window.design
    delays = ["5 us", "9 us", "14 us"]
    rig = server.rig.changed({"loop.delays": delays, "simulated": False})
    rig_file.write_text(rig.to_toml(), encoding="utf-8")
    window.open(rig_file)
    operator.shrink()
    operator.settle()
    budget, first = design.preview.budget, design.previews.signals.plots[1].lines[0]
    acts = (first.x[np.isfinite(first.y)] + 1e-12) % 10e-6
    assert acts.max() == pytest.approx(
        5e-6, rel=0.01
    )  # a delay of half a cycle acts in its first half

    operator.click(design, "Dry run")
    assert window.bar.kind.text() == "SIMULATED"
    operator.settle()
    assert (window.bar.kind.text(), window.bar.rig.text()) == (
        "SIMULATED",
        "Results from sim:bench",
    )
    assert "(REAL)" in window.bar.chosen.text()
    design.reveal()
    assert window.bar.kind.text() == "REAL" and not window.bar.chosen.isVisible()
    run = window.train.begun.run
    assert window.train.figures["shots"].value.text() == str(run.shot_counts().total())
    assert "simulated" in window.train.status.text() and not any(server.received.values())
    assert Recipe.from_toml(run.header.recipe).network.as_written()["delays"] == delays
    assert run.shot_counts().total() <= budget.shots
    assert run.path.stat().st_size <= budget.disk_bytes + 2e6  # the calibration is not counted
    assert Recipe.find(run.path.with_suffix(".toml")) == Recipe.from_toml(
        Run(run.path).header.recipe
    )


def test_gradients_are_checked_and_a_plan_goes_into_the_recipe(operator):
    design = operator.window.design
    operator.type(design, {"training.steps": 5})
    operator.do(design, "Check gradients")
    assert "gradients agree" in design.previews.answers.toPlainText()
    operator.do(design, "Plan delays")
    planned = design.plan.delays
    for nodes in 90, operator.session.recipe.network.nodes:
        assert design.commands.actions["Use plan"].isEnabled() == (nodes == 90)
        operator.type(design, {"network.nodes": nodes})
    operator.do(design, "Use plan")
    assert design.form.read().network.delays == pytest.approx(planned)


def test_a_data_path_typed_without_its_folder_trains_as_it_previews(
    operator, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("\n".join(["x,y", *(f"{k},{k / 7}" for k in range(200))]))
    operator.session.choose_rig("model")
    operator.session.choose_recipe("table")
    operator.type(operator.window.design, {"data.path": "mine.csv", "training.steps": 2})
    operator.do(operator.window.train, "Start")
    assert not operator.error and operator.window.train.begun.run.status == "finished"


def test_a_search_happens_only_on_request_and_fills_an_address(operator, monkeypatch):
    calls, found = [], [search.Found("TCPIP::127.0.0.1::5025::SOCKET", "VISA instrument")]
    monkeypatch.setattr(search, "search", lambda: calls.append(1) or found)
    rig = operator.window.rig
    operator.do(rig, "New rig")
    assert not calls
    operator.do(rig, "Search")
    rig.found.topLevelItem(0).setSelected(True)
    box = rig.form.widget("scope.address")
    operator.click(rig, "Use address")
    assert box.text() == found[0].address


def test_looking_at_a_recipe_downloads_nothing(operator):
    operator.session.choose_recipe("fashion-rig")
    operator.window.show_panel(operator.window.design)
    operator.settle()
    assert "first run downloads" in operator.window.design.problem.text()


@pytest.mark.parametrize("name", ["narma10", "antiderivative"])
def test_other_kinds_of_network_are_previewed_and_watched(operator, name):
    window = operator.window
    operator.session.choose_recipe(name)
    operator.shrink(shots=1, batch=8)
    operator.settle()
    assert window.design.preview and window.design.previews.rows.topLevelItemCount()
    operator.do(window.train, "Start")
    assert [line.label for line in window.train.outcome.lines] == ["true", "predicted"]
    assert bool(window.train.trace.lines) == (name == "narma10")  # the other has no loop


def test_a_tuned_run_is_shown_with_its_own_splits_and_steps(operator, tmp_path, monkeypatch):
    candidates = [{tuning.STEPS: 40}, {tuning.STEPS: 40, tuning.DECAY: 1}]
    monkeypatch.setitem(tuning.CANDIDATES, "regression", candidates)
    losses, may_go_on = tuning._losses, threading.Event()
    monkeypatch.setattr(tuning, "_losses", lambda *given: may_go_on.wait(60) and losses(*given))
    np.savetxt(path := tmp_path / "rows.csv", np.random.default_rng(0).normal(size=(125, 3)))
    design, train = operator.window.design, operator.window.train
    operator.session.choose_rig("model")
    operator.session.choose_recipe("table")
    operator.type(design, {"data.path": path})
    operator.settle()
    assert design.form.tuning.isVisible() and len(design.preview.dataset.validation) == 5
    train.figures["test"].set("the last run's")
    operator.click(train, "Start")
    operator.wait(lambda: train.job)
    assert train.figures["test"].value.text() == "–"
    operator.click(train, "Stop")
    operator.wait(lambda: operator.session.jobs[0].control.stopped)
    may_go_on.set()
    operator.settle()
    assert not (train.job or train.begun) and "ended before" in train.status.text()
    operator.do(train, "Start")
    assert train.begun.recipe.training.steps == 40
    assert train.figures["validation"].value.text().endswith("on only 5")
    operator.type(design, {"training.steps": 30})
    operator.settle()
    assert not design.form.tuning.isVisible()
