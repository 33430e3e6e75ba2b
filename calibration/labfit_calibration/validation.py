"""Testing a twin on fresh frames, played as training plays them."""

import math
from dataclasses import replace

import numpy as np

from labfit.model.loop import LoopModel
from labfit.model.records import shared_signals, simulate, with_history
from labfit.model.signals import Array, Clock, Signals
from labfit.rig.events import Shot
from labfit.shots.alignment import frames_x
from labfit.shots.player import Player, next_code
from labfit.shots.transfer import HEADROOM
from labfit_calibration.calibration import Fitted

CYCLES, FRAMES = 3, 4


def random_signals(player: Player, scale: float) -> Signals:
    """Frames like those of a trained network if `scale` is 1, and silence if it is 0."""
    twin, loop = player.model, player.bench.settings.loop
    rng, delays = np.random.default_rng(next_code(player.bench)), twin.delays
    node = max(round(loop.node_time * loop.sample_rate), 1)
    # This period lets the shortest and the longest delay act for equally long.
    every = twin.all_delays
    period = (min(every, default=0) + max(every, default=0)) / 2
    nodes = max(math.ceil(period * loop.sample_rate / node), 1 if every else 100)
    frames = max(FRAMES, FRAMES * 100 // nodes)
    J = np.zeros((nodes, CYCLES, frames))
    J[:, 0] = rng.normal(0, scale, (nodes, frames))
    J += twin.rest.drive * (not scale)
    b = rng.normal(0, 0.3 * scale, (CYCLES - 1, nodes))
    J, b = J.clip(*twin.reach.J or (None, math.inf)), b.clip(*twin.reach.b or (None, math.inf))
    largest = np.minimum(twin.max_weights or (), 2.5 / math.sqrt(max(len(delays), 1)))
    least = np.clip(HEADROOM * player.transfer.reaches(player.ports)[:, 0], -largest, 0)
    M = scale * rng.uniform(least[:, None], largest[:, None], (CYCLES - 1, len(delays), nodes))
    signals = Signals(Clock(1 / loop.sample_rate, nodes * node, CYCLES), delays, J, b, M)
    return replace(signals, J=J[..., : player.room(signals)])


def play_silence(player: Player) -> Shot:
    """Bring the player's phase and power up to date."""
    return player.play(random_signals(player, 0), "calibration")


def noise_at_rest(player: Player) -> Array:
    """x in frames of silence, with the arms nulled.

    A fibre may keep the loop oscillating, so what that explains is taken off.
    """
    shot = play_silence(player)
    twin, x, clock = player.model, frames_x(shot), shot.signals.clock
    if not twin.fibres:
        return x
    fine = frames_x(shot, twin.substeps).reshape(len(x), -1).T
    drive, fed = np.full((x[0].size, len(x)), twin.rest.drive), with_history(twin, clock.cell, fine)
    left = x - simulate(twin, clock.cell, drive, None, fed).T.reshape(x.shape)
    return min(x, left[:, 2:], key=np.std)


def validate(player: Player) -> tuple[Fitted, float]:
    """One shot beside the twin's prediction from the signals alone, and its probes' misfit."""
    twin, signals = player.model, random_signals(player, 1)
    shot = player.play(signals, "calibration")
    volts: dict[str, Array] = {name: record.volts for name, record in player.played.items()}
    measured, model = frames_x(shot).ravel(), predicted(twin, shot).ravel()
    return Fitted("Validation", volts, shot.trace, measured, model), shot.reading.residual


def predicted(twin: LoopModel, shot: Shot) -> Array:
    """The twin is told how far the phase drifted since the shot before, as the probes saw it."""
    (J, b, M), cell = shot.signals.on_cells(), shot.signals.clock.cell
    b, weights = shared_signals(twin, cell, b.ravel(), M.reshape(len(M), b.size))
    drive, error = J.reshape(len(J), -1).T, shot.reading.error
    x = simulate(twin, cell, drive, weights, phases=error, settled=False, b=b)
    return x.T.reshape(J.shape)
