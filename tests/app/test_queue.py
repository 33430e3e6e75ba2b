from labfit.app.state.queue import QueueFile
from labfit.folders import folder
from labfit.recording.run import Run


def states(operator):
    return [item.state for item in operator.window.queue.items]


def test_the_queue_is_reordered_survives_a_restart_and_passes_a_failure(operator):
    operator.session.choose_rig("model")
    operator.shrink()
    for seed in 1, 2:
        operator.type(operator.window.design, {"seed": seed})
        operator.click(operator.window.queue, "Add")
    operator.session.choose_recipe("table")
    operator.click(operator.window.queue, "Add")
    assert "needs data" in operator.error and "--data" not in operator.error
    operator.queue_a_failure()
    operator.click(operator.window.queue, "Move up")
    operator.restart()
    queue = operator.window.queue
    assert [item.name for item in queue.items] == ["digits", "table", "digits"]
    assert [row.text(3) for row in queue.table.rows] == ["seed = 1", "", "seed = 2"]
    operator.do(queue, "Run queue")
    assert states(operator) == ["finished", "failed", "finished"]
    assert "empty.csv" in queue.items[1].outcome
    assert [Run(queue.items[k].run).header.seed for k in (0, 2)] == [1, 2]


def test_the_laser_stays_on_between_runs_and_a_rig_fault_halts(operator, server, rig_file):
    queue, switched = operator.window.queue, []
    operator.window.open(rig_file)
    operator.shrink(shots=1, batch=256)
    operator.session.changed.connect(lambda: switched.append(operator.session.outputs.get(rig)))
    rig = operator.session.rig
    for _ in range(2):
        operator.click(queue, "Add")
    operator.do(queue, "Run queue")
    assert states(operator) == ["finished"] * 2 and server.outputs_on() == []
    assert "off" not in switched[switched.index("on") : -switched[::-1].index("on")]

    same = server.rig.changed({"bias.address": server.rig.laser.address})
    rig_file.write_text(same.to_toml(), encoding="utf-8")
    for _ in range(2):
        operator.click(queue, "Add")
    operator.do(queue, "Run queue")
    assert states(operator)[2:] == ["failed", "waiting"] and "same address" in operator.error


def test_stop_halts_the_queue_and_an_interrupted_run_resumes_in_its_file(operator):
    operator.shrink(shots=40, batch=16)
    for _ in range(2):
        operator.click(operator.window.queue, "Add")
    operator.click(operator.window.queue, "Run queue")
    operator.wait(lambda: operator.window.train.shots)
    operator.session.pause(True)
    as_if_killed = operator.window.queue.file.load()
    operator.do(operator.window, "STOP")
    assert states(operator) == ["stopped", "waiting"]

    operator.window.queue.file.save(as_if_killed)
    operator.restart()
    queue = operator.window.queue
    assert states(operator) == ["interrupted", "waiting"]
    for row, command in (1, "Remove"), (0, "Try again"):
        queue.table.topLevelItem(row).setSelected(True)
        operator.click(queue, command)
    operator.do(queue, "Run queue")
    assert Run(as_if_killed[0].run).status == "finished"


def test_a_second_window_has_a_queue_of_its_own(operator):
    operator.click(operator.window.queue, "Add")
    second = QueueFile()
    assert second.load() == []
    second.save([])
    operator.restart()
    assert states(operator) == ["waiting"]


def test_a_damaged_queue_is_kept_aside(operator):
    operator.window.queue.file.path.write_text("[{")
    operator.restart()
    assert "damaged" in operator.error
    assert [path.read_text() for path in folder("app").glob("*.damaged")] == ["[{"]


def test_an_item_is_finished_when_its_run_is_resumed_in_another_panel(operator):
    window = operator.window
    operator.shrink(shots=20, batch=16)
    operator.click(window.queue, "Add")
    operator.click(window.queue, "Run queue")
    operator.wait(lambda: window.train.job)
    operator.do(window, "STOP")
    assert states(operator) == ["stopped"]
    operator.do(window.train, "Continue")
    assert states(operator) == ["finished"] and "Accuracy" in window.queue.items[0].outcome
