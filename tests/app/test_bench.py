"""The Bench panel as a generator and an oscilloscope, on every kind of rig."""

import numpy as np
import pytest

from labfit.data.traces.read import read_timed
from labfit.measurements.playing import has_settled
from labfit.rig.settings import RigSettings

# A modulator with a Vπ of 2 V, found at a random place in a record of another rate.
SCRIPT = """
import numpy as np
random = np.random.default_rng(0)
def shoot(volts, rate):
    J = np.pad(volts["J"], (random.integers(100, 3000), 500))
    seen = np.interp(np.arange(0, len(J), 0.8), np.arange(len(J)), np.sin(np.pi / 2 * J + 0.4))
    return LIGHT * seen + random.normal(0, 0.05, len(seen)), rate / 0.8
def off(): pass
"""
RIG = {
    "v_pi": "2 V",
    "loop": {"feedback": "host", "delays": []},
    "script": {"file": "mine.py", "memory": 65536},
    "channels": {"J": {"min": "-3 V", "max": "3 V"}},
}


@pytest.fixture
def bench(operator):
    operator.window.bench.reveal()
    return operator.window.bench


def play(operator, shape=None, **numbers):
    bench = operator.window.bench
    operator.settle()
    if shape:
        bench.generator.shape.setCurrentText(shape)
    for name, value in numbers.items():
        getattr(bench if name == "averages" else bench.generator, name).setValue(value)
    operator.do(bench, "Play once")
    assert not operator.error
    return bench.shown.played


def use_script(operator, folder, light):
    (folder / "mine.py").write_text(f"LIGHT = {light}{SCRIPT}")
    (folder / "mine.toml").write_text(RigSettings.parse(RIG).to_toml(), encoding="utf-8")
    operator.window.open(folder / "mine.toml")
    operator.click(operator.window.bench, "Play once")
    operator.answer("Drive the real rig")
    operator.settle()


def misfit_of_a_sine(curve, v_pi):
    angle = np.pi * curve.x / v_pi
    basis = np.column_stack([np.sin(angle), np.cos(angle), np.ones(len(angle))])
    return np.std(curve.y - basis @ np.linalg.lstsq(basis, curve.y)[0]) / curve.y.std()


def test_any_channel_plays_what_was_asked_and_the_spectrum_shows_it(operator, bench):
    operator.session.choose_rig("sim:ideal")
    rig = operator.session.settings_of(operator.session.rig)
    bench.generator.channel.setCurrentText("b")
    played = play(operator, "Sine", frequency=50e3, amplitude=0.05, offset=0.02, periods=20)
    assert (played.volts["b"].min(), played.volts["b"].max()) == pytest.approx((-0.03, 0.07), 1e-3)
    (line,) = bench.scope.spectrum.lines
    rms = 0.05 * np.pi / rig.v_pi * rig.detector_volts / 2**0.5
    assert line.x[line.y.argmax()] == pytest.approx(50e3, rel=0.01)
    assert line.y.max() == pytest.approx(20 * np.log10(rms), abs=0.2)

    bench.generator.channel.setCurrentText("M2")
    played = play(operator, "Pulses", duty=25, amplitude=0.3)
    assert np.mean(played.volts["M2"] > 0.2) == pytest.approx(0.25, abs=0.001)
    played = play(operator, "One example")
    assert [line.label for line in bench.scope.drive.lines][:5] == ["J", "b", "M1", "M2", "M3"]


def test_what_cannot_be_played_is_refused_with_its_cause(operator, bench):
    generator, instruments = bench.generator, None
    for changes, words in (
        ({generator.offset: generator.offset.maximum()}, "outside its limits"),
        ({generator.offset: 0, generator.frequency: 1}, "Raise the frequency"),
    ):
        for field, value in changes.items():
            field.setValue(value)
        operator.do(bench, "Play")
        instruments = instruments or operator.session.worker.opened
        assert words in operator.error and operator.session.worker.opened is instruments


def test_only_a_slow_sweep_draws_the_curve_and_a_long_latency_does_not_bend_it(operator, bench):
    lags, curves = [], []
    for latency in "1us", "19us":
        operator.session.choose_rig(f"sim:host:2:latency={latency},ac_coupling=0Hz")
        lags.append(play(operator).lag)
        curves.append(bench.scope.curve.lines[0].y)
    assert lags[1] - lags[0] == pytest.approx(18e-6, abs=0.3e-6)
    assert np.std(curves[1] - curves[0]) < 0.1 * np.std(curves[0])
    for shape, frequency in ("Square", 1e4), ("Pulses", 1e4), ("Noise", 1e4), ("Sine", 2e6):
        play(operator, shape, frequency=frequency)
        assert bench.scope.trace.lines and not bench.scope.curve.lines
    operator.session.choose_rig("sim:fixed")
    play(operator, "Triangle")
    assert "closed loop" in bench.scope.curve.title.text() and bench.generator.channel.count() == 1


def test_a_trace_never_stands_beside_other_settings_but_a_reference_does(operator, bench):
    play(operator)
    operator.do(bench, "Set reference")
    for field in bench.bias.box, bench.laser.box, bench.generator.amplitude:
        play(operator)
        assert len(bench.scope.trace.lines) == 2
        field.setValue(0.9 * field.value() + 0.1)
        operator.settle()
        for plot in bench.scope.trace, bench.scope.spectrum, bench.scope.curve:
            assert [line.label for line in plot.lines] == ["reference"]
        assert bench.scope.figures["swing"].value.text() == "–"
    operator.do(bench, "Clear reference")
    assert not bench.scope.trace.lines


def test_a_script_rig_is_averaged_without_a_trigger_and_plays_in_the_dark(
    operator, bench, tmp_path
):
    use_script(operator, tmp_path, light=1)
    assert misfit_of_a_sine(bench.scope.curve.lines[0], 2) < 0.08
    played = play(operator, "Sine", frequency=2e5, amplitude=1, averages=16)
    t = played.trace.start + played.trace.step * np.arange(len(played.trace.codes))
    truth = np.sin(np.pi / 2 * np.sin(2 * np.pi * 2e5 * (t - played.cell / 2)) + 0.4)
    assert played.averaged == 16 and np.std(played.trace.volts() - truth) < 0.025
    operator.do(bench, "Find quadrature")
    assert "+0.40 rad from quadrature" in operator.log or "+0.39 rad" in operator.log

    use_script(operator, tmp_path, light=0)
    assert not operator.error and 0 < bench.scope.trace.lines[0].y.std() < 0.06


def test_a_saved_trace_has_units_opens_with_named_figures_and_plays_again(
    operator, bench, tmp_path
):
    played = play(operator, "Square", amplitude=0.5, periods=1)
    for command in "Save trace", "Open trace":
        operator.click(bench, command)
        operator.pick(tmp_path / "trace.csv")
        operator.settle()
    assert (tmp_path / "trace.csv").read_text().startswith("time (s),J (V),simulated detector (V)")
    t, (_, (_, seen)) = read_timed(tmp_path / "trace.csv")
    assert seen == pytest.approx(played.trace.volts(), abs=1e-6)
    first, second = bench.scope.figures["swing"].value.text().split(",  ")
    assert first.startswith("J") and first.endswith(": 1 V") and "detector" in second

    operator.click(bench, "Load waveform")
    operator.pick(tmp_path / "trace.csv")
    operator.settle()
    again, first = play(operator).volts["J"], played.volts["J"]
    assert len(again) * played.cell == pytest.approx(np.ptp(t), rel=0.01)
    assert np.sum(again > 0.4) == pytest.approx(np.sum(first > 0.4), abs=2)


def test_one_button_finds_quadrature_and_playing_goes_on(operator, bench):
    bench.bias.box.setValue(bench.bias.box.value() + 1.5)
    operator.settle()
    full = play(operator).response()
    bench.generator.amplitude.setValue(0.1)
    operator.click(bench, "Play")
    operator.wait(lambda: bench.shown and operator.session.live)
    operator.click(bench, "Find quadrature")
    operator.wait(lambda: "quadrature" in operator.log and operator.session.live)
    operator.do(bench, "Hold")
    played, opened = play(operator), operator.session.worker.opened
    middle = (full.max() + full.min()) / 2
    assert abs(played.response().mean() - middle) < 0.03 * np.ptp(full) < abs(full[-5] - middle)
    assert (
        bench.bias.value() == pytest.approx(opened.bias)
        and "bias" in operator.session.worker.moved()
    )


def test_a_warm_up_waits_for_a_trend_to_end_but_not_for_noise(operator):
    random, minute = np.random.default_rng(0), np.linspace(0, 1, 30)
    noise, steady = random.normal(0, 1e-3, 30), np.ones(30)
    assert has_settled(0.01 * minute + noise, steady + noise)
    assert has_settled(np.cumsum(random.normal(0, 0.03, 30)), steady)
    assert not has_settled(0.1 * minute + noise, steady)
    assert not has_settled(noise, steady + 0.03 * minute + noise)
    operator.do(operator.window, "Warm up")
    assert "has warmed up" in operator.log and operator.session.worker.connected
