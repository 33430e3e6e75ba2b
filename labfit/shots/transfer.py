"""What volts do on a rig, and the volts that make it play the signals that were asked for.

Only what has a safe inverse is undone here: gains, nulls, latencies and static curves. The twin
carries the rest.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from labfit.model.blocks import Fibre
from labfit.model.loop import LoopModel, Range, Reach
from labfit.model.signals import Array, Signals
from labfit.rig.errors import LimitError
from labfit.rig.events import Layout
from labfit.rig.frames import frame_weights, shot_J
from labfit.rig.limits import Waveform
from labfit.rig.settings import BiasSettings, Nominal, RigSettings
from labfit.shots.ports import Ports
from labfit.shots.sampling import delayed, wrapped

HEADROOM = 0.98  # of an arm's range is offered, so that drift between shots refuses nothing
DRIFT_SHARE, MOST_DRIFT = 0.1, 0.5  # of a weak channel's range, and radians, kept to follow drift
USUAL_GAIN = 1.5  # of a fibre that has not been measured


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
    slope: float  # M a volt at the null; negative if the channel inverts
    null: float  # the volts for M = 0
    low: float  # the volts between which the curve is known
    high: float
    curve: float = 0.0
    skew: float = 0.0  # seconds by which the channel arrives after J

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


def nominal_model(loop: Nominal) -> LoopModel:
    model = LoopModel.paper(loop.response_time, loop.delays, loop.high_pass)
    if loop.feedback != "fixed":
        return model
    return replace(
        model, delays=(), fibres=tuple(Fibre(delay, USUAL_GAIN) for delay in loop.delays)
    )


def largest_weights(reaches: Array) -> tuple[float, ...]:
    """An arm with next to no negative range is a plain intensity modulator."""
    least, most = reaches.T
    largest = np.where(-least < 0.1 * most, most, np.minimum(-least, most))
    return tuple(map(float, HEADROOM * largest))


@dataclass(frozen=True)
class Transfer:
    """A rig's parameters, nominal or measured. J's polarity and latency are the reference."""

    loop: LoopModel  # from the channels' radians and weights on, at phase 0 and power 1
    v_pi: float
    b_v_pi: float  # negative if the channel inverts, and 0 if there is none
    arms: tuple[Arm, ...]
    gain: float  # the oscilloscope's volts at x = 1 and power 1
    offset: float = 0.0
    phase: float = 0.0  # with the bias source at `bias`
    power: float = 1.0
    latency: float = 0.0
    b_skew: float = 0.0
    bias: float = 0.0
    bias_v_pi: float = 0.0  # 0 if the bias source is not to be moved
    known: float = math.inf  # radians of drive up to which a driver's curve was measured
    held: float = 0.0  # the phase that the twin has, as long as drift can be made up for

    @classmethod
    def nominal(cls, rig: RigSettings) -> Self:
        channels = [rig.channels[name] for name in rig.arms]
        arms = tuple(Arm(1 / c.volts_per_weight, c.rest, c.min, c.max) for c in channels)
        b_v_pi = rig.v_pi * ("b" in rig.channels)
        return cls(nominal_model(rig.loop), rig.v_pi, b_v_pi, arms, rig.detector_volts)

    @property
    def skew(self) -> float:
        return max(map(abs, [self.b_skew, *(arm.skew for arm in self.arms)]))

    def phase_at(self, bias: float | None) -> float:
        """The operating point with the bias source at these volts."""
        if bias is None or not self.bias_v_pi:
            return self.phase
        return self.phase + math.pi * (bias - self.bias) / self.bias_v_pi

    def holding_bias(self, now: float, limits: BiasSettings) -> tuple[float, bool] | None:
        """The volts within its limits that bring the bias source from `now` to the held phase.

        With them, whether they are a period away from the nearest, which is out of range.
        """
        target = now - wrapped(self.phase_at(now) - self.held) * self.bias_v_pi / math.pi
        for volts in (target, target - 2 * self.bias_v_pi, target + 2 * self.bias_v_pi):
            if limits.min <= volts <= limits.max:
                return volts, volts != target
        return None

    def reaches(self, ports: Ports) -> Array:
        """The least and the greatest M of each arm, at the present power: (arms, 2)."""
        arms = zip(self.arms, ports.settings.arms, strict=True)
        return self.power * np.reshape([arm.reach(*ports.ranges[k]) for arm, k in arms], (-1, 2))

    def wraps(self, ports: Ports) -> bool:
        """Whether whole periods may be dropped from the drive. No filter or curve may see that."""
        plain = replace(self.loop, pedestals=()).is_paper
        return plain and bool(np.ptp(ports.ranges["J"]) > 2.001 * self.v_pi)

    def room(self, ports: Ports) -> float:
        """The radians of drift that a constant in the drive can make up for."""
        if self.wraps(ports):
            return math.pi
        if self.loop.driver.high_pass or self.loop.generator.high_pass:
            return 0.0
        low, high = self._angles(ports, self._carrier(ports))
        return min(DRIFT_SHARE * min(-low, high), MOST_DRIFT)

    def model(self, ports: Ports, bias: float | None = None) -> LoopModel:
        """The twin: the loop that the rig is under `waveforms`."""
        loop = replace(self.loop, max_weights=largest_weights(self.reaches(ports)))
        if self.wraps(ports):
            return replace(loop, pedestals=())
        carrier, room, lift = self._carrier(ports), self.room(ports), self._lift(ports)
        low, high = self._angles(ports, carrier)
        b, drift = (low - lift + room, high - lift - room), self._drift(bias)
        return replace(
            loop,
            fibres=tuple(Fibre(fibre.delay, fibre.gain * self.power) for fibre in loop.fibres),
            pedestals=tuple(pedestal / self.power for pedestal in loop.pedestals),
            skews=tuple(
                max(skew - early, 0)
                for skew, early in zip(self._skews(ports), self._advances(ports), strict=True)
            ),
            offset=lift,
            phase=self.held + (drift - min(max(drift, -room), room)),
            reach=Reach(b, b, True) if carrier == "J" else Reach(self._angles(ports, "J"), b),
        )

    def waveforms(
        self, ports: Ports, signals: Signals, layout: Layout, bias: float | None
    ) -> dict[str, Waveform]:
        """A record for each channel: the whole shot for J, and one frame for the others."""
        cell, rig, wraps = signals.clock.cell, ports.settings, self.wraps(ports)
        J, (b, M) = shot_J(signals, layout), frame_weights(signals, layout)
        volts, (b_early, *advances) = {}, self._advances(ports)
        for name, arm, weight, (least, most), early in zip(
            rig.arms, self.arms, M, self.reaches(ports), advances, strict=True
        ):
            for extreme in (weight.min(), weight.max()):
                if not least <= extreme <= most:
                    raise LimitError(
                        f"{name} can play weights from {least:.3g} to {most:.3g}, not "
                        f"{extreme:.3g}. Widen the channel's limits, or restrict the weights with "
                        "network.max_weight or network.non_negative."
                    )
            volts[name] = arm.volts(delayed(weight / self.power, -early / cell))
        if wraps:
            b -= wrapped(self.phase_at(bias))
            b -= np.dot(self.loop.pedestals or [0] * len(M), M) / self.power
        else:
            room = self.room(ports)
            b += self._lift(ports) - min(max(self._drift(bias), -room), room)
        if self._carrier(ports) == "b":
            volts["b"] = _drive(ports, "b", delayed(b, -b_early / cell), self.b_v_pi, wraps)
        else:
            J += b.astype(np.float32)
            if "b" in rig.channels:
                volts["b"] = np.full_like(b, rig.channels["b"].rest)
        volts["J"] = _drive(ports, "J", J.ravel(), self.v_pi, wraps)
        for name, record in volts.items():
            record[0] = record[-1] = rig.channels[name].rest
        return {
            name: Waveform(volts[name].astype(np.float32, copy=False), 1 if name == "J" else len(J))
            for name in rig.channels
        }

    def _skews(self, ports: Ports) -> list[float]:
        return [self.b_skew * (self._carrier(ports) == "b"), *(arm.skew for arm in self.arms)]

    def _advances(self, ports: Ports) -> list[float]:
        """Seconds by which b and each M_d are played early.

        A part of a sample blurs their steps, so a twin that can carry that part does.
        """
        rate, skews = ports.settings.loop.sample_rate, self._skews(ports)
        return skews if self.wraps(ports) else [math.floor(s * rate + 0.03) / rate for s in skews]

    def _angles(self, ports: Ports, name: str) -> Range:
        """Short of the limits by more than rounding."""
        scale = 0.9999 * math.pi / (self.v_pi if name == "J" else self.b_v_pi)
        low, high = sorted(scale * swing for swing in ports.swings(name))
        return max(low, -self.known), min(high, self.known)

    def _carrier(self, ports: Ports) -> str:
        """The channel that plays b. One that is too weak for it is left at rest."""
        if not self.b_v_pi or ports.settings.loop.feedback == "host":
            return "J"
        low, high = self._angles(ports, "b")
        return "b" if (high - low > math.tau if self.wraps(ports) else min(-low, high) > 1) else "J"

    def _drift(self, bias: float | None) -> float:
        return wrapped(self.phase_at(bias) - self.held)

    def _lift(self, ports: Ports) -> float:
        """A constant that brings the held phase nearer to a slope's middle, if it passes."""
        most = min(map(abs, self._angles(ports, self._carrier(ports)))) / 3 * bool(self.room(ports))
        return -min(max(math.remainder(self.held, math.pi), -most), most)


def _drive(ports: Ports, name: str, angle: Array, v_pi: float, wraps: bool) -> Array:
    """Turn radians into volts, in place. If it `wraps`, whole periods are dropped to fit."""
    (low, high), period = ports.ranges[name], 2 * abs(v_pi)
    angle *= v_pi / math.pi
    angle += ports.settings.channels[name].rest
    slack = 1e-5 * (high - low)  # rounding must not carry a sample past a limit
    low, high = low + slack, high - slack
    if wraps and (angle.min() < low or angle.max() > high):
        above, below = angle > high, angle < low
        angle[above] = high - (high - angle[above]) % period
        angle[below] = low + (angle[below] - low) % period
    return angle
