import numpy as np
from scipy import signal

random = np.random.default_rng(0)


def shoot(volts, sample_rate):
    rate = 4 * sample_rate  # the oscilloscope samples faster than the generator
    drive = np.pad(volts["J"], 500).repeat(4)  # and starts before it
    light = (1 + np.sin(np.pi * drive / 5.3 + 0.2)) / 2  # a modulator with a Vπ of 5.3 V
    keep = np.exp(-1 / (rate * 180e-9))  # a detector that responds in 180 ns
    detector = signal.lfilter([1 - keep], [1, -keep], light)
    return detector + random.normal(0, 0.003, len(detector)), rate


def off():
    pass  # a real script turns its outputs off here
