"""Testing a twin on fresh frames, played as training plays them."""

import math
from dataclasses import replace

import numpy as np

from labfit.model.signals import Array, Clock, Signals
from labfit.model.solver import respond
from labfit.rig.events import Shot
from labfit.shots.alignment import frames_x
from labfit.shots.player import Player, next_code
from labfit.shots.sampling import filtered
from labfit.shots.transfer import HEADROOM
from labfit_calibration.calibration import Fitted

CYCLES, FRAMES = 3, 4


def random_signals(player: Player, scale: float) -> Signals:
    """Frames like those of a trained network if `scale` is 1, and silence if it is 0."""
    twin, loop = player.transfer.model(player.bench), player.bench.settings.loop
    rng, delays = np.random.default_rng(next_code(player.bench)), twin.delays
    node = max(round(loop.node_time * loop.sample_rate), 1)
    # This period lets the shortest and the longest delay act for equally long.
    period = (min(delays, default=0) + max(delays, default=0)) / 2
    nodes = max(math.ceil(period * loop.sample_rate / node), 1 if delays else 100)
    frames = max(FRAMES, FRAMES * 100 // nodes)
    J = np.zeros((nodes, CYCLES, frames))
    J[:, 0] = rng.normal(0, scale, (nodes, frames))
    b = rng.normal(0, 0.3 * scale, (CYCLES - 1, nodes))
    largest = np.minimum(twin.max_weights or (), 2.5 / math.sqrt(max(len(delays), 1)))
    least = np.clip(HEADROOM * player.transfer.reaches(player.bench)[:, 0], -largest, 0)
    M = scale * rng.uniform(least[:, None], largest[:, None], (CYCLES - 1, len(delays), nodes))
    return Signals(Clock(1 / loop.sample_rate, nodes * node, CYCLES), delays, J, b, M)


def play_silence(player: Player) -> Shot:
    """Bring the player's phase and power up to date."""
    return player.play(random_signals(player, 0), "calibration")


def validate(player: Player) -> tuple[Fitted, float]:
    """One shot beside the twin's prediction from the signals alone, and its probes' misfit."""
    bench, before, signals = player.bench, player.transfer, random_signals(player, 1)
    shot = player.play(signals, "calibration")
    records = before.waveforms(bench, signals, shot.layout, bench.bias)
    volts = {name: record.volts for name, record in records.items()}
    measured, model = frames_x(shot).ravel(), _twin_x(player, shot).ravel()
    return Fitted("Validation", volts, shot.trace, measured, model), shot.reading.residual


def _twin_x(player: Player, shot: Shot) -> Array:
    """The twin is told how far the phase drifted since the shot before, as the probes saw it."""
    twin, signals, error = (
        player.transfer.model(player.bench),
        shot.signals,
        shot.reading.error,
    )
    x, clock = respond(twin, replace(signals, J=signals.J + error)), signals.clock
    # It takes that for a step at the frame's start, where the rig had long settled.
    corner = math.tau * twin.detector.high_pass * clock.cell
    step = filtered(np.ones(x[0].size), twin.response_time / clock.cell, corner)
    return x + math.sin(error) * ((not corner) - step).reshape(x.shape[1:])
