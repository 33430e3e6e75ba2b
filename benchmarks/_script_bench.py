"""A made-up bench for a script rig: one modulator and one detector, with no trigger."""

from pathlib import Path

import numpy as np
from scipy import signal

rng = np.random.default_rng(int(Path(__file__).with_name("unit.txt").read_text()))
V_PI, PHASE, CORNER = rng.uniform(5, 5.6), rng.uniform(-0.6, 0.6), rng.uniform(0.7e6, 1e6)
READ_OUT, FINE = 62.5e6, 6


def shoot(volts, sample_rate):
    assert len(volts["J"]) <= 65_536 and np.abs(volts["J"]).max() <= 4.8
    Path(__file__).with_name("state.txt").write_text("on")
    fine = FINE * sample_rate
    drive = np.repeat(np.pad(volts["J"], rng.integers(500, 8000, 2)), FINE)
    drive = signal.sosfilt(signal.butter(2, 9e6, fs=fine, output="sos"), drive)
    light = (1 + np.sin(np.pi * drive / V_PI + PHASE)) / 2
    detector = signal.cheby1(3, 0.5, CORNER, fs=fine, output="sos")
    seen = signal.sosfilt(detector, light, zi=signal.sosfilt_zi(detector) * light[0])[0]
    times = np.arange(rng.random(), len(seen) - 1, fine / READ_OUT)
    record = 1.6 * np.interp(times, np.arange(len(seen)), seen)
    return record + rng.normal(0, 0.006, len(record)), READ_OUT


def off():
    Path(__file__).with_name("state.txt").write_text("off")
