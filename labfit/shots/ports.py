"""A rig as volts need it described. No instrument is open."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from labfit.rig.bench import Bench
from labfit.rig.limits import voltage_ranges
from labfit.rig.settings import RigSettings


@dataclass(frozen=True)
class Ports:
    settings: RigSettings
    ranges: Mapping[str, tuple[float, float]]  # the volts that each channel may play

    @classmethod
    def of(cls, rig: Bench | RigSettings) -> Self:
        """An open bench also knows how far its generators reach."""
        if isinstance(rig, RigSettings):
            return cls(rig, voltage_ranges(rig))
        return cls(rig.settings, {name: rig.voltage_range(name) for name in rig.settings.channels})

    def swings(self, channel: str) -> tuple[float, float]:
        """The ends of a channel's range, in volts from its rest."""
        (low, high), rest = self.ranges[channel], self.settings.channels[channel].rest
        return low - rest, high - rest
