"""Forms show what applies, in plain words, and nothing that is typed is silently ignored."""

import pytest
from PyQt6.QtWidgets import QLabel

from labfit.app.forms.choosers import Chooser
from labfit.design.preview import like_rig
from labfit.errors import SettingError
from labfit.rig.names import RigName
from labfit.rig.plugins import drivers
from labfit.settings import si
from labfit.training.plants.adapting import settings_of


def write_table(path, target):
    rows = (f"{k % 7},{k * k % 11},{k % 2},{k % 3}" for k in range(60))
    path.write_text("\n".join([f"x,y,{target},last", *rows]))
    return path


def in_view(form):
    return " ".join(each.text() for each in form.findChildren(QLabel) if each.isVisible())


def test_a_recipe_shows_a_few_settings_and_none_that_does_not_apply(operator):
    session, form = operator.session, operator.window.design.form
    session.choose_recipe("table")
    assert 8 <= len(form.shown()) <= 12
    form.advanced.setChecked(True)
    never = ("distortion", "washout", "spectrum", "ridge", "network.noise")
    assert "network.error_grid" in form.shown()
    assert not [key for key in form.shown() if any(word in key for word in never)]
    assert form.widget("network.layers.1.size").isHidden()
    assert form.widget("network.input_scale").text() == "1.5708"
    assert form.widget("network.delays").text() == "6.3 µs, 10 µs, 12.3 µs"
    session.choose_recipe("antiderivative")
    assert not [key for key in form.shown() if "in_loop" in key or "delay" in key]


def test_what_the_rig_decides_is_locked_at_the_rigs_value(operator, server, rig_file):
    design = operator.window.design
    rig = server.rig.changed({"loop.delays": ["3 us", "5 us", "7 us"]})
    rig_file.write_text(rig.to_toml(), encoding="utf-8")
    operator.window.open(rig_file)
    operator.type(design, {"network.nodes": 50})  # too few for the recipe's own delays
    operator.settle()
    assert "network.delays" not in design.form.shown() and design.preview
    assert "3 µs, 5 µs, 7 µs  (set by the rig)" in in_view(design.form)
    operator.type(design, {"network.nodes": 30})  # too few for the rig's
    operator.settle()
    assert (
        "network.node_time" not in design.form.shown()
        and design.preview.signals.clock.period > 4e-6
    )
    assert "the clock has 30 nodes of 151.7 ns" in in_view(design.form)
    operator.type(design, {"network.adapt": "nodes"})
    design.form.widget("network.nodes")
    assert "7 µs does not; the rig sets the delays" in in_view(design.form)
    assert "change delays" not in in_view(design.form)


def test_a_fixed_fibre_sets_the_clock_and_a_host_leaves_the_delays_free(operator, server, rig_file):
    design, session = operator.window.design, operator.session
    session.choose_rig("sim:fixed")
    design.reveal()
    operator.settle()
    assert not {"network.delays", "network.node_time"} & set(design.form.shown())
    assert "20.9 µs  (set by the rig)" in in_view(design.form)
    assert si(design.preview.signals.clock.period, "s") in design.form.clock.text()
    for kind, delays in ("fixed", ["15 us"]), ("host", []):
        loop = server.rig.loop.changed({"feedback": kind, "delays": delays})
        recipe, rig = like_rig(session.recipe, loop)
        stand_in = settings_of(rig, recipe).loop
        assert (stand_in.feedback, stand_in.delays) == (kind, pytest.approx(loop.delays))
    design.form.follow(RigName(rig_file), loop)
    assert "network.delays" in design.form.shown() and len(recipe.network.delays) == 3


def test_a_table_is_shown_its_target_is_picked_and_the_next_file_forgets_it(operator, tmp_path):
    design = operator.window.design
    design.reveal()
    design.use_data(write_table(tmp_path / "a.csv", "grade"), "table")
    operator.settle()
    target, table = design.form.widget("data.target"), design.previews.table
    assert list(map(target.itemText, range(target.count())))[1:] == ["x", "y", "grade", "last"]
    operator.type(design, {"data.target": "grade"})
    operator.settle()
    assert [row.text(2) for row in table.columns.rows] == ["input", "input", "target", "input"]
    assert [table.rows.rows[2].text(k) for k in range(4)] == ["2", "4", "0", "2"]
    for name, kept in ("grade", "grade"), ("mark", None):
        design.use_data(write_table(tmp_path / f"{name}.csv", name), "table")
        operator.settle()
        assert design.preview and operator.session.recipe.data.target == kept
    assert "mark.csv has no column grade" in operator.log


def test_typed_values_are_kept_on_any_rig_and_are_all_that_the_queue_lists(operator):
    window, session = operator.window, operator.session
    operator.click(window.queue, "Add")
    operator.type(window.design, {"network.nodes": 80, "in_loop.shots": 5})
    operator.click(window.queue, "Add")
    assert window.queue.table.rows[1].text(3) == "network.nodes = 80; in_loop.shots = 5"
    session.choose_rig("sim:fixed")
    assert "has 80 nodes" in window.design.form.clock.text() and not session.recipe.in_loop.frugal


def test_picking_the_edited_recipe_again_keeps_the_edits(operator):
    session, chooser = operator.session, operator.window.train.findChildren(Chooser)[0]
    operator.type(operator.window.design, {"network.nodes": 80})
    session.count_as_saved(session.recipe)  # as training does
    chooser.activated.emit(chooser.currentIndex())
    assert (chooser.currentText(), session.recipe.network.nodes) == ("digits (edited)", 80)
    operator.click(operator.window.design, "Revert")
    assert (chooser.currentText(), session.recipe.network.nodes) == ("digits", 100)


def test_each_kind_of_loop_has_its_own_channels_and_typed_limits_come_back(operator, rig_file):
    panel = operator.window.rig
    operator.window.open(rig_file)
    before = panel.form.read()
    for kind, delays in ("Fixed", 3), ("Host", 0):
        operator.type(panel, {"loop.feedback": kind})
        rig = panel.form.read()
        assert (list(rig.channels), len(rig.loop.delays)) == (["J", "b"], delays)
        assert ("loop.delays" in panel.form.shown()) == bool(delays) and len(rig.generators) == 1
    operator.type(panel, {"loop.feedback": "Modulated"})
    assert panel.form.read() == before


def test_a_driver_is_picked_from_a_list_and_an_unknown_one_is_marked(operator, server, rig_file):
    form = operator.window.rig.form
    rig_file.write_text(server.rig.changed({"scope.driver": "tek"}).to_toml(), encoding="utf-8")
    operator.window.open(rig_file)
    with pytest.raises(SettingError, match="no such driver"):
        form.read()
    box = form.widget("generators.awg1.driver")
    assert set(map(box.itemText, range(box.count()))) == {"automatic", *drivers("generator")}
    operator.type(operator.window.rig, {"scope.driver": "automatic"})
    assert form.read().scope.driver is None
