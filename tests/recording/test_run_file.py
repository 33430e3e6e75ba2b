import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from benchmarks._events import HEADER, checkpoint, shot, step
from labfit.errors import LabFitError, Stopped
from labfit.events import Notice
from labfit.recording.run import Run
from labfit.recording.superblock import checksum
from labfit.training import recorder
from labfit.training.events import Finished, Result, Validated
from labfit.training.recorder import resuming
from labfit_calibration.events import Calibrated

OUTPUTS = np.arange(24.0).reshape(4, 3, 2)
RESULT = Result(Path("elsewhere.h5"), "sim:bench", True, "mse", 0.25, 11, 16, 4, 12, 1.5, 100.0)


def validated(number):
    return Validated("training", number, 0.1, 0.9, OUTPUTS, OUTPUTS)


@pytest.mark.parametrize("rate", [0, 1e15], ids=["hurried", "compressed"])
def test_everything_comes_back_as_it_went_in(record, path, monkeypatch, rate):
    monkeypatch.setitem(recorder.COMPRESS_BELOW, "simulated", rate)
    notice = "Vπ → 光 " * 100
    with record() as listen:
        listen(Calibrated(SimpleNamespace(shots=9, save=lambda file: file.write(b"im\0age\0"))))
        for n in range(1, 21):
            listen(shot(n))
            listen(step(n))
        for event in validated(20), checkpoint(20), Notice(notice, warning=True):
            listen(event)
        assert Run(path).shot_counts() == {"calibration": 9, "training": 16, "evaluation": 4}
        listen(Finished(RESULT, OUTPUTS, -OUTPUTS))
    run = Run(path)
    assert (run.header, run.status, run.calibration()) == (HEADER, "finished", b"im\0age\0")
    assert run.result == replace(RESULT, run=path).as_json()
    assert run.shot_counts() == {"calibration": 11, "training": 16, "evaluation": 4}
    assert [(line.kind, line.text) for line in run.log()] == [("warning", notice)]
    np.testing.assert_equal(run.test_outputs(), (OUTPUTS, -OUTPUTS))
    np.testing.assert_equal(run.checkpoint(), (checkpoint(20).arrays, checkpoint(20).state))
    np.testing.assert_equal(run.curve("training")["loss"], 1 / np.arange(1, 21))
    for n in range(20):
        np.testing.assert_equal(asdict(run.shot(n)), asdict(shot(n + 1)))
    assert list(path.parent.iterdir()) == [path]


def test_slow_shots_are_compressed(record, path, monkeypatch):
    monkeypatch.setitem(recorder.COMPRESS_BELOW, "simulated", 1e15)
    with record() as listen:
        listen(shot(1, points=1_000_000))
    assert path.stat().st_size < 1_800_000


def test_thinned_shots_keep_their_readings(record, path):
    with record(keep_every=3) as listen:
        for n in range(4):
            listen(shot(n))
    with resuming(path) as listen:
        for n in range(4, 8):
            listen(shot(n))
    run = Run(path)
    assert run.kept_shots().tolist() == [0, 3, 6]
    np.testing.assert_equal(run.readings()["phase"], np.arange(8) / 100)
    assert run.shot().layout.code == 6
    for number in 4, 8, -4, 10**30:
        with pytest.raises(LabFitError, match="of shots 0 to 6"):
            run.shot(number)


def test_checkpoints_do_not_grow_the_file(record, path):
    with record() as listen:
        size = path.stat().st_size
        for n in range(50):
            listen(checkpoint(n))
    assert path.stat().st_size == size


def test_a_torn_checkpoint_gives_way_to_the_one_before(record, path):
    with record() as listen:
        listen(checkpoint(1))
        listen(checkpoint(2))
    with h5py.File(path, "r+") as file:
        file["entry/checkpoints/odd/arrays/weights/0/w"][5] = -1
    assert Run(path).checkpoint()[1]["step"] == 1
    with resuming(path) as listen:
        listen(checkpoint(3))
    with h5py.File(path) as file:  # the whole one was spared
        assert file["entry/checkpoints/even/arrays/optimiser/count"][()] == 1


def test_every_checkpoint_is_synced(record, monkeypatch):
    synced = []
    with record() as listen:
        monkeypatch.setattr("os.fsync", synced.append)
        for n in range(4):
            listen(checkpoint(n))
    assert len(synced) == 4 + 1


def test_a_failed_sync_ends_the_run(record, path, monkeypatch):
    failures = [OSError(5, "")]

    def fail_once(descriptor):
        if failures:
            raise failures.pop()

    with pytest.raises(LabFitError, match="Cannot write"), record() as listen:
        monkeypatch.setattr("os.fsync", fail_once)
        for n in range(3):
            listen(shot(n))
            listen(checkpoint(n))
    assert Run(path).status == "failed"


def test_a_resumed_run_shows_no_step_twice(record, path):
    with record() as listen:
        for event in step(1), step(2), checkpoint(2), validated(2), shot(3), step(3), validated(3):
            listen(event)
    with resuming(path) as listen:
        for event in validated(2), shot(3), step(3), step(4), validated(4):
            listen(event)
    run = Run(path)
    assert run.curve("training")["step"].tolist() == [1, 2, 3, 4]
    assert run.curve("validation")["step"].tolist() == [2, 4]
    assert run.shot_counts()["training"] == 2


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (Stopped("why"), "stopped"),
        (KeyboardInterrupt("why"), "stopped"),
        (OSError("why"), "failed"),
    ],
)
def test_the_reason_for_an_early_end_is_kept(record, path, error, status):
    with pytest.raises(type(error)), record():
        raise error
    assert Run(path).status == status
    assert "why" in Run(path).log()[-1].text


def test_another_thread_watches_from_before_the_start_to_after_the_end(record, path):
    with record():
        pass
    run, done, seen = Run(path), threading.Event(), []

    def watch():
        while not done.wait(0.001):
            if count := len(run.kept_shots()):
                seen.append(
                    np.array_equal(run.shot(count - 1).signals.J, shot(count - 1).signals.J)
                )
            seen.append(run.checkpoint()[0]["weights/0/w"].std() == 0)

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        try:
            for n in range(15):
                with resuming(path) as listen:
                    listen(shot(n))
                    listen(checkpoint(n))
                    assert run.status == "running"
        finally:
            done.set()
        watching.result()
    assert seen and all(seen)


def test_a_second_writer_is_refused(record, path):
    with record() as listen:
        with pytest.raises(LabFitError, match="being written"), resuming(path):
            pass
        listen(shot(1))
        assert Run(path).status == "running"


def test_notes_are_added_to_a_finished_run(record, path):
    with record() as listen:
        listen(Finished(RESULT, OUTPUTS, OUTPUTS))
    run = Run(path)
    run.add_note("=1+1 <b>$x$</b>\nsecond line")
    assert [note.text for note in run.notes()] == ["=1+1 <b>$x$</b>\nsecond line"]
    assert run.status == "finished"


def test_a_run_that_is_open_in_h5py_can_be_read(record, path):
    with record():
        pass
    with h5py.File(path) as file:
        assert Run(path).header.seed == file["entry/setup/seed"][()] == 7


def test_an_existing_file_is_never_replaced(record, path):
    path.write_text("mine")
    with pytest.raises(LabFitError, match="never overwrites"), record():
        pass
    assert path.read_text() == "mine"


def test_the_writer_is_at_most_one_shot_behind(record, path):
    with record() as listen:
        for n in range(10):
            listen(shot(n))
            assert len(Run(path).kept_shots()) >= n


def test_space_is_checked_first(record, path):
    with pytest.raises(LabFitError, match="too full"), record(expected_bytes=10**18):
        pass
    assert not list(path.parent.iterdir())


def test_a_filling_disk_ends_the_run_in_good_order(record, path, monkeypatch):
    with pytest.raises(LabFitError, match="too full"), record() as listen:
        listen(shot(0))
        listen.wait()
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        listen(Notice("Outputs are off."))
        listen(shot(1))
    run = Run(path)
    assert (run.status, len(run.kept_shots())) == ("failed", 1)
    assert "too full" in run.log()[-1].text


def test_a_newer_format_is_refused_and_left_alone(record, path):
    with record():
        pass
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] += 1
    before = path.read_bytes()
    with pytest.raises(LabFitError, match="newer LabFit"), resuming(path):
        pass
    assert path.read_bytes() == before


def test_other_files_are_refused_in_a_sentence(record, path):
    with record() as listen:
        listen(shot(1))
        path.with_name("cut-live.h5").write_bytes(path.read_bytes()[:3000])
    path.with_name("cut.h5").write_bytes(path.read_bytes()[:3000])
    path.with_name("text.h5").write_text("hello")
    h5py.File(path.with_name("foreign.h5"), "w").close()
    for name in "cut.h5", "cut-live.h5", "text.h5", "foreign.h5", "missing.h5":
        with pytest.raises(LabFitError, match=name):
            Run(path.with_name(name))


def test_a_copy_that_lacks_its_end_gives_no_made_up_codes(record, path):
    with record() as listen:
        for n in range(3):
            listen(shot(n, points=500_000))
    path.write_bytes(path.read_bytes()[:-200_000])
    np.testing.assert_equal(Run(path).shot(0).trace.codes, shot(0, points=500_000).trace.codes)
    with pytest.raises(LabFitError, match="whole copy"):
        Run(path).shot(2)
    with pytest.raises(LabFitError, match="whole copy"), resuming(path):
        pass


def test_the_checksum_is_the_one_that_hdf5_wrote(record, path):
    with record():
        pass
    block = path.read_bytes()[:48]
    assert checksum(block[:44]) == int.from_bytes(block[44:], "little")
