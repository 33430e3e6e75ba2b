from dataclasses import replace

import numpy as np
import pytest

from labfit.model.solver import respond
from labfit.rig.errors import LimitError, RigError
from labfit.rig.events import Shot
from labfit.rig.frames import shot_samples, shot_signals
from labfit.shots.alignment import sample_x
from labfit_calibration.tracking import TrackedRig

SEVEN = tuple(np.linspace(1.03e-6, 18.7e-6, 7))


@pytest.mark.parametrize(
    ("nominal", "shape"),
    [
        ({}, {}),
        ({}, {"cycles": 1, "batch": 1}),
        ({"delays": ()}, {"nodes": 3}),
        ({"delays": SEVEN}, {"cycles": 5}),
        ({"delays": (4.3e-6, 5.3e-6)}, {"nodes": 50, "cycles": 100, "periodic": True}),
        ({"delays": (0.31e-6,)}, {"nodes": 2, "cycles": 1, "periodic": True}),
        ({"sample_rate": 130e6}, {"hold": 13}),
    ],
)
def test_the_ideal_bench_plays_the_equations_uncalibrated(lab, nominal, shape):
    unit = lab("sim:ideal", **nominal)
    rig = TrackedRig(unit.bench, None)
    assert unit.misfit(rig, unit.signals(rig, **shape)) < 0.002


@pytest.mark.parametrize("without", [(), ("b",), ("b", "bias")])
@pytest.mark.parametrize("periodic", [False, True])
def test_a_calibrated_bench_plays_its_twin_to_the_noise(lab, without, periodic):
    unit = lab("sim:bench:1", without=without)
    rig = unit.calibrated()
    assert unit.misfit(rig, unit.signals(rig, cycles=4, periodic=periodic)) < 0.009


def test_drives_beyond_the_range_play_modulo_a_period(lab):
    unit = lab("sim:bench:2")
    rig = unit.calibrated()
    signals = unit.signals(rig)
    signals = replace(signals, J=30 * signals.J, b=signals.b + 25)
    assert unit.misfit(rig, signals) < 0.012
    played = [waveform.volts for waveform in rig._player.played.values()]
    assert played and all(np.abs(v).max() <= 5 and v[0] == v[-1] == 0 for v in played)


def test_an_arm_plays_up_to_its_limit_and_refuses_more(lab):
    unit = lab("sim:bench:2", {"channels.M1.max": "1.2 V"})
    rig = unit.calibrated()
    signals, limits = unit.signals(rig, cycles=2), np.array(rig.model.max_weights)[:, None]
    assert limits[0] < 1.7 < limits[1]
    assert unit.misfit(rig, replace(signals, M=np.sign(signals.M) * limits)) < 0.015
    fired = unit.sim.shots
    with pytest.raises(LimitError, match="M1 can play weights from"):
        rig.measure(replace(signals, M=np.sign(signals.M) * limits * 1.05))
    assert unit.sim.shots == fired


def test_an_arm_of_one_sign_plays_non_negative_weights_only(lab):
    unit = lab("sim:bench:2", {"channels.M1.min": "-0.2 V"})
    unit.change(nulls=(0.06, 0, 0))
    rig = unit.calibrated()
    signals = unit.signals(rig)
    assert rig.model.max_weights[0] > 2
    assert unit.misfit(rig, replace(signals, M=np.abs(signals.M))) < 0.009
    with pytest.raises(LimitError, match="non_negative"):
        rig.measure(signals)


def test_J_carries_b_if_the_b_channel_spans_less_than_a_period(lab):
    unit = lab("sim:bench:2", {"channels.b.min": "-0.5 V", "channels.b.max": "0.5 V"})
    assert unit.misfit(unit.calibrated()) < 0.009


def test_a_shot_event_rebuilds_signals_and_x_that_obey_the_delay_equation(lab):
    unit = lab("sim:ideal", delays=(6.31e-6, 12.34e-6))
    rig = TrackedRig(unit.bench, None)
    rig.measure(signals := unit.signals(rig, batch=2))
    (shot,) = unit.of(Shot)
    (J, b, M), x, cell = shot_signals(shot.signals, shot.layout), sample_x(shot), 25e-9
    assert len(x) == shot_samples(signals.clock, False, 2, rig.model)
    t = np.arange(len(x)) * cell
    echoes = [np.interp(t + cell / 2 - delay, t, x) for delay in signals.delays]
    f = np.sin(J + b + np.sum(M * echoes, axis=0))
    np.testing.assert_allclose(x[1:], (f + (x - f) * np.exp(-1 / 8))[:-1], atol=0.04)
    assert np.std(x[1:] - (f + (x - f) * np.exp(-1 / 8))[:-1]) < 0.004


def test_a_batch_beyond_the_memory_is_split_in_order(lab):
    unit = lab("sim:ideal")
    rig, unit.bench.capacity = TrackedRig(unit.bench, None), 12_000
    signals = unit.signals(rig, batch=20)
    np.testing.assert_allclose(
        rig.measure(signals, training=False), respond(rig.model, signals), atol=0.01
    )
    assert rig.shots == {"calibration": 5, "evaluation": 4} and len(unit.of(Shot)) == 4
    unit.bench.capacity = 2_000
    with pytest.raises(RigError, match="One example"):
        rig.measure(signals)


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_stale_record_is_shot_again(lab, calibrated):
    unit = lab("sim:bench:3")
    rig = unit.calibrated() if calibrated else TrackedRig(unit.bench, None)
    rig.measure(signals := unit.signals(rig))
    stale, read = [unit.of(Shot)[0].trace], unit.scope.read
    unit.scope.read = lambda: stale.pop() if stale else read()
    rig.measure(signals)
    first, second = unit.of(Shot)
    assert "stale" in unit.log and second.trace is not first.trace


@pytest.mark.parametrize("name", ["sim:bench:4", "sim:harsh:4"])
@pytest.mark.parametrize("channel", ["b", "M1", "M3"])
def test_a_channel_that_did_not_play_is_shot_again(lab, name, channel):
    unit = lab(name)
    rig = unit.calibrated()
    unit.rewire(lambda drives: {key: drives[key] for key in drives if key != channel}, shots=2)
    assert unit.misfit(rig) < 0.026
    assert unit.log.count(f"{channel} did not play") == 2 and len(unit.of(Shot)) == 1


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_healthy_rig_raises_no_alarm(lab, calibrated):
    unit = lab("sim:harsh:7", drift=True)
    rig = unit.calibrated() if calibrated else TrackedRig(unit.bench, None)
    before = dict(rig.shots)
    for seed in range(150):
        signals, size = unit.signals(rig, batch=1, seed=seed), 2 * 0.5 ** (seed % 10)
        rig.measure(replace(signals, b=size * signals.b, M=size * signals.M))
    assert not unit.log and rig.shots == {"training": 150} | before
