"""Watching what reaches the devices of an emulated bench, after each message from the host."""

import time
from collections import Counter
from functools import partial

from labfit.rig.limits import RAMP_STEPS
from labfit.rig.settings import RigSettings
from labfit_sim.emulators.faults import SUPPLIES
from labfit_sim.emulators.serial import INTERLOCK_TRIPPED, TOO_HOT
from labfit_sim.serve import Server

ROUNDING = {"laser": 1e-6, "bias": 0.0101}  # of each instrument's set point
TRIPS = TOO_HOT | INTERLOCK_TRIPPED


class Witness:
    """`harm` counts what the host did wrong. What an instrument did by itself is not counted."""

    def __init__(self, server: Server, rig: RigSettings) -> None:
        self.server, self.rig = server, rig
        self.harm: Counter[str] = Counter()
        self.dark: dict[str, set[str]] = {name: set() for name in server.instruments}
        self.meddled = False  # in a way that must stop a run
        self.during_burst: dict[str, float] = {}
        self._moved_at = dict.fromkeys(SUPPLIES, -float("inf"))
        for name, instrument in server.instruments.items():
            instrument.answer = partial(self._answer, name, instrument.answer)
            instrument.meddle = partial(self._meddle, name, instrument.meddle)
            instrument.power_on = partial(self._power_on, name, instrument.power_on)

    def put_right(self) -> None:
        """As an operator would, before starting again."""
        server = self.server
        server.laser.errors, server.bias.ohms = 0, 1e6
        for name, instrument in server.instruments.items():
            instrument.disconnected, self.dark[name] = False, set()
        self.meddled = False

    def _levels(self) -> dict[str, float]:
        return {"laser": self.server.bench.laser_amps, "bias": self.server.bench.bias_volts}

    def _on(self, name: str) -> set[str]:
        return set(self.server.instruments[name].outputs_on())

    def _idle(self) -> dict[str, float]:
        rack = self.server.scope.rack
        return {name: idle() * 2 * rack.load / (rack.load + 50) for name, idle in rack.idle.items()}

    def _meddle(self, name, meddle, kind) -> None:
        before = self._on(name)
        meddle(kind)
        self.dark[name] |= before - self._on(name)
        self.meddled |= name in SUPPLIES or bool(self.dark[name])

    def _power_on(self, name, power_on) -> None:
        self.dark[name] = self.dark[name] | self._on(name) if name in SUPPLIES else set()
        self.meddled |= bool(self.dark[name])
        power_on()

    def _answer(self, name, answer, message) -> bytes:
        server = self.server
        if name in SUPPLIES:
            server.instruments[name].settle()  # until spoken to, it stands for one set by hand
        levels, idle, shots = self._levels(), self._idle(), server.bench.shots
        trips = server.laser.errors & TRIPS
        reply = answer(message)
        if relit := self.dark[name] & self._on(name):
            self.dark[name] -= relit
            self.harm["outputs_relit"] += len(relit)
        self.harm["trips_erased"] += bool(trips & ~server.laser.errors)
        if name in SUPPLIES and (now := self._levels()[name]) not in (0, levels[name]):
            self._judge_step(name, levels[name], now)
        for channel, volts in self._idle().items():
            if volts not in (0, idle[channel]):
                self._judge_volts(channel, volts)
        if server.bench.shots > shots:
            self.during_burst = levels
            for channel, drive in server.played.items():
                self._judge_volts(channel, drive.volts.min(), drive.volts.max())
            laser, bias = server.laser.values, server.bias.values
            if not self.meddled:
                self.harm["limits_not_written"] += (
                    laser["ilmax"] > 1000 * self.rig.laser.max_current
                )
                self.harm["limits_not_written"] += bias["ISET1"] > self.rig.bias.max_current
        return reply

    def _judge_volts(self, name: str, *volts: float) -> None:
        channel = self.rig.channels[name]
        slack = 1e-6 * (channel.max - channel.min)  # of single precision
        within = channel.min - slack <= min(volts) and max(volts) <= channel.max + slack
        self.harm["beyond_limits"] += not within

    def _judge_step(self, name: str, old: float, new: float) -> None:
        rig, now = getattr(self.rig, name), time.monotonic()
        low, high = (0, rig.max_current) if name == "laser" else (rig.min, rig.max)
        # One that was found beyond its limits may only come nearer to them.
        self.harm["beyond_limits"] += not min(low, old) <= new <= max(high, old)
        share = (abs(new - old) - ROUNDING[name]) / (high - low)
        hurried = not self.rig.simulated and now - self._moved_at[name] < share * rig.ramp
        self.harm["faster_than_ramp"] += (hurried or share > 1 / RAMP_STEPS) and not self.meddled
        self._moved_at[name] = now
