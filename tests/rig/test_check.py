import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import pyvisa
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo
from typer.testing import CliRunner

from labfit.cli.rig import app
from labfit.errors import LabFitError, SettingError
from labfit.events import Control
from labfit.model.parameters import changed
from labfit.rig.bench import Bench
from labfit.rig.connect import connect
from labfit.rig.search import search
from labfit.rig.settings import Nominal, RigSettings
from labfit.rig.setup.template import template, write_template
from labfit_calibration import survey
from labfit_calibration.check import check
from labfit_calibration.experiment import Experiment
from labfit_sim.serve import Server

pytestmark = pytest.mark.usefixtures("quick_supply")


def problems(rig):
    return {finding.subject: finding.text for finding in check(rig, Control()) if not finding.ok}


@pytest.mark.parametrize("name", ["sim:ideal", "sim:bench:1", "sim:harsh:2", "sim:harsh:9"])
def test_a_sound_bench_passes(name):
    findings = check(name, Control())
    assert all(finding.ok for finding in findings)
    assert {"laser", "scope", "channel J", "channel M3", "shot"} <= {f.subject for f in findings}


@pytest.mark.parametrize(
    ("fault", "count", "cause"),
    [
        ("laser-off", 1, "laser"),
        ("dead-arm", 1, "cable"),
        ("swapped", 1, "swapped"),
        ("wrong-delay", 1, "loop.delays"),
        ("clipping", 1, "clipping"),
        ("no-trigger", 1, "trigger"),
    ],
)
def test_a_miswired_bench_is_told_what_to_fix(fault, count, cause):
    assert [cause in text for text in problems(f"sim:bench:3:{fault}").values()] == [True] * count


@pytest.mark.parametrize(("name", "factor"), [("J", r"1\.[78]"), ("M1", r"1\.[567]")])
def test_volts_doubled_by_a_high_impedance_are_caught(name, factor):
    with Server("sim:bench:0", Nominal(), load=1e6) as server:  # M1 is weak, and bends over
        found = problems(server.rig.changed({f"channels.{name}.load": "50 ohm", "bias": None}))
        assert server.outputs_on() == []
    assert list(found) == [f"channel {name}"]
    assert re.search(rf"acts {factor}.*more than its limits.*load", found[f"channel {name}"])


def test_with_no_light_every_channel_still_plays_the_volts_that_are_listed(monkeypatch):
    played = {}

    def shoot(bench, volts, shoot=Bench.shoot):
        played.update(
            {name: (w.volts.min(), w.volts.max()) for name, w in volts.items() if w.volts.any()}
        )
        return shoot(bench, volts)

    monkeypatch.setattr(Bench, "shoot", shoot)
    text = problems("sim:bench:1:laser-off")["channel J"]
    assert played == dict.fromkeys(
        ["J", "b", "M1", "M2", "M3"], pytest.approx((-0.8125, 0.8125), abs=0.02)
    )
    assert all(f"{name} -812 mV to 812 mV" in text for name in played)


def test_a_served_bench_passes_with_its_laser_and_bias_set_by_hand():
    with Server("sim:bench:1", Nominal()) as server:
        assert problems(server.rig.changed({"laser": None, "bias": None})) == {}


@pytest.mark.parametrize(
    ("key", "slip"),
    [
        ("loop.delays.1", "10 ms"),
        ("loop.delays.1", "10 ns"),
        ("loop.response_time", "200 ms"),
        ("loop.sample_rate", "40 S/s"),
    ],
)
def test_a_slip_of_a_prefix_is_refused_before_any_shot(tmp_path, key, slip):
    with Server("sim:bench:1", Nominal()) as server:
        (file := tmp_path / "rig.toml").write_text(
            server.rig.changed({key: slip, "bias": None}).to_toml()
        )
        assert "Check the units" in problems(file)["shot"]
        assert server.bench.shots == 0


def test_the_command_saves_a_transcript_and_fails_on_a_missing_instrument(tmp_path):
    file, log = tmp_path / "rig.toml", tmp_path / "check.log"
    with Server("sim:bench:1", Nominal()) as server:
        rig = server.rig.changed({"laser.address": str(tmp_path / "unplugged")})
        file.write_text(rig.to_toml())
        result = CliRunner().invoke(app, ["check", str(file), "--transcript", str(log), "--json"])
        with pytest.raises(LabFitError, match="never overwrites"):
            check(file, Control(), log)
    findings = json.loads(result.stdout.splitlines()[-1])["findings"]
    assert result.exit_code == 1
    assert [finding["subject"] for finding in findings if not finding["ok"]] == ["laser"]
    assert re.search(r"(?s)> \*IDN\?.*< 'TEKTRONIX", log.read_text())


def test_a_new_rig_file_is_refused_until_it_has_limits(tmp_path):
    write_template(file := tmp_path / "rig.toml")
    with pytest.raises(SettingError, match=r"channels\.J: it has no limits"):
        RigSettings.read(file)
    with pytest.raises(LabFitError, match="never overwrites"):
        write_template(file)
    filled = re.sub(r"(?m)^# (?=\w+ = |\[)", "", template()).replace("?", "5")
    rig = RigSettings.from_toml(filled)
    assert (rig.channels["M3"].min, rig.bias.max, rig.laser.max_current) == (-5, 5, 0.005)


def test_search_lists_what_a_rig_file_can_take(monkeypatch):
    manager = SimpleNamespace(list_resources=lambda: ("USB::1::2::3::INSTR", "ASRL3::INSTR"))
    monkeypatch.setattr(pyvisa, "ResourceManager", lambda: manager)
    monkeypatch.setattr(list_ports, "comports", lambda: [ListPortInfo("COM3", True)])
    assert [found.address for found in search()] == ["USB::1::2::3::INSTR", "COM3"]


def test_the_manuals_example_is_a_valid_rig():
    page = (Path(__file__).parents[2] / "docs" / "rig.md").read_text(encoding="utf-8")
    assert RigSettings.from_toml(re.search(r"(?s)```toml\n(.*?)```", page)[1]).arms == ["M1"]


def test_a_high_pass_that_is_not_needed_does_not_outlast_the_survey(monkeypatch):
    def grow(*arguments, grow=survey.grow):
        best = grow(*arguments)
        return replace(best, model=changed(best.model, {"transfer.loop.driver.high_pass": 15.0}))

    monkeypatch.setattr(survey, "grow", grow)
    with connect("sim:bench:1", Nominal(delays=(2e-6,)), Control()) as bench:
        assert survey.Survey(Experiment(bench)).transfer.loop.settling < 5e-6
