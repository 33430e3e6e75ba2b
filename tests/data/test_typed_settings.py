"""Recipe and rig files as people type them."""

from pathlib import Path

import pytest

from labfit.data.settings import DataSettings
from labfit.errors import LabFitError
from labfit.rig.settings import Nominal, ScopeSettings


@pytest.mark.parametrize("value", ["2 us", "2 µs", "2 μs", "2us", "2\u00a0us", "2e-6 s"])
def test_microseconds(save, value):
    path = save(f'\ufeffresponse_time = "{value}"\r\n', "rig.toml")
    assert Nominal.read(path).response_time == pytest.approx(2e-6, abs=0)


@pytest.mark.parametrize(
    ("kind", "line", "hint"),
    [
        (Nominal, 'sample_rate = "40 mS/s"', "m is milli"),
        (Nominal, 'high_pass = "1 mhz"', "m is milli"),
        (ScopeSettings, 'load = "1 mohm"', "m is milli"),
        (ScopeSettings, 'trigger_level = "500 MV"', "m is milli"),
        (ScopeSettings, 'trigger_level = "1 V -- 2 V"', "needs a value in V"),
        (ScopeSettings, 'trigger = "ext"', "trigger: must be a valid integer.* must be 'external'"),
        (Nominal, 'response_time = "0,2 us"', "decimal point"),
        (Nominal, "response_time = 200 ns", "in quotes"),
        (Nominal, "response_time = “200 ns”", "straight quotes"),
        (Nominal, 'response_time\u00a0= "200 ns"', "no-break space"),
        (Nominal, 'Response_Time = "200 ns"', "use 'response_time'"),
        (DataSettings, "validation = 0,1", "decimal point"),
        (DataSettings, "sequence = True", "lower case"),
        (DataSettings, r'path = "C:\Users\me\a.csv"', "single quotes"),
        (DataSettings, r'path = "C:\new\table.csv"', "single quotes"),
    ],
)
def test_a_slip_gets_its_remedy(kind, line, hint):
    with pytest.raises(LabFitError, match=hint):
        kind.from_toml(line + "\n")


def test_a_windows_path_survives_being_stored():
    settings = DataSettings.from_toml("kind = 'table'\npath = 'C:\\new\\table.csv'")
    assert DataSettings.from_toml(settings.to_toml()).path == Path(r"C:\new\table.csv")
