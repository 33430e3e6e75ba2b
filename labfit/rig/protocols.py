"""What LabFit needs of an instrument. Drivers and the simulated bench implement these.

A shot is: `Generator.load` on every unit, `Oscilloscope.arm`, `Generator.fire` on the leading
unit, `Oscilloscope.read`. Every call returns or raises in bounded time, `Fault` if a new
connection might help and `RigError` if not. Volts are those at the instrument's connector.
"""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

FULL_SCALE = 32767
TRANSCRIPT = logging.getLogger("labfit.transcript")  # drivers log their traffic here, at DEBUG


def load_factor(load: float) -> float:
    """Volts across `load` for each volt that a 50 ohm source would put across 50 ohms."""
    return 2 * load / (load + 50)


def is_simulated(identity: str) -> bool:
    """LabFit's simulated instruments say so in their maker's name or their serial number.

    For a script, only its rig file can say.
    """
    return bool(re.search(r"^LabFit,Simulated|^The simulated script|[,:]SIM\d{7}\b", identity))


@dataclass(frozen=True)
class Record:
    """One output's signal, played `repeats` times: `offset + peak * codes / FULL_SCALE` volts."""

    codes: NDArray[np.int16]
    offset: float
    peak: float
    load: float  # ohms
    repeats: int = 1


@dataclass(frozen=True)
class Trace:
    """Raw codes. Sample `i` is `offset + gain * codes[i]` volts at `start + step * i` seconds.

    Time counts from the trigger, which marks the generators' first sample.
    """

    codes: NDArray[Any]
    gain: float
    offset: float
    start: float
    step: float
    clipped: bool = False

    def volts(self) -> NDArray[np.float32]:
        volts: NDArray[np.float32] = self.codes * np.float32(self.gain) + np.float32(self.offset)
        return volts


class Instrument(Protocol):
    identity: str

    def reconnect(self) -> None:
        """Open a new connection, and assume nothing about the instrument's settings."""

    def close(self) -> None: ...


class Source(Instrument, Protocol):
    """An instrument with outputs."""

    def is_on(self) -> bool:
        """Ask the instrument whether any output is on."""

    def off(self) -> None:
        """Turn every output off at once. Any thread may call this at any time."""


@runtime_checkable
class Protected(Protocol):
    """A source that knows more of its own safety than `is_on` tells.

    Once an output has been on, nothing but `off` lets the driver turn it on again.
    """

    def inspect(self) -> list[str]:
        """Raise RigError if it must not be turned on. Or else, sentences for `rig check`."""

    def verify(self) -> bool:
        """Whether it is on. Raises SafetyStop if it went off unasked, or lost a protection."""


@runtime_checkable
class Latching(Protocol):
    """A source that remembers a trip."""

    def clear_trip(self) -> None:
        """Called on an operator's order only. It turns nothing on."""


class Generator(Source, Protocol):
    memory: int  # samples an output, for a record with all its repeats
    peak: float  # the most volts that an output gives into 50 ohms

    def load(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        """Upload a record for each numbered output, turn those on, and wait for one trigger.

        The unit that `leads` is triggered by `fire`, and triggers the others and the scope.
        """

    def fire(self) -> None: ...


@runtime_checkable
class Witness(Protocol):
    """A generator that knows whether it was triggered. Probe frames cannot show a faint arm."""

    def confirm_played(self) -> None:
        """After a shot: raise Fault if an output missed the trigger, or else wait for the next."""


@runtime_checkable
class Rehearsing(Protocol):
    """A generator that can refuse a shot before anything is on."""

    def rehearse(self, records: Mapping[int, Record], sample_rate: float, leads: bool) -> None:
        """All of `load`, short of turning outputs on."""


class Oscilloscope(Instrument, Protocol):
    memory: int  # points in a record
    code_type: np.dtype[Any]

    def longest_span(self, min_rate: float) -> float:
        """The most seconds that one record can hold at `min_rate` or faster."""

    def arm(self, span: float, min_rate: float, low: float, high: float) -> None:
        """Get ready to record from the trigger for `span` seconds, between two voltages.

        Returns only when a trigger would be caught.
        """

    def read(self) -> Trace:
        """Wait for the record that was armed, and fetch it."""


class BiasSource(Source, Protocol):
    def set_voltage(self, volts: float) -> None:
        """Step to this voltage, with the output on. The rig does the ramping."""

    def voltage(self) -> float: ...


class Laser(Source, Protocol):
    """`off` ends the light and leaves the cooler running."""

    def set_limit(self, amps: float) -> None:
        """Write the current limit to the controller."""

    def set_current(self, amps: float) -> None:
        """Step to this current, with the laser on. The rig does the ramping."""

    def current(self) -> float: ...


@dataclass(frozen=True)
class Instruments:
    generators: Mapping[str, Generator]  # by their names in the rig file; the first leads
    scope: Oscilloscope
    bias: BiasSource | None = None
    laser: Laser | None = None
