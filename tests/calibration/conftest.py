from dataclasses import replace

import numpy as np
import pytest

from labfit.events import Control, Notice
from labfit.model.signals import Clock, Signals
from labfit.model.solver import respond
from labfit.rig.bench import Bench
from labfit.rig.settings import Nominal
from labfit_calibration.calibrating import calibrate
from labfit_calibration.tracking import TrackedRig
from labfit_sim.in_process import open_bench


class Lab:
    """A simulated bench whose rig file, cables and model a test can change."""

    def __init__(self, name, rig=None, without=(), path=None, drift=False, **nominal):
        settings, instruments = open_bench(name, Nominal(**nominal))
        settings = settings.changed(rig or {})
        channels = {key: value for key, value in settings.channels.items() if key not in without}
        settings = settings.model_copy(update={"channels": channels})
        if "bias" in without:
            instruments.bias.set_voltage(settings.bias.start)
            settings = settings.model_copy(update={"bias": None})
            instruments = replace(instruments, bias=None)
        self.events, self.sim, self.scope = [], instruments.scope.bench, instruments.scope
        self.bench = Bench(name, settings, instruments, Control([self.events.append]), path)
        if not drift:
            self.change(preset=replace(self.sim.truth.preset, phase_drift=0, power_drift=0))

    def change(self, **truth):
        self.sim.truth = replace(self.sim.truth, **truth)

    def rewire(self, change, shots=None):
        """Pass the cables' drives through `change`, always or for the next few shots."""
        fire, first = self.sim.fire, self.sim.shots

        def rewired(drives, rate):
            active = shots is None or self.sim.shots < first + shots
            return fire(change(dict(drives)) if active else drives, rate)

        self.sim.fire = rewired

    def calibrated(self, tracking=True):
        return TrackedRig(self.bench, calibrate(self.bench), tracking)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def log(self):
        return "\n".join(
            notice.text for notice in self.of(Notice) if "Detector:" not in notice.text
        )

    def signals(self, rig, nodes=100, cycles=3, batch=4, periodic=False, hold=4, seed=0):
        rng, delays = np.random.default_rng(seed), rig.model.delays
        layers, driven = (1, cycles) if periodic else (cycles - 1, 1)
        clock = Clock(1 / self.bench.settings.loop.sample_rate, nodes * hold, cycles)
        J, b = rng.normal(size=(nodes, driven, batch)), rng.normal(0, 0.4, (layers, nodes))
        M = rng.uniform(-1, 1, (layers, len(delays), nodes))
        reach = rig.model.reach
        if reach.J:  # a weak drive, which J and b may have to share
            J, b = J.clip(*np.multiply(reach.J, 0.7)), b.clip(*np.multiply(reach.b, 0.3))
        return Signals(clock, delays, J.astype(np.float32), b, M, periodic)

    def misfit(self, rig, signals=None):
        """The rms difference between the rig and its twin."""
        signals = signals or self.signals(rig)
        return np.sqrt(np.mean((rig.measure(signals) - respond(rig.model, signals)) ** 2))


@pytest.fixture
def lab():
    labs = []
    yield lambda *args, **kwargs: labs.append(Lab(*args, **kwargs)) or labs[-1]
    for each in labs:
        each.bench.close()
