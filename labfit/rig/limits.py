"""The one gate between volts at a modulator and a generator's codes. It refuses, never clips."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labfit.rig.errors import LimitError, RigError
from labfit.rig.protocols import FULL_SCALE, Record, load_factor
from labfit.rig.settings import Channel, Nominal
from labfit.settings import si

RAMP_STEPS = 20  # over a source's whole range
WIDEST_SWING = 100  # half-wave voltages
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
    """Small steps to `end`, all within the limits even if `start` is not."""
    start = min(max(start, low), high)
    steps = max(1, math.ceil(RAMP_STEPS * abs(end - start) / (high - low)))
    return [float(value) for value in np.linspace(start, end, steps + 1)[1:]]


class Limits:
    """What a channel may play: the rig file's limits and its generator's reach together."""

    def __init__(self, name: str, channel: Channel, peak: float) -> None:
        self.name, self.channel = name, channel
        reach = peak * load_factor(channel.load) * abs(channel.gain)
        self.low, self.high = max(channel.min, -reach), min(channel.max, reach)
        if not self.low <= channel.rest <= self.high or self.low >= self.high:
            raise RigError(
                f"Channel {name} rests at {si(channel.rest, 'V')}, but its generator reaches only "
                f"±{si(reach, 'V')}. Add an amplifier and state its gain."
            )

    @property
    def half(self) -> tuple[float, float]:
        """Half of the range, which stays within the limits if a wrong load doubles the volts.

        It moves away from 0 V only as far as it must to hold the rest voltage.
        """
        rest, width = self.channel.rest, (self.high - self.low) / 2
        start = min(max(self.low / 2, self.low, rest - width), rest, self.high - width)
        return start, start + width

    def require_swing(self, v_pi: float) -> None:
        """Refuse a channel that cannot drive a = πV/Vπ through ±2π."""
        swing = min(self.high - self.channel.rest, self.channel.rest - self.low)
        if swing < 2 * v_pi * (1 - 1e-9):
            raise RigError(
                f"The rig is too weak: channel {self.name} swings ±{si(swing, 'V')} at the "
                f"modulator, and ±2π takes ±{si(2 * v_pi, 'V')}, twice v_pi. If v_pi is right, "
                "add an amplifier and state its gain, or widen min and max if the modulator can "
                "take it."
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
