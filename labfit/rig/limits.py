"""The one gate between volts at a modulator and a generator's codes. It refuses, never clips."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labfit.errors import Remedy
from labfit.rig.errors import LimitError, RigError
from labfit.rig.protocols import FULL_SCALE, Record, load_factor
from labfit.rig.settings import Channel, Nominal, RigSettings
from labfit.settings import si

RAMP_STEPS = 20  # over a source's whole range
NARROWEST_SWING, WIDEST_SWING = 0.45, 100  # half-wave voltages
RESPONSE_SAMPLES, DELAY_SAMPLES = (0.05, 2000), (1, 200_000)


@dataclass(frozen=True)
class Waveform:
    """Volts at the modulator, one for each generator sample, played `repeats` times."""

    volts: NDArray[np.float32]
    repeats: int = 1

    @property
    def samples(self) -> int:
        return len(self.volts) * self.repeats


def require_within(what: str, value: float, low: float, high: float, unit: str) -> None:
    if not low <= value <= high:  # true of NaN as well
        raise LimitError(
            f"{what} would be {si(value, unit)}, outside its limits of {si(low, unit)} to "
            f"{si(high, unit)}, so it was not sent. Lower it, or check the rig file's limits."
        )


def require_plausible(loop: Nominal) -> None:
    """Refuse a slip of a prefix, whose test records would fill the computer's memory."""
    times = [("response_time", loop.response_time, RESPONSE_SAMPLES)]
    for key, time, (least, most) in times + [("delays", d, DELAY_SAMPLES) for d in loop.delays]:
        if not least <= round(samples := time * loop.sample_rate, 6) <= most:
            raise RigError(
                f"loop.{key} has {si(time, 's')}, which is {samples:.3g} samples at "
                f"{si(loop.sample_rate, 'S/s')}; LabFit takes {least:g} to {most:,}. "
                f"Check the units of loop.{key} and loop.sample_rate."
            )


def ramp(start: float, end: float, low: float, high: float) -> list[float]:
    """Steps to `end` that are small beside the limits' range, even from a `start` beyond them."""
    steps = max(1, math.ceil(RAMP_STEPS * abs(end - start) / (high - low)))
    return [float(value) for value in np.linspace(start, end, steps + 1)[1:]]


class Limits:
    """What a channel may play: the rig file's limits and its generator's reach together.

    Until the load is `confirmed`, the volts stay within the limits even into an open circuit.
    """

    def __init__(self, name: str, channel: Channel, peak: float, confirmed: bool) -> None:
        self.name, self.channel, self.peak = name, channel, peak
        reach = peak * load_factor(channel.load) * abs(channel.gain)
        share = 1 if confirmed else load_factor(channel.load) / 2  # of the open-circuit voltage
        self.low = max(channel.min, share * channel.min, -reach)
        self.high = min(channel.max, share * channel.max, reach)
        if not self.low <= channel.rest <= self.high or self.low >= self.high:
            cause = (
                f"which would be {si(channel.rest / share, 'V')} if its load were an open "
                f"circuit. That leaves no range within its limits, so {self._confirm}."
                if abs(channel.rest) < reach
                else f"but its generator reaches only ±{si(reach, 'V')}. "
                "Add an amplifier and state its gain."
            )
            raise RigError(f"Channel {name} rests at {si(channel.rest, 'V')}, {cause}")

    @property
    def swing(self) -> float:
        return min(self.high - self.channel.rest, self.channel.rest - self.low)

    @property
    def full(self) -> "Limits":
        """What the channel could play with its load confirmed."""
        return Limits(self.name, self.channel, self.peak, confirmed=True)

    @property
    def _confirm(self) -> str:
        return (
            f"confirm its load: {Remedy.CONFIRM_LOAD}, or set "
            f"channels.{self.name}.load_confirmed if you are sure of it"
        )

    def require_swing(self, v_pi: float) -> None:
        """Refuse a channel that cannot drive a = πV/Vπ through most of one slope of the sine."""
        swing, least = self.swing, NARROWEST_SWING * v_pi
        if swing < least * (1 - 1e-9):
            remedy = (
                "If v_pi is right, add an amplifier and state its gain, or widen min and max if "
                "the modulator can take it."
            )
            if (full := self.full.swing) > 1.01 * swing:
                gain = "double" if math.isclose(full, 2 * swing) else "widen"
                remedy = f"To {gain} the swing, to ±{si(full, 'V')}, {self._confirm}. {remedy}"
            raise RigError(
                f"The rig is too weak: channel {self.name} swings ±{si(swing, 'V')} at the "
                f"modulator, and needs ±{si(least, 'V')}, {NARROWEST_SWING} times v_pi. {remedy}"
            )
        if swing > WIDEST_SWING * v_pi:
            raise RigError(
                f"Channel {self.name} swings ±{si(swing, 'V')}, over {WIDEST_SWING} times the v_pi "
                f"of {si(v_pi, 'V')}. Check the units of v_pi, min and max."
            )

    def encode(self, waveform: Waveform) -> Record:
        """Codes whose full scale is the allowed range, so that no code can leave it."""
        volts, what = np.asarray(waveform.volts, np.float32), f"Channel {self.name}"
        if volts.ndim != 1 or waveform.samples < 1:
            raise LimitError(f"{what} needs a row of at least one sample, played at least once.")
        low, high = float(np.float32(self.low)), float(np.float32(self.high))
        for extreme in (volts.min(), volts.max()):
            require_within(what, float(extreme), low, high, "V")
        middle, half = (self.high + self.low) / 2, (self.high - self.low) / 2
        if np.abs(volts[[0, -1]] - self.channel.rest).max() > half / FULL_SCALE:
            raise LimitError(
                f"{what} must start and end at its rest voltage, {si(self.channel.rest, 'V')}, "
                "because the generator idles there."
            )
        scaled = volts - np.float32(middle)
        scaled *= np.float32(math.copysign(FULL_SCALE / half, self.channel.gain))
        np.rint(scaled, out=scaled)
        scaled.clip(-FULL_SCALE, FULL_SCALE, out=scaled)  # rounding at a limit must not wrap round
        offset, peak = middle / self.channel.gain, half / abs(self.channel.gain)
        return Record(scaled.astype(np.int16), offset, peak, self.channel.load, waveform.repeats)


def channel_limits(
    settings: RigSettings, peaks: Mapping[str, float] | None = None
) -> dict[str, Limits]:
    """`peaks` holds each generator's `peak` by name. Without it, none falls short of the limits."""
    return {
        name: Limits(
            name,
            channel,
            peaks[channel.generator] if peaks else math.inf,
            settings.simulated or channel.load_confirmed,
        )
        for name, channel in settings.channels.items()
    }


def voltage_ranges(
    settings: RigSettings, peaks: Mapping[str, float] | None = None
) -> dict[str, tuple[float, float]]:
    """What `Bench.voltage_range` gives for each channel, with no instrument."""
    return {name: (one.low, one.high) for name, one in channel_limits(settings, peaks).items()}


def held_back(limits: Mapping[str, Limits]) -> str:
    """What the loads that are not confirmed cost, if anything."""
    ranges = [
        f"{name} plays {si(one.low, 'V', 3)} to {si(one.high, 'V', 3)}, not "
        f"{si(one.full.low, 'V', 3)} to {si(one.full.high, 'V', 3)}"
        for name, one in limits.items()
        if one.high - one.low < 0.99 * (one.full.high - one.full.low)
    ]
    if not ranges:
        return ""
    return (
        f"Until their loads are confirmed, {'; '.join(ranges)}. That narrows the phases and "
        f"weights that training can use. To release a channel, {Remedy.CONFIRM_LOAD}."
    )
