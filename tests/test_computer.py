"""LabFit on an ordinary lab computer: a fresh installation, Windows' encodings, power cuts,
folders that cannot be written, and network shares."""

import errno
import importlib.util
import io
import os
import subprocess
import sys
import tomllib
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import numba
import pytest

from benchmarks import _events
from labfit.cli.main import main
from labfit.cli.terminal import terminal
from labfit.errors import LabFitError
from labfit.folders import folder
from labfit.recording import access
from labfit.recording.run import Run
from labfit.rig.errors import RigError
from labfit.rig.plugins import opened
from labfit.rig.settings import Nominal
from labfit_sim.serve import Server

ROOT = Path(__file__).parents[1]
KERNELS = """
import numba
from labfit.compiled import kernel

@kernel
def double(x):
    return 2 * x

@numba.njit(cache=True)  # as the threaded ones are
def halve(x):
    return x / 2
"""


def test_an_installation_can_reach_usb_and_find_instruments():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = "pyvisa-py[usb-full,psutil,hislip-discovery]"
    assert any(line.startswith(wanted) for line in project["dependencies"])
    import libusb_package
    from pyvisa_py import tcpip
    from pyvisa_py.protocols import usbtmc

    assert libusb_package.get_library_path().is_file()
    assert usbtmc.usb and tcpip.zeroconf and tcpip.psutil


@pytest.mark.parametrize(
    "arguments",
    [
        ["signals", "--help"],
        ["rig", "check", "sim:ideal"],
        ["calibrate", "--rig", "sim:ideal", "--out", "c.h5"],
    ],
)
def test_output_that_is_redirected_on_windows_loses_nothing(arguments, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", redirected)
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    assert ended.value.code == 0
    with pytest.raises(UnicodeEncodeError):  # so it did hold such a character
        redirected.buffer.getvalue().decode("utf-8").encode("cp1252")


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Imports and runs two kernels afresh, and gives how many came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    source = tmp_path / "installed" / "labfit_kernels.py"
    source.parent.mkdir()
    source.write_text(KERNELS)

    def start():
        spec = importlib.util.spec_from_file_location(source.stem, source)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, source.stem, module)
        spec.loader.exec_module(module)
        assert (module.double(3.0), module.halve(3.0)) == (6, 1.5)
        return sum(f.stats.cache_hits.total() for f in (module.double, module.halve))

    return start


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:99], lambda b: bytes(len(b))])
def test_a_cache_that_a_power_cut_damaged_is_rebuilt(start, tmp_path, files, damage):
    start()
    for path in tmp_path.rglob(files):
        path.write_bytes(damage(path.read_bytes()))
    assert [start(), start()] == [0, 2]


def test_the_cache_goes_stale_when_a_helper_in_another_file_changes(tmp_path):
    (tmp_path / "labfit_whole.py").write_text(
        "from labfit.compiled import kernel\nfrom labfit_part import part\n"
        "@kernel\ndef whole():\n    return part()\nprint(whole())"
    )
    for answer in "1", "22":
        (tmp_path / "labfit_part.py").write_text(
            f"from labfit.compiled import helper\n@helper\ndef part():\n    return {answer}"
        )
        command = [sys.executable, "-c", "import labfit_whole"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == answer


def test_the_terminal_tells_of_compiling_but_not_of_loading(start, capsys, monkeypatch):
    monkeypatch.setattr("labfit.cli.terminal.time", Mock(monotonic=count(step=3).__next__))
    for told in True, False:
        with terminal():
            start()
        assert ("Compiling for this computer" in capsys.readouterr().err) == told


def test_code_that_two_processes_filed_under_one_name_is_not_mistaken(start, tmp_path):
    start()
    assert sys.modules["labfit_kernels"].double(3) == 6
    for_floats, for_integers = sorted(tmp_path.rglob("*double*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert start() == 1


@pytest.fixture
def unwritable(tmp_path, monkeypatch, start):
    """Neither the installation nor the home can be written, even by an administrator."""
    (blocked := tmp_path / "installed" / "__pycache__").touch()
    for name in "HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME":
        monkeypatch.setenv(name, str(blocked))


@pytest.mark.skipif(os.name == "nt", reason="Windows does not take its folders from HOME")
class TestNoWritableHome:
    def test_kernels_are_cached_in_labfit_home(self, start, unwritable):
        assert [start(), start()] == [0, 2]
        assert list(Path(os.environ["LABFIT_HOME"]).rglob("*.nbi"))

    def test_without_that_they_still_run_and_the_remedy_is_named(
        self, start, unwritable, monkeypatch
    ):
        monkeypatch.delenv("LABFIT_HOME")
        assert start() == 0
        with pytest.raises(OSError, match="Set LABFIT_HOME"):
            folder("locks")


def test_a_full_disk_does_not_stop_a_kernel(start, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", full)
    assert start() == 0


@pytest.fixture(params=[errno.ENOLCK, errno.EOPNOTSUPP])
def no_locks(request, monkeypatch):
    """Gives the system's own flock, which everything else is denied."""
    fcntl = pytest.importorskip("fcntl")

    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    flock = fcntl.flock
    monkeypatch.setattr(fcntl, "flock", refuse)
    return lambda file: flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_run_is_recorded_without_locks_and_still_has_one_writer(no_locks, tmp_path):
    path = tmp_path / "night.h5"
    with _events.start(path) as listen:
        listen(_events.step(1))
        assert access.is_live(path)
        with pytest.raises(LabFitError, match="being written"), access.sole_writer(path):
            pass
    assert not access.is_live(path)
    assert len(Run(path).curve("training")["step"]) == 1
    assert [file.name for file in tmp_path.iterdir() if file.is_file()] == ["night.h5"]
    with path.open("rb") as file:
        no_locks(file)  # so that HDF5 could not have a lock of its own either
        access.open_to_append(path).close()


def test_without_locks_a_killed_run_does_not_block_its_file(no_locks, tmp_path):
    path = tmp_path / "night.h5"
    killed = f"import os, filelock\nwith filelock.SoftFileLock('{path}.lock'): os._exit(0)"
    subprocess.run([sys.executable, "-c", killed], check=True)
    assert Path(f"{path}.lock").exists()
    with access.sole_writer(path):
        assert access.is_live(path)


def test_a_rig_is_held_without_locks(no_locks):
    with Server("sim:ideal", Nominal()) as server:
        rig = server.rig.model_copy(update={"bias": None, "laser": None})
        with opened(rig) as (found, errors):
            assert found and not errors
            with pytest.raises(RigError, match="in use"), opened(rig):
                pass
