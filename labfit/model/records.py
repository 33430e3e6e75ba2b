"""The loop's model on unbroken records, as probes, fits and exports need it.

Arrays are (samples, records), in float64.
"""

import numpy as np

from labfit.model.discrete import filtered, work_for
from labfit.model.kernels.filters import BLOCK
from labfit.model.kernels.general import forward
from labfit.model.kernels.simd import WIDTH, aligned, padded
from labfit.model.loop import LoopModel
from labfit.model.passes import circuit
from labfit.model.signals import Array

FLOAT = np.dtype(np.float64)


def shared_signals(model: LoopModel, sample: float, b: Array, M: Array) -> tuple[Array, Array]:
    """b (samples) and M (arms, samples), from rest, as they arrive: on the model's grid."""
    rows, cell = np.vstack([b, M]).astype(float).repeat(model.substeps, 1), sample / model.substeps
    pairs = zip(model.channel_filters, rows, strict=True)
    arrived = np.array([filtered(block, cell, row[:, None]) for block, row in pairs])
    return arrived[0], arrived[1:]


def with_history(model: LoopModel, sample: float, x: Array) -> Array:
    """A measured x on the model's grid, led by its first value for longer than any delay."""
    longest = max(model.all_delays, default=0)
    rows = 64 + int(1.1 * longest / sample) * model.substeps
    return padded(np.pad(x, ((rows, 0), (0, 0)), mode="edge"), FLOAT)


def simulate(
    model: LoopModel,
    sample: float,
    drive: Array,
    weights: Array | None = None,
    measured: Array | None = None,
    phases: Array | float = 0.0,
    powers: Array | float = 1.0,
    settled: bool = True,
    records: int | None = None,
    b: Array | None = None,
) -> Array:
    """The mean of x over each `sample` seconds, under a `drive` and `shared_signals`.

    b and the `weights` may also have a column for each record, in whole tiles.

    Given a `measured` x, `with_history`, the feedback is taken from that. Then errors cannot
    grow round the loop. Each record may have a phase, added to the model's, and a power.
    It starts as if `settled` at its first row, or else from the model's rest, as a frame does.
    A caller that has filled up the drive's tiles says how many `records` count.
    """
    records, J, hold = records or drive.shape[1], padded(drive, FLOAT)[:, None], model.substeps
    cells, batch, tiles = len(J) * hold, J.shape[2], J.shape[2] // WIDTH
    bank, wired = circuit(model, sample / model.substeps, hold, 1, 1, FLOAT)
    arms, wired = len(model.delays), wired._replace(settled=settled)
    M = np.zeros((arms, cells, 1)) if weights is None or not arms else weights
    if model.fibres:
        gains = [np.full(M.shape[1:], fibre.gain) for fibre in model.fibres]
        M = np.concatenate([M, gains])
    if M.shape[:2] != (len(wired.shifts), cells) or M.shape[2] not in (1, batch):
        raise ValueError("the weights do not fit the drive")
    if measured is None:
        x = aligned((tiles, wired.lead + cells, WIDTH), FLOAT)
    elif len(measured) >= wired.lead + cells and measured.shape[1] == batch:
        x, wired = measured[None], wired._replace(lead=len(measured) - cells, block=BLOCK)
    else:
        raise ValueError("the measured x does not fit the drive")
    levels, out = np.ones((2, batch)), aligned(J.shape, FLOAT)
    levels[0, :records], levels[1, :records] = model.phase + phases, powers
    b = np.zeros((1, cells, 1)) if b is None else np.ascontiguousarray(b[None])
    quiet, no_slopes = (np.empty(0), np.empty((tiles, 0), np.int64)), np.empty((tiles, 0, 0))
    work, is_fed = work_for(bank, tiles), measured is not None
    forward(tiles, bank, wired, work, J, b, M[None], levels, *quiet, x, is_fed, no_slopes, out)
    return out[:, 0, :records]
