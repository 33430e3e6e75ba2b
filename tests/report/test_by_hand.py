"""The exported volts are played on the simulated bench, and saved as an oscilloscope would."""

from dataclasses import replace

import numpy as np
import pytest

import labfit
from labfit.by_hand.shot import _at_held_phase
from labfit.errors import LabFitError
from labfit.events import Control, Notice
from labfit.rig.connect import connect
from labfit.rig.limits import Waveform
from labfit.shots.ports import Ports
from labfit.shots.sampling import wrapped
from labfit.shots.transfer import Transfer
from labfit.training.plants.adapting import settings_of
from labfit.training.trained import Trained


def play(run, rig, folder, **options):
    """Times and volts, with some idle time on either side."""
    file = folder / f"volts{len(list(folder.iterdir()))}.csv"
    labfit.signals(run, file, **options)
    table = np.genfromtxt(file, delimiter=",", names=True)
    volts = {n: Waveform(np.pad(table[n], 3000).astype("f4")) for n in table.dtype.names[1:]}
    with connect(rig, Trained(run).recipe.nominal(), Control()) as bench:
        trace = bench.retry(lambda: bench.shoot(volts))
    return trace.start + trace.step * np.arange(len(trace.codes)), trace.volts()


def save(path, t, volts):
    """With the trigger's channel first, as it often is."""
    rows = np.column_stack([t, 3.3 * (t > t[len(t) // 3]), volts])
    np.savetxt(path, rows, "%.8e", ",", header="TIME,CH1,CH2", comments="")
    return path


@pytest.fixture(scope="module")
def capture(trained, tmp_path_factory):
    run = trained("digits", "sim:bench:5")
    return run, *play(run, "sim:bench:5", tmp_path_factory.mktemp("capture"))


@pytest.mark.parametrize(
    ("rate", "gain", "clock"), [(62.5e6, 0.07, 1), (12.5e6, 20, 1), (50e6, -1, 1 + 80e-6)]
)
def test_any_trigger_gain_offset_rate_and_clock_will_do(capture, tmp_path, rate, gain, clock):
    run, t, volts = capture
    times = np.arange(t[777], t[-1], 1 / rate)
    file = save(tmp_path / "scope.csv", clock * times - 1e-3, gain * np.interp(times, t, volts) + 2)
    result = labfit.score(run, file)
    assert result.examples == 48
    assert result.score == pytest.approx(result.expected, abs=1.01 / 48)
    assert result.expected > 0.9
    assert result.misfit < (0.03 if rate > 20e6 else 0.06)


@pytest.mark.parametrize("recipe", ["digits", "narma10"])
def test_a_run_on_the_model_can_be_played(trained, tmp_path, recipe):
    run = trained(recipe, "model")
    t, volts = play(run, "sim:ideal", tmp_path, examples=6)
    np.savez(tmp_path / "scope.npz", t=t, volts=volts)
    result = labfit.score(run, tmp_path / "scope.npz", examples=6)
    assert result.misfit < 0.005
    assert result.score == pytest.approx(result.expected, abs=0.01)


@pytest.mark.parametrize("polarity", [1, -1])
def test_polarity_is_told_from_bias(trained, tmp_path, polarity):
    def score(run, phase):
        t, volts = play(run, "sim:ideal", tmp_path, examples=6, phase=phase)
        return labfit.score(run, save(tmp_path / "scope.csv", t, polarity * volts), examples=6)

    assert score(trained("digits", "model", ("network.cycles", 1)), 0).misfit < 0.005
    with pytest.raises(LabFitError, match=r"was -(3\.0[01]|2\.99) rad off"):
        score(trained("digits", "model"), 3)


def test_the_advice_on_the_phase_puts_it_right(trained, tmp_path):
    run, told = trained("digits", "model"), []

    def score(phase):
        file = save(tmp_path / "a.csv", *play(run, "sim:ideal", tmp_path, examples=6, phase=phase))
        return labfit.score(run, file, examples=6, control=Control([told.append]))

    with pytest.raises(LabFitError, match=r"too far from the model.* add -0\.40"):
        score(0.4)
    near = score(0.06)
    assert any("add -0.06" in event.text for event in told if isinstance(event, Notice))
    assert score(0.06 + near.phase).misfit < 0.005


@pytest.mark.parametrize(
    ("spoil", "examples", "message"),
    [
        (lambda t, v: (t[::20], v[::20]), None, "needs at least 10 MS/s"),
        (lambda t, v: (t[: len(t) // 2], v[: len(t) // 2]), None, "Capture all of it"),
        (lambda t, v: (t, np.roll(v, len(t) // 2)), None, "whole shot"),
        (lambda t, v: (t, 0 * v), None, "does not show"),
        (lambda t, v: (t, v), 47, "--examples"),
        (lambda t, v: (t, v[1:]), None, "needs `t`"),
        (lambda t, v: (t, v.clip(*np.quantile(v, [0.2, 0.8]))), None, "It is clipped"),
        (lambda t, v: (t, np.where(t < t.mean(), v, v[::-1])), None, "too far .* Check each"),
    ],
    ids=["slow", "short", "late", "flat", "other examples", "ragged", "clipped", "garbled"],
)
def test_a_trace_that_cannot_give_the_result_is_refused(
    capture, tmp_path, spoil, examples, message
):
    run, *trace = capture
    t, volts = spoil(*trace)
    np.savez(tmp_path / "scope.npz", t=t, volts=volts)
    with pytest.raises(LabFitError, match=message):
        labfit.score(run, tmp_path / "scope.npz", examples=examples)


def test_a_rig_file_sets_the_volts_and_their_limits(trained, tmp_path):
    run = trained("digits", "model")
    with connect("sim:ideal", Trained(run).recipe.nominal(), Control()) as bench:
        settings = bench.settings

    def export(name, changes):
        (rig := tmp_path / f"{name}.toml").write_text(settings.changed(changes).to_toml())
        return labfit.signals(run, tmp_path / f"{name}.npz", rig, examples=2)

    plain, amplified = export("plain", {}), export("amplified", {"channels.J.gain": 10})
    np.testing.assert_allclose(10 * amplified["J"], plain["J"], atol=1e-6)
    with pytest.raises(LabFitError, match="its drive has less range"):
        export("weak", {"channels.J.max": "0.1 V", "channels.J.min": "-0.1 V"})
    with pytest.raises(LabFitError, match="a delay differs"):
        export("other", {"loop.delays.0": "7 us"})
    assert len(list(tmp_path.glob("*.npz"))) == 2


@pytest.mark.parametrize(("phase", "advised"), [(1, 7.5), (-1, 1.5)])
def test_the_bias_that_the_operator_is_told_to_set_is_within_its_limits(phase, advised):
    bias = {"address": "COM3", "min": "0 V", "max": "9 V", "start": "8.5 V"}
    rig = settings_of("sim:host", labfit.Recipe.find("digits")).changed({"bias": bias})
    weak = Ports(rig, {"J": (-rig.v_pi / 2, rig.v_pi / 2)})  # so that the drive cannot wrap
    drifted = replace(Transfer.nominal(rig), phase=phase * np.pi / 4, bias=8.5, bias_v_pi=4)
    held = _at_held_phase(drifted, weak)
    assert held.bias == pytest.approx(advised)
    assert wrapped(drifted.phase_at(held.bias)) == pytest.approx(0, abs=1e-12)
