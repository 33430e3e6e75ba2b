"""Other people's readers, on a real run."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from nexusformat.nexus import nxload
from nexusformat.nexus.validate import validate_file

import labfit

CHANGES = {"training.steps": 100, "in_loop.shots": 3, "in_loop.batch": 128}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("nexus") / "run.h5"
    labfit.train("digits", "sim:bench", out=path, changes=CHANGES)
    return labfit.Run(path)


def test_a_nexus_validator_finds_no_error(run):
    _, errors = validate_file(str(run.path))
    assert errors == 0


def test_a_nexus_reader_finds_the_default_plot(run):
    plot = nxload(run.path).plottable_data
    np.testing.assert_equal(plot.nxsignal.nxdata, run.curve("training")["loss"])
    np.testing.assert_equal(plot.nxaxes[0].nxdata, run.curve("training")["step"])


def test_only_built_in_filters_and_plain_types(run):
    def check(name, item):
        if isinstance(item, h5py.Dataset):
            settings = item.id.get_create_plist()
            filters = {settings.get_filter(i)[0] for i in range(settings.get_nfilters())}
            assert filters <= {h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE}
            assert item.id.get_type().get_class() != h5py.h5t.OPAQUE

    with h5py.File(run.path) as file:
        file.visititems(check)


def test_the_example_in_the_specification_reads_a_shot(run, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
    monkeypatch.chdir(run.path.parent)
    exec(re.search(r"```python\n(import h5py.*?)```", page, re.DOTALL)[1], found := {})
    shot = run.shot(0)
    np.testing.assert_allclose(found["volts"], shot.trace.volts(), atol=1e-6)
    np.testing.assert_equal(found["J"], shot.signals.J)
