import pytest

from benchmarks import _events


@pytest.fixture
def path(tmp_path):
    (tmp_path / "runs").mkdir()
    return tmp_path / "runs" / "night µ.h5"


@pytest.fixture
def record(path):
    """Start recording made-up events to `path`."""
    return lambda **options: _events.start(path, **options)
