import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def workers_home(tmp_path_factory):
    """For fixtures that outlive a test, which processes running side by side must not share."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABFIT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """Keep locks, calibrations, downloads and app state out of the user's folders."""
    monkeypatch.setenv("LABFIT_HOME", str(tmp_path / "home"))


@pytest.fixture(autouse=True)
def no_discovery(monkeypatch):
    """A VISA search broadcasts, which the guard on connections would not notice."""
    monkeypatch.setattr(
        "pyvisa.ResourceManager.list_resources",
        lambda *_, **__: pytest.fail("This would broadcast on the network."),
    )


@pytest.fixture
def quick_supply(monkeypatch):
    """A bias supply that needs no pause between commands, and a driver that leaves next to none."""
    monkeypatch.setattr("labfit_sim.emulators.serial.Korad.pause", 0)
    monkeypatch.setattr("labfit_drivers.korad.GAP", 0.001)


@pytest.fixture(scope="session")
def shared():
    """The public data sets and captures, which are kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is not here")
    return folder
