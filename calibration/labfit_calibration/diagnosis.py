"""Naming what is wrong with a rig that cannot be calibrated, and only on evidence."""

from collections.abc import Mapping

from labfit.rig.errors import RigError
from labfit.rig.settings import RigSettings
from labfit.settings import si
from labfit_calibration.fitting.least_squares import Fit
from labfit_calibration.fitting.shapes import lag
from labfit_calibration.twin.guesses import Effect, Pulse
from labfit_calibration.twin.takes import Estimate

# Chance gives a coherence of up to 0.04. A J cable on an arm's modulator gives one too, but a
# poorer one than on the neuron's.
COHERENT, CLEAR = 0.08, 0.6
ALIVE = 6.5  # standard deviations; chance gives up to about 5 among all delays and skews
FIBRES_LEAVE = 0.85  # at most this share of the misfit, if they feed anything back
# How many times as strongly as stated a channel may act. A wrong load doubles the volts, but an
# arm's modulator may be weak and bends over, so that less of that shows.
DRIVE_TOLERANCE, WEIGHT_TOLERANCE = 1.5, 1.35


class ChannelError(RigError):
    """Something is wrong with one channel, or with the light."""

    def __init__(self, text: str, channel: str = "J") -> None:
        super().__init__(text)
        self.channel = channel


class CalibrationError(ChannelError):
    """The rig is not wired as its file describes it, or is dark."""


def check_neuron(pulses: Mapping[str, Pulse]) -> None:
    """Raise unless J drives the neuron, given the response to each channel alone."""
    swings = {name: each.swing for name, each in pulses.items() if each.coherence >= COHERENT}
    driving = [name for name, swing in swings.items() if swing > 0.6 * max(swings.values())]
    if "J" in driving:
        return
    if arms := [name for name in driving if name != "b"]:
        raise _swapped("J", arms[0], f"{arms[0]} drives the neuron and J does not")
    if "J" in swings:  # b is stronger, but that is no fault
        return
    if driving:
        raise CalibrationError("J is dead, though b drives the neuron. Check J's output and cable.")
    raise CalibrationError(
        "No light reaches the detector, or no signal reaches the modulator: no channel changes "
        "the oscilloscope's trace. Check that the laser is on, then the fibres, the cables and "
        "scope.channel. The response must come within 25 µs of the trigger."
    )


def check_fibres(without: Fit[Estimate], with_fibres: Fit[Estimate]) -> None:
    if with_fibres.judged > FIBRES_LEAVE * without.judged:
        raise CalibrationError(
            "The detector follows J, but none of its signal seems to come back round the loop. "
            "Check the fibre, the feedback's amplifier, and that loop.delays is roughly right. If "
            'there is no fibre, set loop.feedback = "host".'
        )


def check_channels(rig: RigSettings, effects: Mapping[str, Effect]) -> None:
    """Raise unless b adds to a(t), and each arm weights an earlier x."""
    live = {name: effect for name, effect in effects.items() if effect.evidence >= ALIVE}
    if adding := [arm for arm in rig.arms if arm in live and not live[arm].delay]:
        raise _swapped("b", adding[0], f"{adding[0]} drives the neuron, not an arm")
    if "b" in live and (delay := live["b"].delay):
        arm = min(
            zip(rig.arms, rig.loop.delays, strict=True),
            key=lambda pair: abs(pair[1] - delay),
            default=("an arm", 0),
        )[0]
        raise _swapped("b", arm, f"b weights x from {si(delay, 's', 3)} earlier")
    if dead := [name for name in effects if name not in live]:
        if len(dead) > 1 and set(dead) >= set(rig.arms):
            raise CalibrationError(
                f"{', '.join(dead)} are all dead, or lost in the noise. Check the laser's current "
                "and the light that reaches the detector, then the generators and the arms' fibre.",
                dead[0],
            )
        raise CalibrationError(
            f"{' and '.join(dead)} {'is' if len(dead) == 1 else 'are'} dead: driving it does not "
            "change x. Check the generator output, its cable, its modulator and its fibre, and "
            "that loop.delays is roughly right.",
            dead[0],
        )


def check_twin(rig: RigSettings, fit: Fit[Estimate]) -> None:
    """Raise if a delay is far from its stated one, or a volt does far more than stated."""
    loop = fit.model.transfer.loop
    names = rig.arms or [f"fibre {d + 1}" for d in range(len(loop.fibres))]
    found = dict(zip(names, loop.all_delays, strict=True))
    stated = dict(zip(names, rig.loop.delays, strict=True))
    # A stated delay may or may not count the filters on the way round.
    filters = lag(loop.feedback) + lag(loop.driver) + lag(loop.detector) - loop.response_time

    def near(delay: float, name: str) -> bool:
        leeway = rig.loop.leeway(stated[name])
        return -leeway - max(filters, 0) <= delay - stated[name] <= leeway + lag(loop.feedback)

    wrong = [name for name in names if not near(found[name], name)]
    for name in wrong:
        for other in (other for other in wrong if near(found[name], other)):
            evidence = f"{name} weights the delay of {si(stated[other], 's')}, which is {other}'s"
            raise _swapped(name, other, evidence)
    for name in wrong:
        raise CalibrationError(
            f"The delay of {name} measures {si(found[name], 's', 3)}, far from the stated "
            f"{si(stated[name], 's')}. Check its fibre, or correct loop.delays in the rig file.",
            name,
        )
    for name, (key, given, seen) in strengths(rig, fit).items():
        tolerance = WEIGHT_TOLERANCE if name in rig.arms else DRIVE_TOLERANCE
        if (factor := given / seen) > tolerance:
            raise ChannelError(
                f"{name} acts {factor:.1f} times as strongly as the rig file says, so its "
                "modulator may see more than its limits. Check the channel's load (a high "
                f"impedance doubles the volts) and gain. If they are right, set {key} to "
                f"{si(seen, 'V', 2)}.",
                name,
            )


def strengths(rig: RigSettings, fit: Fit[Estimate]) -> dict[str, tuple[str, float, float]]:
    """For each channel: the setting that says how strongly it acts, its value, and the true one."""
    transfer = fit.model.transfer
    found = {"J": ("v_pi", rig.v_pi, transfer.v_pi)}
    if transfer.b_v_pi:
        found["b"] = ("v_pi", rig.v_pi, abs(transfer.b_v_pi))
    for name, arm in zip(rig.arms, transfer.arms, strict=True):
        stated = rig.channels[name].volts_per_weight
        found[name] = (f"channels.{name}.volts_per_weight", stated, 1 / abs(arm.slope))
    return found


def _swapped(one: str, other: str, evidence: str) -> CalibrationError:
    return CalibrationError(
        f"The channels {one} and {other} seem to be swapped: {evidence}. Exchange their cables, "
        "or their outputs in the rig file.",
        one,
    )
