"""Setting up the compiled passes for a model: the paper's equation has its own, faster ones."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from labfit.model.discrete import bank, work_for
from labfit.model.kernels import adjoint, first_order, general
from labfit.model.kernels.feedback import arms_of, block_steps
from labfit.model.kernels.filters import BLOCK, Bank, filter_rows
from labfit.model.kernels.neuron import KINDS
from labfit.model.kernels.simd import WIDTH, aligned
from labfit.model.kernels.threads import summed
from labfit.model.loop import LoopModel
from labfit.model.signals import Array, Clock, Signals, on_steps, shared_out, with_steps

Noise = tuple[Array, Any]  # a table, and where each cycle of each tile starts to read it


@lru_cache(maxsize=32)
def _schedule(
    model: LoopModel, clock: Clock, steps: int, fine: bool, layers: bytes, dtype: Any
) -> first_order.Schedule:
    # A low-pass and a high-pass in series are the difference of two low-passes.
    fast, slow = clock.cell / model.response_time, math.tau * model.detector.high_pass * clock.cell
    gain, fast_step, slow_step = fast / (fast - slow), -math.expm1(-fast), -math.expm1(-slow)
    fast_weight, slow_weight = gain * fast_step / fast, -gain * (slow_step / slow if slow else 1)
    response = [-fast_weight - slow_weight, fast_weight, fast_step, slow_weight, slow_step]
    hold, shifts = clock.cells // steps, clock.shifts(model.delays)
    plain, table, fractions = arms_of(shifts, clock.cells, 1 if fine else hold, dtype)
    return first_order.Schedule(
        hold=hold,
        block=block_steps(hold, fine),
        fine=fine,
        kind=KINDS[model.nonlinearity],
        x0=float(model.x0),
        response=np.array(response, dtype),
        layers=np.frombuffer(layers, np.int64).copy(),
        plain=plain,
        table=table,
        fractions=fractions,
    )


class PaperPasses:
    """The states are x and f'(a), each with `lead` rows before the first cycle."""

    substeps, states = 1, 2

    def __init__(self, model: LoopModel, signals: Signals) -> None:
        clock, steps, dtype = signals.clock, len(signals.J), signals.J.dtype
        fine = (
            math.lcm(steps, signals.b.shape[1], signals.M.shape[2]) > steps or steps == clock.cells
        )
        self.signals = signals = on_steps(signals, steps, clock.cells if fine else steps)
        layers = signals.layer_of_cycle().tobytes()
        self._schedule = _schedule(model, clock, steps, fine, layers, dtype)
        self._b, self._M = (np.ascontiguousarray(each, dtype) for each in (signals.b, signals.M))
        self.lead = 1 + clock.cells

    def forward(self, J: Array, noise: Noise, states: Array, measured: bool, out: Array) -> None:
        x, slope, plan = states[0], states[1], self._schedule
        work, shared = (
            aligned((len(x), plan.block * plan.hold * WIDTH), J.dtype),
            (self._b, self._M),
        )
        first_order.forward(len(x), plan, work, J, *shared, *noise, x, slope, measured, out)

    def backward(
        self, states: Array, d_out: Array, truncation: int, d_J: Array
    ) -> tuple[Array, Array]:
        groups = min(states.shape[1], 16 if self._M.size < 100_000 else 4)
        d_b = np.zeros((groups, *self._b.shape), d_J.dtype)
        d_M = np.empty((groups, *self._M.shape), d_J.dtype)
        x, slope, work = states[0], states[1], aligned((groups, 2, self.lead * WIDTH), d_J.dtype)
        first_order.backward(
            groups, self._schedule, work, self._M, x, slope, d_out, truncation, d_J, d_b, d_M
        )
        return summed(d_b), summed(d_M)


@lru_cache(maxsize=32)
def circuit(
    model: LoopModel, cell: float, hold: int, cycles: int, layers: int, dtype: Any
) -> tuple[Bank, general.Circuit]:
    """On a grid of `cell` seconds. The last of the `layers` of b and M serves all later cycles."""
    delays = np.round(np.array(model.all_delays) / cell, 7)
    if delays.min(initial=1) < 1:
        raise ValueError("a delay is shorter than a cell")
    shifts, pedestals = delays.astype(np.int64), np.zeros(len(delays), dtype)
    pedestals[: len(model.pedestals)] = model.pedestals
    low, high = (model.reach.summed and model.reach.J) or (0, 0)
    filters = model.generator, model.feedback, model.driver, model.detector
    return bank(filters, cell, dtype, general.OUTPUTS), general.Circuit(
        hold=hold,
        block=int(shifts.min(initial=BLOCK)),
        lead=int(shifts.max(initial=0)) + 2,
        layers=np.arange(cycles).clip(max=layers - 1),
        shifts=shifts,
        fractions=(delays - shifts).astype(dtype),
        pedestals=pedestals,
        low=float(low),
        high=float(high),
        offset=float(model.offset),
        limit=float(model.curve.limit),
        pieces=model.curve.pieces.astype(dtype),
        guide=model.curve.guide,
        kind=KINDS.get(model.nonlinearity, general.IDENTITY),
        rest=float(model.rest.drive),
        fed_at_rest=float(model.rest.fed),
        settled=False,
    )


class _Wiring(NamedTuple):
    filters: Bank
    circuit: general.Circuit
    channels: Bank  # the filters of b and of each M_d
    played: Array  # 1 where b and each M_d may act: (channels, cells)
    gains: Array


@lru_cache(maxsize=32)
def _wiring(model: LoopModel, clock: Clock, steps: int, given: int | None, dtype: Any) -> _Wiring:
    """So many layers of b and M are `given`, or None if one serves every cycle."""
    cell, hold = clock.cell / model.substeps, clock.cells * model.substeps // steps
    # Periodic weights leave their filter alike in every cycle, once it has settled.
    settled = 1 + math.ceil(max(f.settling for f in model.channel_filters) / clock.period)
    layers = min(settled, clock.cycles) if given is None else clock.cycles
    filters, wired = circuit(model, cell, hold, clock.cycles, layers, dtype)
    return _Wiring(
        filters,
        wired._replace(idle=0 if given is None or model.fibres else layers - given),
        channels=bank(tuple(model.channel_filters), cell, dtype),
        played=np.vstack([np.ones(clock.cells), clock.support(model.delays)]).astype(dtype),
        gains=np.reshape([fibre.gain for fibre in model.fibres], (-1, 1)),
    )


class GeneralPasses:
    """The states are x, the slope from the driver to f, and where a limited sum is free."""

    def __init__(self, model: LoopModel, signals: Signals) -> None:
        self.model, self.signals, self.substeps = model, signals, model.substeps
        clock, dtype, arms = signals.clock, signals.J.dtype, len(model.delays)
        given = None if signals.periodic else len(signals.b)
        self._wiring = wiring = _wiring(model, clock, len(signals.J), given, dtype)
        layers, cells = wiring.circuit.layers[-1] + 1, clock.cells * model.substeps
        self._used = slice(0 if signals.periodic else layers - len(signals.b), layers)
        rows: Array = np.zeros((layers, 1 + arms, clock.cells), dtype)  # b, then each M_d
        rows[self._used, 0] = with_steps(signals.b, clock.cells, 1)
        rows[self._used, 1:] = with_steps(signals.M, clock.cells, 2) * wiring.played[1:]
        rows = with_steps(rows, cells, 2)
        filter_rows(wiring.channels, work_for(wiring.channels), rows[self._used])
        self._b = np.ascontiguousarray(rows[:, 0, :, None])
        self._M = np.empty((layers, arms + len(model.fibres), cells, 1), dtype)
        self._M[:, :arms, :, 0], self._M[:, arms:, :, 0] = rows[:, 1:], wiring.gains
        self.lead, self.states = wiring.circuit.lead, 2 + (wiring.circuit.low < wiring.circuit.high)
        self.phases: Array | float = 0.0  # added to the model's, for each example

    def _split(self, states: Array) -> tuple[Array, Array]:
        tiles, size = states.shape[1:]
        slopes = states[1:].reshape(tiles, -1, size)  # a tile's own lie together
        return states[0].reshape(tiles, -1, WIDTH), slopes

    def forward(self, J: Array, noise: Noise, states: Array, measured: bool, out: Array) -> None:
        levels, (x, slopes) = np.ones((2, J.shape[2]), J.dtype), self._split(states)
        levels[0] = self.model.phase
        levels[0, : self.signals.batch] += self.phases
        (filters, wired), shared = self._wiring[:2], (self._b, self._M, levels, *noise)
        tiles, work = len(x), work_for(filters, len(x))
        if measured:  # what came before was not recorded
            lone, first = wired._replace(layers=wired.layers[:1]), np.ascontiguousarray(J[:1])
            rest = np.empty((len(x), self.lead + wired.hold, WIDTH), J.dtype)
            nowhere = np.empty((1, 0, J.shape[2]), J.dtype)
            general.forward(
                tiles, filters, lone, work, first, *shared, rest, False, slopes, nowhere
            )
            x[:, : self.lead] = rest[:, : self.lead]
        general.forward(tiles, filters, wired, work, J, *shared, x, measured, slopes, out)
        if measured:
            steps, read, batch = out.shape
            cells = x[:, x.shape[1] - read * self._b.shape[1] :]
            means = cells.reshape(len(x), read, steps, wired.hold, WIDTH).mean(3)
            out[:] = means.transpose(2, 1, 0, 3).reshape(steps, read, batch)

    def backward(
        self, states: Array, d_out: Array, truncation: int, d_J: Array
    ) -> tuple[Array, Array]:
        signals, (filters, wired, channels, played, _) = self.signals, self._wiring
        groups, (layers, cells, _) = min(states.shape[1], 4), self._b.shape
        sums = np.zeros((groups, layers, len(played), cells), d_J.dtype)
        work = work_for(filters, groups)
        asked = aligned((groups, adjoint.ring_rows(wired) * WIDTH), d_J.dtype)
        x, slopes = self._split(states)
        adjoint.backward(
            groups, filters, wired, work, asked, self._M, x, slopes, d_out, truncation, d_J, sums
        )
        rows = sums.sum(0)[: layers - self._used.start]
        filter_rows(channels, work_for(channels), rows)
        rows = rows.sum(0, keepdims=True) if signals.periodic else rows[::-1]
        rows = shared_out(rows, signals.clock.cells, 2)[..., ::-1] * played
        d_b = shared_out(rows[:, 0], signals.b.shape[1], 1)
        return d_b, shared_out(rows[:, 1:], signals.M.shape[2], 2)


def passes_for(
    model: LoopModel, signals: Signals, phases: Array | None
) -> PaperPasses | GeneralPasses:
    if not model.is_paper:
        passes = GeneralPasses(model, signals)
        passes.phases = 0.0 if phases is None else phases
        return passes
    if phases is not None:  # here a phase is no different from a drive
        b = signals.b if signals.periodic else signals.b + phases[0]
        signals = replace(signals, J=signals.J + phases, b=b)
    return PaperPasses(model, signals)
