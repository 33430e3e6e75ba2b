"""Measuring the volts at a modulator on a spare oscilloscope input, to confirm its load."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tomlkit

from labfit.errors import LabFitError
from labfit.events import Control
from labfit.files import replacing
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.rig.limits import Waveform
from labfit.rig.protocols import load_factor
from labfit.rig.settings import RigSettings
from labfit.settings import si

TOLERANCE = 0.05  # of the volts: an oscilloscope's gain is good to about 3%
PLATEAU = 20e-6  # seconds at each level, for cables and amplifiers to settle
LEVELS = (0, 1, -1, 1, -1, 0)


@dataclass(frozen=True)
class Load:
    channel: str
    sent: float  # volts peak to peak, as the rig file has them
    measured: float

    def __str__(self) -> str:
        return (
            f"Channel {self.channel} should swing {si(self.sent, 'V', 3)}, and swings "
            f"{si(self.measured, 'V', 3)}."
        )


def instructions(rig: Path, channel: str, scope_input: int) -> str:
    """What the operator must do first. It refuses a channel or an input that cannot be used."""
    _for_measuring(RigSettings.read(rig), channel, scope_input)
    return (
        f"Put a tee at the input that channel {channel} drives, after any amplifier, and leave "
        f"that input connected. Cable the tee to oscilloscope input {scope_input}, with a short "
        "cable and no probe or terminator. The laser and the bias will not be turned on."
    )


def confirm_load(rig: Path, channel: str, scope_input: int, control: Control) -> Load:
    """Set the channel's `load_confirmed` in the file if its volts are as stated, or else raise."""
    settings = RigSettings.read(rig)
    load = _measure(_for_measuring(settings, channel, scope_input), channel, control)
    ratio, stated = load.measured / load.sent, settings.channels[channel]
    is_right = abs(ratio - 1) <= TOLERANCE
    if is_right != stated.load_confirmed:
        document = tomlkit.parse(rig.read_text(encoding="utf-8-sig"))
        document["channels"][channel]["load_confirmed"] = is_right
        with replacing(rig) as draft:
            draft.write_text(document.as_string(), "utf-8")
    if is_right:
        return load
    if abs(ratio * load_factor(stated.load) / 2 - 1) <= TOLERANCE:
        advice = 'It drives a high impedance. If the modulator is connected, set load to "1 Mohm".'
    elif abs(ratio * load_factor(stated.load) - 1) <= TOLERANCE:
        advice = 'It drives 50 ohms. If no terminator was added, set load to "50 ohm".'
    elif ratio < 0:
        advice = "It is inverted. Change the sign of its gain."
    else:
        advice = f"Check the cable to input {scope_input}, and the channel's load and gain."
    raise RigError(f"{load} Its load is not confirmed. {advice}")


def _for_measuring(settings: RigSettings, name: str, scope_input: int) -> RigSettings:
    """The generators and the spare input alone. The channel counts as unconfirmed."""
    if settings.script:
        raise LabFitError("A script answers for its own volts, so there is no load to confirm.")
    if name not in settings.channels:
        raise LabFitError(f"There is no channel {name!r}. Use {', '.join(settings.channels)}.")
    if scope_input in (settings.scope.channel, settings.scope.trigger):
        raise LabFitError(f"Input {scope_input} has the detector or the trigger. Use a spare one.")
    channel, J = settings.channels[name], settings.channels["J"]
    changes: dict[str, object] = {"laser": None, "bias": None, "simulated": False}
    changes |= {"scope.channel": scope_input, "scope.load": "1 Mohm"}
    changes |= {"detector_volts": f"{max(-channel.min, channel.max)} V"}
    changes |= {"v_pi": f"{(J.max - J.min) / 100} V"}  # a J that is too weak yet may be measured
    for key, each in settings.channels.items():
        if key == name or not each.load_confirmed:  # so may one whose rest is too far out yet
            share = load_factor(each.load) / 2
            middle = (max(each.min, share * each.min) + min(each.max, share * each.max)) / 2
            changes[f"channels.{key}.rest"] = f"{min(max(middle, each.min), each.max)} V"
    return settings.changed(changes | {f"channels.{name}.load_confirmed": False})


def _measure(settings: RigSettings, name: str, control: Control) -> Load:
    rate, rest = settings.loop.sample_rate, settings.channels[name].rest
    hold = max(round(PLATEAU * rate), 20)
    with connect(settings, settings.loop, control) as bench:
        low, high = bench.voltage_range(name)
        peak = min(high - rest, rest - low) / 2  # room for a wrong gain as well
        shot = {name: Waveform(np.repeat(rest + peak * np.array(LEVELS, np.float32), hold))}
        bench.retry(lambda: bench.shoot(shot))  # to fit the oscilloscope's range
        trace = bench.retry(lambda: bench.shoot(shot))
    place = (trace.start + trace.step * np.arange(len(trace.codes))) * rate / hold
    levels = [trace.volts()[np.abs(place - i - 0.5) < 0.25].mean() for i in range(len(LEVELS))]
    return Load(name, 2 * peak, float(np.dot(levels, LEVELS)) / 2)
