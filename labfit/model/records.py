"""The loop's model on unbroken records, as probes, fits and exports need it.

Arrays are (samples, records), in float64. A record starts from the steady state of its first row.
"""

import numpy as np

from labfit.model.discrete import filtered
from labfit.model.kernels.filters import BLOCK
from labfit.model.kernels.general import forward_tile
from labfit.model.kernels.simd import WIDTH, padded
from labfit.model.loop import LoopModel
from labfit.model.passes import circuit
from labfit.model.signals import Array

FLOAT = np.dtype(np.float64)


def arm_weights(model: LoopModel, sample: float, M: Array) -> Array:
    """(arms, samples, records) as the multipliers see it, on the model's grid, in whole tiles."""
    fine = M.repeat(model.substeps, 1)
    if model.weight_filter:
        fine = np.array(
            [filtered(model.weight_filter, sample / model.substeps, m, True) for m in fine]
        )
    return padded(fine.reshape(len(M), M.shape[1] * model.substeps, M.shape[2]), FLOAT)


def with_history(x: Array, rows: int) -> Array:
    """A measured x on the model's grid, led by `rows` of its first value, in whole tiles."""
    return padded(np.pad(x, ((rows, 0), (0, 0)), mode="edge"), FLOAT)


def history_rows(model: LoopModel, sample: float) -> int:
    return circuit(model, sample / model.substeps, model.substeps, 1, 1, FLOAT)[1].lead


def simulate(
    model: LoopModel,
    sample: float,
    drive: Array,
    weights: Array | None = None,
    measured: Array | None = None,
    phases: Array | float = 0.0,
    powers: Array | float = 1.0,
) -> Array:
    """The mean of x over each `sample` seconds, under `drive` = J + b and `arm_weights`.

    Given a `measured` x, `with_history`, the feedback is taken from that. Then errors cannot
    grow round the loop. Each record may have a phase, added to the model's, and a power.
    """
    (samples, records), J = drive.shape, padded(drive, FLOAT)[:, None]
    cells, batch = samples * model.substeps, J.shape[2]
    bank, wired = circuit(model, sample / model.substeps, model.substeps, 1, 1, FLOAT)
    arms, wired = len(model.delays), wired._replace(settled=True)
    M = np.zeros((arms, cells, 1)) if weights is None or not arms else weights
    if model.fibres:
        gains = [np.full(M.shape[1:], fibre.gain) for fibre in model.fibres]
        M = np.concatenate([M, gains])
    if M.shape[:2] != (len(wired.shifts), cells) or M.shape[2] not in (1, batch):
        raise ValueError("the weights do not fit the drive")
    if measured is None:
        x = np.empty((wired.lead + cells, WIDTH))
    elif len(measured) >= wired.lead + cells and measured.shape[1] == batch:
        x, wired = measured, wired._replace(lead=len(measured) - cells, block=BLOCK)
    else:
        raise ValueError("the measured x does not fit the drive")
    levels, out = np.ones((2, batch)), np.empty_like(J)
    levels[0, :records], levels[1, :records] = model.phase + phases, powers
    b, none, seeds = np.zeros((1, cells)), np.empty((0, 0)), np.empty(0, np.int64)
    for column in range(0, batch, WIDTH):
        forward_tile(
            bank, wired, column, J, b, M[None], levels, np.empty(0), seeds, x, measured is not None,
            none, out,
        )  # fmt: skip
    return out[:, 0, :records]
