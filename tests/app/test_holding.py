"""The rig is held from Connect to Disconnect, and every other way out still turns it off."""

import threading

import pytest

from labfit.rig.errors import RigError
from labfit.rig.settings import RigSettings

WARM = ["bias", "laser"]


@pytest.fixture
def window(operator, server, rig_file):
    operator.window.open(rig_file)
    operator.do(operator.window, "Connect")
    assert sorted(server.outputs_on()) == WARM
    return operator.window


def test_saves_dry_runs_and_the_model_leave_the_laser_on(
    operator, server, lightings, window, tmp_path
):
    operator.type(window.rig, {"name": "Table 3", "laser.current": "45 mA"})
    window.rig.save(tmp_path / "other.toml")
    operator.settle()
    assert server.bench.laser_amps == pytest.approx(0.045)

    operator.shrink(shots=1)
    operator.do(window.design, "Dry run")
    assert window.train.begun.run.status == "finished" and not server.bench.shots
    operator.session.switch_rig("model")
    assert "Table 3 (SIMULATED) is connected" in window.bar.chosen.text()
    operator.session.switch_rig("sim:ideal")
    operator.answer("Cancel")
    assert sorted(server.outputs_on()) == WARM and len(lightings) == 1
    operator.do(window, "Disconnect")
    assert server.outputs_on() == [] and not operator.session.worker.held


def test_values_set_by_hand_are_saved_or_dropped_with_the_laser_on(
    operator, server, rig_file, lightings, window
):
    window.show_panel(window.bench)
    for volts, answer in (3.500001, "Save them"), (6, "Go back"):
        window.bench.bias.box.setValue(volts)
        operator.settle()
        seen = []
        operator.session.start(
            "Looking", lambda _, seen=seen: seen.append(server.bench.bias_volts),
            own_values=True, rig=operator.session.rig,
        )  # fmt: skip
        operator.answer(answer)
        operator.settle()
        assert seen == [pytest.approx(3.5)] and RigSettings.read(rig_file).bias.start == 3.5
        assert ("apply again" in operator.log) == (answer == "Go back")
    assert len(lightings) == 1
    operator.session.choose_rig("sim:ideal")
    assert f"Disconnecting {rig_file.name}." in operator.log


def test_every_way_out_turns_everything_off(operator, server, rig_file, window):
    def fault(_):
        raise RigError("The oscilloscope is on fire.")

    def lower_a_limit():
        operator.type(window.rig, {"channels.M1.max": "1 V"})
        window.rig.save(rig_file)

    session = operator.session
    for leave in (
        lambda: operator.click(window, "STOP"),
        lambda: session.start("Failing", fault, rig=session.rig),
        lower_a_limit,
        window.close,
    ):
        if not session.worker.connected:
            operator.do(window, "Connect")
        assert sorted(server.outputs_on()) == WARM
        leave()
        operator.settle()
        assert server.outputs_on() == [] and not session.worker.held


def test_the_idle_time_turns_off_even_beside_work_that_needs_no_rig(operator, server, window):
    hang = threading.Event()
    window.bar.idle.setValue(45)
    assert operator.session.preferences.idle_minutes == 45
    operator.session.start("Thinking", lambda _: hang.wait())
    try:
        operator.session.preferences.set("idle_minutes", 0.001)
        operator.wait(lambda: not server.outputs_on())
    finally:
        hang.set()
    operator.settle()
    assert "was idle" in operator.log and not (operator.session.worker.held or operator.error)


def test_without_connect_a_job_ends_with_everything_off(operator, server, rig_file):
    operator.window.open(rig_file)
    operator.do(operator.window.rig, "Check")
    assert server.received["laser"] and server.outputs_on() == []


def test_a_laser_turned_off_by_hand_is_noticed_and_only_a_click_lights_it(
    operator, server, lightings, window
):
    operator.session.lookout.start(20)
    server.inject("front-panel-off", "laser")
    operator.wait(lambda: operator.error)
    operator.settle()
    assert "laser" in operator.error and server.outputs_on() == []
    assert not operator.session.worker.held and len(lightings) == 1
    operator.do(window, "Connect")
    assert sorted(server.outputs_on()) == WARM


def test_a_trip_halts_the_queue_and_stays_until_the_operator_clears_it(operator, server, window):
    for _ in range(2):
        operator.click(window.queue, "Add")
    operator.session.lookout.stop()
    server.inject("trip", "laser")
    operator.do(window.queue, "Run queue")
    assert [item.state for item in window.queue.items] == ["failed", "waiting"]
    operator.do(window, "Connect")
    assert "press Clear trip" in operator.error and server.outputs_on() == []
    operator.click(window.rig, "Clear trip")
    operator.answer("Clear the trip")
    operator.settle()
    assert not operator.error and server.outputs_on() == []
    operator.do(window, "Connect")
    assert sorted(server.outputs_on()) == WARM


def test_a_mistake_in_a_recipe_leaves_the_laser_on(operator, server, window):
    operator.type(window.design, {"network.node_time": "100.1 ns"})
    operator.do(window.train, "Start")
    assert "whole number" in operator.error and sorted(server.outputs_on()) == WARM
