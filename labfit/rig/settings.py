"""The rig file: instruments, channels, nominal values and limits."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from labfit.settings import BACKSLASHES, Amps, Hertz, Ohms, SampleRate, Seconds, Settings, Volts

Feedback = Literal["modulated", "fixed", "host"]
SCRIPT_WIRING = ("generator", "output", "load", "load_confirmed", "gain")  # left to a script


class Nominal(Settings):
    """What the loop was built to be. Calibration measures what it is."""

    feedback: Feedback = "modulated"
    """`modulated`: a multiplier weights each delay. `fixed`: fibres of constant gain. `host`: no
    fibre, so the computer closes the loop."""
    sample_rate: SampleRate = Field(40e6, gt=0)
    """The generators' sample rate."""
    response_time: Seconds = Field(200e-9, gt=0)
    """Roughly the time constant of the slowest part of the loop."""
    delays: tuple[Annotated[Seconds, Field(gt=0)], ...] = (6.3e-6, 10e-6, 12.3e-6)
    """The delay of each fibre; on a modulated loop, in the order of the channels M1, M2, ..."""
    high_pass: Hertz = Field(0, ge=0)
    """Corner of a high-pass inside the loop; 0 if it is DC-coupled."""
    node_time: Seconds = Field(100e-9, gt=0)
    """Length of a node. A simulated bench's delays are off by a node or two."""

    @model_validator(mode="after")
    def _check_feedback(self) -> Self:
        if self.feedback == "host" and self.delays:
            raise ValueError('feedback = "host" is for a bench with no fibre; write delays = []')
        if self.feedback == "fixed" and not (self.delays and "delays" in self.model_fields_set):
            raise ValueError('feedback = "fixed" needs its fibre, as in delays = ["20.9 us"]')
        return self

    def leeway(self, delay: float) -> float:
        """How far a real delay may be from this stated one."""
        return max(5 * self.node_time, 0.02 * delay)


class Connection(Settings):
    address: str = Field(min_length=1, max_length=300)
    """A VISA resource name, or a serial port."""
    driver: str | None = None
    """The driver's name. Left out, it is chosen by the instrument's identity."""
    timeout: Seconds = Field(5, gt=0, le=120)
    """How long to wait for a reply."""


class ScopeSettings(Connection):
    channel: int = Field(1, ge=1, le=8)
    """The input that sees the detector."""
    trigger: Annotated[int, Field(ge=1, le=8)] | Literal["external"] = 2
    """The input that sees the leading generator's trigger output."""
    trigger_level: Volts = 0.5
    """Level of the trigger's rising edge."""
    load: Ohms = Field(1e6, gt=0)
    """Input impedance of the detector's channel."""

    @model_validator(mode="after")
    def _check_inputs(self) -> Self:
        if self.trigger == self.channel:
            raise ValueError("trigger and channel are the same input; give the trigger its own")
        if self.load not in (50, 1e6):
            raise ValueError('load must be "50 ohm" or "1 Mohm"')
        return self


class ScriptSettings(Settings):
    """Your own Python functions, in place of the generators and the oscilloscope."""

    file: str = Field(min_length=1, max_length=300)
    """The file that defines `shoot` and `off`, counted from the rig file's folder."""
    memory: int = Field(1_000_000, ge=1000, le=100_000_000)
    """The most samples in a shot."""
    timeout: Seconds = Field(30, gt=0, le=3600)
    """How long `shoot` or `off` may take."""

    @field_validator("file")
    @classmethod
    def _refuse_escapes(cls, file: str) -> str:
        if min(file) < " ":
            raise ValueError(BACKSLASHES)
        return file

    def path(self, rig_file: Path) -> Path:
        return (rig_file.parent / Path(self.file).expanduser()).resolve()


class BiasSettings(Connection):
    min: Volts
    """Lowest voltage that the modulator's bias port may see."""
    max: Volts
    """Highest voltage that the modulator's bias port may see."""
    start: Volts
    """Where the bias is set before the first shot."""
    max_current: Amps = Field(0.01, ge=0.001, le=5)
    """Current limit of the bias source."""
    ramp: Seconds = Field(2, ge=0, le=600)
    """Time to ramp from min to max."""

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if not self.min <= self.start <= self.max or self.min == self.max:
            raise ValueError("min must be below max, and start between them")
        return self


class LaserSettings(Connection):
    current: Amps = Field(ge=0)
    """Operating current."""
    max_current: Amps = Field(gt=0)
    """Current limit, also written to the controller. At most 5 A."""
    ramp: Seconds = Field(2, ge=0, le=600)
    """Time to ramp from zero to max_current."""
    needs_cooler: bool = True
    """Set it to false only if the laser is meant to run with the controller's cooler off."""
    needs_temperature_protection: bool = True
    """Set it to false only if the controller's temperature protection is meant to be off."""

    @model_validator(mode="after")
    def _check_limit(self) -> Self:
        if self.max_current > 5:
            raise ValueError('max_current is over 5 A; if you mean milliamps, write as in "80 mA"')
        if self.current > self.max_current:
            raise ValueError("current is above max_current; lower it")
        return self


class Channel(Settings):
    """A generator output and what it drives. Volts are those at the modulator."""

    generator: str
    """The generator's name in this file."""
    output: int = Field(ge=1, le=8)
    """The generator's output number."""
    load: Ohms = Field(gt=0)
    """The impedance that the output drives."""
    load_confirmed: bool = False
    """True once `load` is known to be right. Until then the channel plays only what would stay
    within its limits into an open circuit: half of its range at 50 ohm."""
    gain: float = 1
    """Voltage gain between the generator and the modulator, as a ratio; negative if it inverts."""
    rest: Volts = 0
    """Voltage between records."""
    min: Volts
    """Lowest voltage that the modulator may see."""
    max: Volts
    """Highest voltage that the modulator may see."""
    volts_per_weight: Volts = Field(1, gt=0)
    """For an M channel: roughly the voltage that gives M = 1."""

    @model_validator(mode="before")
    @classmethod
    def _require_limits(cls, values: object) -> object:
        if isinstance(values, dict) and not {"min", "max"} <= set(values):
            raise ValueError("it has no limits; set min and max from the modulator's data sheet")
        return values

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if not self.min <= self.rest <= self.max or self.min == self.max:
            raise ValueError("min must be below max, and rest between them")
        if not self.gain:
            raise ValueError("gain cannot be 0; it is a ratio, not decibels, so write 1 for none")
        return self


class RigSettings(Settings):
    """A bench. Channels are J, b, and M1, M2, ... for the arms; without b, J carries J + b."""

    format: Literal[1] = 1
    """Version of the rig file format."""
    name: str = "My bench"
    """Shown in the app and in reports."""
    simulated: bool = False
    """For emulated instruments, or a script that only computes: results are labelled simulated,
    loads count as confirmed, and ramps do not wait. It is refused with any real instrument."""
    v_pi: Volts = Field(gt=0)
    """Roughly the half-wave voltage of the neuron's modulator."""
    detector_volts: Volts = Field(1, gt=0)
    """Roughly the oscilloscope's voltage at x = 1."""
    retries: int = Field(6, ge=0, le=100)
    """How often a shot is repeated after a fault, before the run stops."""
    loop: Nominal
    script: ScriptSettings | None = None
    generators: dict[str, Connection] = Field(min_length=1)
    """The first one leads: it triggers the others and the oscilloscope."""
    scope: ScopeSettings
    bias: BiasSettings | None = None
    laser: LaserSettings | None = None
    channels: dict[str, Channel]

    @property
    def arms(self) -> list[str]:
        """The channels that weight the delays."""
        count = len(self.loop.delays) if self.loop.feedback == "modulated" else 0
        return [f"M{d + 1}" for d in range(count)]

    @property
    def connections(self) -> dict[str, Connection]:
        """Every instrument with a driver, by its label in messages, which starts with its role."""
        generators = {f"generator {name}": unit for name, unit in self.generators.items()}
        every = {"laser": self.laser, **generators, "bias": self.bias, "scope": self.scope}
        if self.script:
            every = {"laser": self.laser, "bias": self.bias}
        return {label: connection for label, connection in every.items() if connection}

    @model_validator(mode="before")
    @classmethod
    def _wire_script(cls, values: Any) -> Any:
        """A script stands in for one generator and the oscilloscope, so that the rest of LabFit
        sees an ordinary rig. Its volts are those at the modulator, so its loads are confirmed."""
        if not (isinstance(values, dict) and values.get("script") is not None):
            return values
        if {"generators", "scope"} & set(values):
            raise ValueError("[script] takes the place of [generators] and [scope]; remove those")
        channels = values.get("channels")
        channels = dict(channels) if isinstance(channels, dict) else {}
        for output, (name, channel) in enumerate(channels.items(), 1):
            if not isinstance(channel, dict):
                continue
            if {"generator", "output"} & set(channel) or channel.get("gain", 1) != 1:
                raise ValueError(
                    f"a script is given the volts at the modulator, so channels.{name} has no "
                    "generator, output or gain; apply any gain in the script"
                )
            if output > 8:
                raise ValueError("a script can have at most 8 channels")
            wiring = {"generator": "script", "output": output, "load_confirmed": True}
            channels[name] = channel | wiring | {"load": "50 ohm"}
        stand_in = {"address": "script"}
        return values | {
            "generators": {"script": stand_in},
            "scope": stand_in,
            "channels": channels,
        }

    @model_serializer(mode="wrap")
    def _unwire_script(self, serialise: SerializerFunctionWrapHandler) -> Any:
        values = serialise(self)
        if self.script:
            for table in (values, *values.get("channels", {}).values()):
                for key in ("generators", "scope", *SCRIPT_WIRING):
                    table.pop(key, None)
        return values

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        if set(self.channels) - {"b"} != {"J", *self.arms}:
            needed, kind = ", ".join(["J", *self.arms]), self.loop.feedback
            why = "" if kind == "modulated" else f", since a {kind} loop has no M channels"
            raise ValueError(f"channels must be {needed} and optionally b{why}")
        taken: dict[tuple[str, int], str] = {}
        for name, channel in self.channels.items():
            if channel.generator not in self.generators:
                raise ValueError(
                    f"channels.{name}.generator must be one of {', '.join(self.generators)}, "
                    f"not {channel.generator!r}"
                )
            other = taken.setdefault((channel.generator, channel.output), name)
            if other != name:
                raise ValueError(f"channels {other} and {name} share an output; give each its own")
        if idle := set(self.generators) - {generator for generator, _ in taken}:
            raise ValueError(f"generators.{min(idle)} drives no channel; remove it")
        return self

    @model_validator(mode="after")
    def _check_simulated(self) -> Self:
        """A copy of a served file is refused early. `Bench` then asks the instruments."""
        addresses = [unit.address for unit in (*self.generators.values(), self.scope)]
        local = r"^sim:|^script$|127\.0\.0\.1|localhost"
        if self.simulated and not all(re.search(local, address) for address in addresses):
            raise ValueError("simulated is true, but these are real instruments; remove that line")
        return self
