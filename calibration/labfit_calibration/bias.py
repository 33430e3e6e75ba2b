"""The bias source: measuring what it does, and keeping the modulator near quadrature with it."""

import math
from dataclasses import replace

from labfit.events import Notice
from labfit.shots.player import Player
from labfit.shots.sampling import wrapped
from labfit_calibration.experiment import Experiment
from labfit_calibration.validation import play_silence

# A bias source is slow and coarse, so the drive corrects until this many radians have gathered,
# or most of what it has room for.
HANDOVER, LEAST_HANDOVER = 0.5, 0.01
UNCONNECTED = 0.5  # radians: a source that moves the phase less over its range is not used


def measure_bias(player: Player, experiment: Experiment, scatter: float) -> dict[str, float]:
    """Give the player's transfer the bias port's Vπ, and return that value's uncertainty.

    Each step is small enough for the one before to tell how many whole periods it holds.
    The last one gives the value, and is off by the `scatter` between two readings of the phase.
    """
    bench, limits, home = player.bench, player.bench.settings.bias, player.bench.bias
    assert limits and home is not None
    far = max(limits.min, limits.max, key=lambda end: abs(end - home))
    volts, slope, reach = home, 0.0, 0.3 * player.transfer.v_pi

    def move(target: float) -> float:
        """The phase a volt that going there shows."""
        expected, before = slope * (target - volts), player.transfer
        bench.set_bias(target)
        player.transfer = replace(before, phase=before.phase + expected)
        error = play_silence(player).reading.error
        experiment.count()
        return (expected + error) / (target - volts)

    while volts != far and abs(slope * (volts - home)) < math.pi:
        target = home + math.copysign(reach, far - home) if reach < abs(far - home) else far
        slope, volts, reach = move(target), target, 3 * reach
    swing = abs(volts - home)
    if swing:
        slope = move(home)
    if abs(slope) * swing < UNCONNECTED:
        text = "The bias source hardly moves the operating point, so it stays where it is."
        bench.control.emit(Notice(text, warning=True))
        return {}
    found = replace(player.transfer, bias=home, bias_v_pi=math.pi / slope)
    player.transfer = replace(found, bias=limits.start, phase=found.phase_at(limits.start))
    return {"bias_v_pi": abs(found.bias_v_pi * scatter / (slope * swing))}


def hold_at_quadrature(player: Player) -> None:
    """Choose the phase that the twin has: 0 if the rig can be kept there, and else as it is."""
    bench, transfer = player.bench, player.transfer
    if transfer.wraps(player.ports):
        player.transfer = replace(transfer, held=0.0)
        return
    for held in (0.0, math.pi, wrapped(transfer.phase_at(bench.bias))):
        player.transfer = replace(transfer, held=held)
        if recentre(player, 0):
            return


def recentre(player: Player, beyond: float | None = None) -> bool:
    """Let the bias source take the correction over, a period back if its range ends."""
    bench, transfer, limits = player.bench, player.transfer, player.bench.settings.bias
    if not (limits and transfer.bias_v_pi) or bench.bias is None:
        return False
    if beyond is None:
        beyond = min(max(0.7 * transfer.room(player.ports), LEAST_HANDOVER), HANDOVER)
    correction = wrapped(transfer.phase_at(bench.bias) - transfer.held)
    if abs(correction) < beyond:
        return True
    if not (found := transfer.holding_bias(bench.bias, limits)):
        return False
    volts, stepped_back = found
    if stepped_back:
        text = f"The bias reached its limit and stepped back a period, to {volts:.2f} V."
        bench.control.emit(Notice(text))
    bench.set_bias(volts)
    return True
