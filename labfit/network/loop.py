"""The loop as a layer: the function J goes in, and the function x comes out."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from labfit.errors import SettingError
from labfit.model.loop import LoopModel, Reach
from labfit.model.signals import Array, Clock, Signals, on_steps, shared_out, with_steps
from labfit.model.solver import Solution
from labfit.network.bases import Basis, Space
from labfit.network.layers import Parameter, Pass, random_coefficients
from labfit.network.projection import Projection
from labfit.network.rendering import Renderer
from labfit.network.settings import NetworkSettings

FIRST_GAIN = 0.8  # of fibres. Above 1 the loop latches, and no gradient reaches far back.
HEADROOM = 1 - 1e-5  # so that rounding never carries a weight past what an arm can play


class Loop:
    """Runs on a pass's `medium`, a rig, or without one on the equations of its `model`.

    J and x pass on the neighbouring layers' steps if their bases allow, or else on the cells.
    """

    def __init__(
        self,
        settings: NetworkSettings,
        model: LoopModel,
        cells: int,
        neighbours: list[Basis],
        rng: np.random.Generator,
        dtype: Any,
    ) -> None:
        self.settings, self.model, self.cells = settings, model, cells
        self.phase_noise = 0.0  # rms, of a shift of a while it trains without a medium
        self.jitter = 0.0  # the same, but new in every cycle, as where each is a shot of its own
        self.limited = False  # whether the rig has had to play weights short of their values
        if cells % settings.error_grid:
            problem = f"must divide the {cells} cells of a cycle."
            raise SettingError({"network.error_grid": problem})
        weights = Basis.parse(settings.weight_basis, settings.nodes)
        bias = Basis.parse(settings.bias_basis, settings.nodes)

        def space(*bases: Basis) -> Space:
            steps = math.lcm(*(basis.size for basis in bases))
            stepped = all(basis.kind == "step" for basis in bases) and cells % steps == 0
            return Space(steps if stepped else cells, function=True)

        # J gives way to b where they share a channel's range, so it needs b's steps.
        self.space = space(*(neighbours or [Basis("step", cells)]), *[bias] * model.reach.shared)
        held = space(weights, bias, Basis("step", self.space.size)) == self.space
        self._weight_space = self.space if held else Space(cells, function=True)

        layers, arms = 1 if settings.recurrent else settings.cycles - 1, len(model.delays)
        rms = settings.weight_init / math.sqrt(arms or 1)
        M = random_coefficients(rng, (layers, arms, weights.size), weights, rms, dtype)
        self.M = Parameter(M, (None, None, weights))
        b = random_coefficients(
            rng.spawn(1)[0], (layers, bias.size), bias, settings.bias_init, dtype
        )
        if model.fibre_gain and bias.local:
            b += model.bias_for(FIRST_GAIN / model.fibre_gain)
        self.b = Parameter(b, (None, bias), decays=False)
        self.parameters = {"M": self.M, "b": self.b}
        self._render_M, self._render_b = (
            Renderer(basis, self._weight_space, dtype) for basis in (weights, bias)
        )
        harmonics = settings.bandwidth and int(settings.bandwidth * settings.period + 1e-9)
        self._project_M, self._project_b = (
            Projection(basis, cells, None if harmonics is None else int(harmonics))
            for basis in (weights, bias)
        )
        self.project()

    def clock(self, cycles: int) -> Clock:
        return Clock(self.settings.period / self.cells, self.cells, cycles)

    def project(self, model: LoopModel | None = None) -> None:
        """Bring b and M_d onto what the settings allow and the loop can play."""
        settings, model = self.settings, model or self.model
        high: Array | float = settings.max_weight
        if playable := model.max_weights:
            high = np.minimum(high, HEADROOM * np.array(playable, self.M.value.dtype)[:, None])
        self._project_M(self.M.value, 0.0 if settings.non_negative else -high, high)
        low, top = model.reach.b or (-math.inf, math.inf)
        self._project_b(self.b.value, max(-settings.max_bias, low), min(settings.max_bias, top))

    def idle_coefficients(self) -> int:
        """How many coefficients of M_d lie wholly outside its support."""
        support = self.clock(1).support(self.model.delays)
        used = with_steps(support.astype(float), self._weight_space.size, 1)
        return len(self.M.value) * self._render_M.count_outside(used)

    def signals(self, J: Array, model: LoopModel | None = None) -> Signals:
        recurrent, model = self.settings.recurrent, model or self.model
        clock = self.clock(J.shape[1] if recurrent else self.settings.cycles)
        b, M = self._render_b(self.b.value), self._render_M(self.M.value)
        return Signals(clock, model.delays, self._within(model.reach, J, b), b, M, recurrent)

    def _within(self, reach: Reach, J: Array, b: Array) -> Array:
        """A weak generator's range is a part of the network, on the twin as on the rig."""
        self._at_limit = None
        if not reach.J or reach.summed:
            return J
        beside = np.zeros((1, 1, 1), J.dtype)
        if reach.shared and self.settings.recurrent:
            beside = with_steps(b[0], len(J), 0)[:, None, None]
        low, high = reach.J[0] - beside, reach.J[1] - beside
        if J.min() >= low.max() and J.max() <= high.min():
            return J
        within: Array = np.minimum(np.maximum(J, low), high)
        self._at_limit = within != J
        return within

    def forward(self, J: Array, how: Pass) -> Array:
        if not how.medium:
            signals, phases = self.signals(J), None
            if how.training and how.rng and self.phase_noise:
                # An error for each example if J reaches every cycle, or else one for all.
                count = signals.batch if self.settings.recurrent else 1
                phases = how.rng.normal(0, self.phase_noise, count).astype(J.dtype)
            if how.training and how.rng and self.jitter:
                errors = how.rng.normal(0, self.jitter, signals.J.shape[1:]).astype(J.dtype)
                signals = replace(signals, J=signals.J + errors)
            last = getattr(self, "solution", None)
            self.solution = Solution(self.model, signals, how.scored, None, how.rng, last, phases)
            return self.solution.out if how.missed is None else self.solution.out + how.missed
        # Drift may have lowered the limits for now. That must not wear down the weights.
        model, b, M = how.medium.model, self.b.value.copy(), self.M.value.copy()
        self.project(model)
        signals = self.signals(J, model)
        self.limited |= not np.allclose(M, self.M.value, rtol=0.02, atol=0.01)
        self.b.value[:], self.M.value[:] = b, M
        measured = how.medium.measure(signals, how.training)
        self.solution = Solution(model, signals, how.scored, measured)
        return self.solution.out

    def backward(self, gradient: Array, first: bool) -> Array:
        self.asked = gradient
        d_J, d_b, d_M = self._adjoint(gradient)
        if self._at_limit is not None:
            refused = d_J * self._at_limit
            d_J = d_J - refused
            if self.solution.model.reach.shared and self.settings.recurrent:
                d_b[0] -= shared_out(refused.sum((1, 2)), d_b.shape[1], 0)
        self.b.gradient[:], self.M.gradient[:] = self._render_b.back(d_b), self._render_M.back(d_M)
        return d_J

    def _adjoint(self, gradient: Array) -> tuple[Array, Array, Array]:
        factor, truncation = self.settings.error_grid, self.settings.truncation
        if factor == 1:
            return self.solution.adjoint(gradient, truncation)
        # Remark 1: solve for the error signal on a coarser grid, and hold it in between.
        fine = self.solution.signals
        clock = Clock(fine.clock.cell * factor, self.cells // factor, fine.clock.cycles)
        steps, weight_steps = self.space.size, self._weight_space.size
        coarse = math.gcd(steps, clock.cells), math.gcd(weight_steps, clock.cells)
        signals = replace(on_steps(fine, *coarse), clock=clock)
        x = with_steps(self.solution.x, clock.cells, 2)
        solution = Solution(self.solution.model, signals, gradient.shape[1], x)
        d_J, d_b, d_M = solution.adjoint(shared_out(gradient, coarse[0], 0), truncation)
        return (
            shared_out(d_J, steps, 0),
            shared_out(d_b, weight_steps, 1),
            shared_out(d_M, weight_steps, 2),
        )

    def example(self) -> tuple[Signals, Array, Array, Array]:
        """The last step's first example: signals, and (cycles, cells) of x, the model's x and Δ.

        Δ is the derivative of that example's loss by a, with time counted in cycles.
        """
        whole, model, cells = self.solution.signals, self.solution.model, self.cells
        signals = replace(whole, J=whole.J[..., :1].copy())
        x = self.solution.x[:1]
        driven = replace(signals, J=np.ascontiguousarray(signals.on_cells()[0].T))
        asked = shared_out(self.asked[..., :1], cells, 0) * (whole.batch * cells)
        error = Solution(model, driven, asked.shape[1], x).adjoint(asked)[0]
        return signals, x[0], Solution(model, signals).x[0], error[..., 0].T
