"""Naming what is wrong with a rig that cannot be calibrated."""

import math
from collections.abc import Mapping

from labfit.rig.errors import RigError
from labfit.rig.settings import RigSettings
from labfit.settings import si
from labfit.shots.scaling import DRIVE_TOLERANCE, WEIGHT_TOLERANCE
from labfit_calibration.experiment import Effect

# Chance gives correlations up to about 0.25, and a working channel over 0.5.
DEAD = 0.33


class CalibrationError(RigError):
    """The rig is not as its file describes it, or does not obey the loop's equation."""


def check_neuron(swings: Mapping[str, float]) -> None:
    """Raise unless J drives the neuron, given the volts of response to each channel alone."""
    driving = [name for name, swing in swings.items() if swing > 0.7 * max(swings.values())]
    if "J" in driving:
        return
    if arms := [name for name in driving if name != "b"]:
        raise _swapped("J", arms[0], f"{arms[0]} drives the neuron and J does not")
    if driving:
        raise CalibrationError("J is dead, though b drives the neuron. Check J's output and cable.")
    raise CalibrationError(
        "No light reaches the detector: no channel changes the oscilloscope's trace. Check that "
        "the laser is on, then the fibres and the detector's cable."
    )


def check_channels(rig: RigSettings, effects: Mapping[str, Effect]) -> None:
    """Raise unless b adds to a(t), and each arm weights x at about its stated delay."""
    live = {name: effect for name, effect in effects.items() if effect.strength >= DEAD}
    found = {name: effect.delay for name, effect in live.items() if effect.delay}
    stated = dict(zip(rig.arms, rig.loop.delays, strict=True))

    def near(delay: float, arm: str) -> bool:
        return abs(delay - stated[arm]) <= rig.loop.leeway(stated[arm])

    if adding := [arm for arm in rig.arms if arm in live and arm not in found]:
        raise _swapped("b", adding[0], f"{adding[0]} drives the neuron, not an arm")
    if "b" in found:
        raise _swapped("b", "an arm", f"b weights x from {si(found['b'], 's', 3)} earlier")
    if dead := [name for name in effects if name not in live]:
        if len(dead) > 1 and set(dead) >= set(rig.arms):
            raise CalibrationError(
                f"{', '.join(dead)} are all dead, or lost in the noise. Check the laser's current "
                "and the light that reaches the detector, then the generators and the arms' fibre."
            )
        raise CalibrationError(
            f"{' and '.join(dead)} {'is' if len(dead) == 1 else 'are'} dead: driving it does not "
            "change x. Check the generator output, its cable, its modulator and its fibre."
        )
    wrong = [arm for arm in rig.arms if not near(found[arm], arm)]
    for arm in wrong:
        for other in wrong:
            if near(found[arm], other):
                evidence = (
                    f"{arm} weights the delay of {si(stated[other], 's')}, which is {other}'s"
                )
                raise _swapped(arm, other, evidence)
    if wrong:
        arm = wrong[0]
        raise CalibrationError(
            f"The delay of {arm} measures {si(found[arm], 's', 3)}, far from the stated "
            f"{si(stated[arm], 's')}. Check its fibre, or correct loop.delays in the rig file."
        )


def check_strength(rig: RigSettings, channel: str, slope: float) -> None:
    """Raise if a volt does far more than stated: then the limits may not protect the modulator."""
    if channel in rig.arms:
        key, tolerance = f"channels.{channel}.volts_per_weight", WEIGHT_TOLERANCE
        stated, seen = rig.channels[channel].volts_per_weight, 1 / abs(slope)
    else:
        key, tolerance, stated, seen = "v_pi", DRIVE_TOLERANCE, rig.v_pi, math.pi / abs(slope)
    if (factor := stated / seen) > tolerance:
        raise RigError(
            f"{channel} acts {factor:.1f} times as strongly as the rig file says, so its modulator "
            f"may see more than its limits. Check the channel's load (a high impedance doubles the "
            f"volts) and gain. If they are right, set {key} to {si(seen, 'V', 2)}."
        )


def check_fit(rig: RigSettings, what: str, residual: float, floor: float) -> None:
    """Raise if a misfit is more than noise, and a grid as coarse as this rig's, can explain."""
    grid = 0.05 / (rig.loop.response_time * rig.loop.sample_rate)
    if not residual <= math.hypot(3 * floor, grid, 0.02):
        raise CalibrationError(
            f"The rig does not obey the loop's equation: on {what} the fit misses x by "
            f"{residual:.3f} rms, where the noise is {floor:.3f}. Check that no amplifier "
            "saturates, that x is filtered before it is delayed and weighted, and that v_pi and "
            "loop.response_time in the rig file are roughly right."
        )


def _swapped(one: str, other: str, evidence: str) -> CalibrationError:
    return CalibrationError(
        f"The channels {one} and {other} seem to be swapped: {evidence}. Exchange their cables, "
        "or their outputs in the rig file."
    )
