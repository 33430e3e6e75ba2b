"""Setting the gain of a fixed fibre with the laser's current."""

from dataclasses import replace

from labfit.shots.player import Player
from labfit_calibration.validation import play_silence

HEADROOM = 0.98  # of the current limit
LEAST_POWER = 0.4  # of the present one. With less, the detector's noise takes over.
STRIDE, TOLERANCE, MOST_STEPS = 0.12, 0.005, 15


def gains_within_reach(player: Player) -> tuple[float, float]:
    """A laser's threshold only widens this range."""
    gain, bench = player.model.fibre_gain, player.bench
    if not (gain and bench.laser and bench.settings.laser):
        return gain, gain
    most = HEADROOM * bench.settings.laser.max_current / bench.laser
    return LEAST_POWER * gain, max(most, 1) * gain


def set_gain(player: Player, wanted: float) -> int:
    """Come as near as the current's limit allows, in steps that the probes can follow.

    Returns the number of shots.
    """
    bench, limits = player.bench, player.bench.settings.laser
    if not (limits and bench.laser):
        return 0
    most, slope = (
        max(HEADROOM * limits.max_current, limits.current),
        player.model.fibre_gain / bench.laser,
    )
    for shots in range(MOST_STEPS):
        gain, amps, transfer = player.model.fibre_gain, bench.laser, player.transfer
        step = min(max(wanted - gain, -STRIDE * gain), STRIDE * gain)
        # The first step is half, as the slope is not known before it.
        target = min(amps + step / slope / (1 if shots else 2), most)
        if abs(wanted / gain - 1) < TOLERANCE or target == amps:
            return shots
        bench.set_laser(target)
        expected = 1 + slope * (target - amps) / gain
        player.transfer = replace(transfer, power=transfer.power * expected)
        play_silence(player)
        slope = max((player.model.fibre_gain - gain) / (target - amps), gain / amps / 2)
    return MOST_STEPS
