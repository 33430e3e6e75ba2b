"""What volts do on a rig, and the volts that make it play the signals that were asked for:

a = π·(V_J − rest)/v_pi + π·(V_b − rest)/b_v_pi + phase + Σ_d M_d(V_d)·(power·x + pedestal_d)
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from labfit.model.loop import LoopModel
from labfit.model.signals import Array, Signals
from labfit.rig.bench import Bench
from labfit.rig.errors import LimitError
from labfit.rig.events import Layout
from labfit.rig.frames import frame_weights, shot_J
from labfit.rig.limits import Waveform
from labfit.shots.sampling import delayed, wrapped

HEADROOM = 0.98  # of an arm's range is offered, so that drift between shots refuses nothing


def bent(volts: Array, curve: float, inverse: bool = False) -> Array:
    """sin(√curve·volts)/√curve: a modulator's curve, or a straight line if `curve` is 0."""
    root = math.sqrt(abs(curve))
    if not root:
        return volts
    forth, back = (np.sin, np.arcsin) if curve > 0 else (np.sinh, np.arcsinh)
    bent: Array = (back if inverse else forth)(root * volts) / root
    return bent


@dataclass(frozen=True)
class Arm:
    delay: float
    slope: float  # M a volt at the null; negative if the channel inverts
    null: float  # the volts for M = 0
    low: float  # the volts between which the curve is known
    high: float
    curve: float = 0
    pedestal: float = 0
    skew: float = 0  # seconds by which the channel arrives after J

    def weight(self, volts: Array) -> Array:
        return self.slope * bent(volts - self.null, self.curve)

    def volts(self, weight: Array) -> Array:
        return self.null + bent(weight / self.slope, self.curve, inverse=True)

    def reach(self, low: float, high: float) -> Array:
        """The least and the greatest M that it plays between two voltages."""
        swings = np.array([max(low, self.low), min(high, self.high)]) - self.null
        if self.curve > 0:  # stop short of the crest, where the inverse is steep
            swings = swings.clip(-1.45 / math.sqrt(self.curve), 1.45 / math.sqrt(self.curve))
        return np.sort(0.9999 * self.weight(self.null + swings))


@dataclass(frozen=True)
class Transfer:
    """A rig's parameters, nominal or measured. J's polarity and latency are the reference."""

    v_pi: float
    b_v_pi: float  # negative if the channel inverts
    response_time: float
    high_pass: float
    arms: tuple[Arm, ...]
    gain: float  # the oscilloscope's volts at x = 1 and power 1
    offset: float = 0
    phase: float = 0  # with the bias source at `bias`
    power: float = 1
    latency: float = 0
    b_skew: float = 0
    noise: float = 0
    bias: float = 0
    bias_v_pi: float = 0  # 0 if the bias source is not to be moved

    @classmethod
    def nominal(cls, bench: Bench) -> Self:
        rig, loop = bench.settings, bench.settings.loop
        channels = [rig.channels[name] for name in rig.arms]
        arms = tuple(
            Arm(delay, 1 / channel.volts_per_weight, channel.rest, channel.min, channel.max)
            for delay, channel in zip(loop.delays, channels, strict=True)
        )
        return cls(rig.v_pi, rig.v_pi, loop.response_time, loop.high_pass, arms, rig.detector_volts)

    @property
    def skew(self) -> float:
        return max(map(abs, [self.b_skew, *(arm.skew for arm in self.arms)]))

    def phase_at(self, bias: float | None) -> float:
        """The operating point with the bias source at these volts."""
        if bias is None or not self.bias_v_pi:
            return self.phase
        return self.phase + math.pi * (bias - self.bias) / self.bias_v_pi

    def reaches(self, bench: Bench) -> Array:
        """The least and the greatest M of each arm, at the present power: (arms, 2)."""
        arms = zip(self.arms, bench.settings.arms, strict=True)
        reaches = [arm.reach(*bench.voltage_range(name)) for arm, name in arms]
        return self.power * np.reshape(reaches, (-1, 2))

    def model(self, bench: Bench) -> LoopModel:
        """The plain loop that the rig becomes under `waveforms`."""
        delays = tuple(arm.delay for arm in self.arms)
        least, most = self.reaches(bench).T
        # An arm with next to no negative range is a plain intensity modulator.
        largest = np.where(-least < 0.1 * most, most, np.minimum(-least, most))
        limits = tuple(map(float, HEADROOM * largest))
        paper = LoopModel.paper(self.response_time, delays, self.high_pass)
        return replace(paper, noise=self.noise, max_weights=limits)

    def waveforms(
        self, bench: Bench, signals: Signals, layout: Layout, bias: float | None
    ) -> dict[str, Waveform]:
        """A record for each channel: the whole shot for J, and one frame for the others."""
        cell, rig = signals.clock.cell, bench.settings
        J, (b, M) = shot_J(signals, layout), frame_weights(signals, layout)
        volts = {}
        for name, arm, weight, (least, most) in zip(
            rig.arms, self.arms, M, self.reaches(bench), strict=True
        ):
            for extreme in (weight.min(), weight.max()):
                if not least <= extreme <= most:
                    raise LimitError(
                        f"{name} can play weights from {least:.3g} to {most:.3g}, not "
                        f"{extreme:.3g}. Widen the channel's limits, or restrict the weights with "
                        "network.max_weight or network.non_negative."
                    )
            volts[name] = arm.volts(delayed(weight / self.power, -arm.skew / cell))
            b -= weight * (arm.pedestal / self.power)
        b -= wrapped(self.phase_at(bias))
        if "b" in rig.channels and np.ptp(bench.voltage_range("b")) > 2.001 * abs(self.b_v_pi):
            volts["b"] = _drive(bench, "b", delayed(b, -self.b_skew / cell), self.b_v_pi)
        else:  # only a channel that spans a period can play every b
            J += b.astype(np.float32)
            if "b" in rig.channels:
                volts["b"] = np.full_like(b, rig.channels["b"].rest)
        volts["J"] = _drive(bench, "J", J.ravel(), self.v_pi)
        for name, record in volts.items():
            record[0] = record[-1] = rig.channels[name].rest
        return {
            name: Waveform(volts[name].astype(np.float32, copy=False), 1 if name == "J" else len(J))
            for name in rig.channels
        }


def _drive(bench: Bench, name: str, angle: Array, v_pi: float) -> Array:
    """Turn radians into volts, in place. Whole periods are dropped where the range needs it."""
    (low, high), period = bench.voltage_range(name), 2 * abs(v_pi)
    angle *= v_pi / math.pi
    angle += bench.settings.channels[name].rest
    slack = 1e-5 * (high - low)  # rounding must not carry a sample past a limit
    low, high = low + slack, high - slack
    if high - low >= period and (angle.min() < low or angle.max() > high):
        above, below = angle > high, angle < low
        angle[above] = high - (high - angle[above]) % period
        angle[below] = low + (angle[below] - low) % period
    return angle
