"""Instruments as the last person left them. For tests and benchmarks."""

import random
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from labfit_sim.emulators.awg5200 import SHORTEST, Awg5200, Wave
from labfit_sim.emulators.rack import Emulator
from labfit_sim.emulators.scope import Scope
from labfit_sim.emulators.scpi import Scpi, Setting, _declared
from labfit_sim.emulators.syntax import Refused
from labfit_sim.emulators.trueform import Trueform

UNTOUCHED = {"disconnected"}  # the AWG5200's "all outputs off" is an operator's order


def leave_used(instruments: Iterable[Emulator], seed: int) -> None:
    """Change half of the settings of each oscilloscope and generator, outputs included, and
    leave waveforms, errors and acquisitions behind."""
    draw = random.Random(seed)
    for instrument in instruments:
        if isinstance(instrument, Scpi):
            with instrument.rack.lock:
                _turn_knobs(instrument, draw)
                _leave_work(instrument, draw)
                instrument.complain(-113)


def _turn_knobs(instrument: Scpi, draw: random.Random) -> None:
    for name, setting in _declared(type(instrument)).items():
        if isinstance(setting, Setting) and name not in UNTOUCHED:
            for channel in range(1, instrument.channels + 1 if setting.each else 2):
                if draw.random() < 0.5:
                    with suppress(Refused):
                        instrument.set(name, channel, _value(setting, draw))


def _value(setting: Setting, draw: random.Random) -> str:
    """As it would be typed. The instrument clamps it to its own range."""
    if setting.options:
        return draw.choice(setting.options.split("|"))
    if isinstance(setting.default, bool):
        return draw.choice(["ON", "OFF"])
    if setting.default:
        return str(float(setting.default) * draw.choice([0.01, 0.1, 0.5, 2, 10, 100]))
    return str(draw.uniform(-1, 1))


def _leave_work(instrument: Scpi, draw: random.Random) -> None:
    wave = np.sin(np.arange(SHORTEST, dtype=np.float32) / 20)
    outputs = [n for n in range(1, instrument.channels + 1) if draw.random() < 0.5]
    if isinstance(instrument, Awg5200):
        for n in outputs:
            name = instrument.assigned[n] = draw.choice([f"mine{n}", f"labfit{n}"])
            instrument.waves[name] = Wave(wave.copy(), np.full(SHORTEST, 255, np.uint8))
        instrument.running = bool(outputs) and draw.random() < 0.5
    elif isinstance(instrument, Trueform):
        for n in outputs:
            instrument.waves[n]["MINE"], instrument.selected[n] = wave, "MINE"
    elif isinstance(instrument, Scope):
        instrument.start(single=draw.random() < 0.5)
        if draw.random() < 0.5:
            instrument.stop()
