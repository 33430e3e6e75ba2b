"""Reading a shot's probe frames: its latency, gain, offset and phase, and whether all played."""

import math
from dataclasses import replace

import numpy as np

from labfit.errors import Remedy
from labfit.model.loop import LoopModel
from labfit.model.records import shared_signals, simulate, with_history
from labfit.model.signals import Array, Signals
from labfit.rig.errors import BadTrace
from labfit.rig.events import Layout
from labfit.rig.frames import frame_samples, frame_weights, guard_J, played_probes
from labfit.rig.protocols import Trace
from labfit.shots.alignment import cell_means
from labfit.shots.locating import MATCH, Response, locate, quadratures, spare_time

FLOOR = 0.003  # misfit in x that the grid leaves even on a perfect rig


class Mismatch(BadTrace):
    """The record does not follow J."""


class Probes:
    def __init__(self, trace: Trace, signals: Signals, layout: Layout, model: LoopModel) -> None:
        self.trace, self.signals, self.layout, self.model = trace, signals, layout, model
        self.cell, frame = signals.clock.cell, frame_samples(signals.clock, layout)
        self.played = self.cell * frame * (layout.probes + signals.batch)
        # Fibres bring back the end of the guard.
        self.lead, J = layout.trip and layout.trip + 2, played_probes(signals, layout)
        lead = guard_J(layout)[layout.start - self.lead : layout.start]
        self.J = np.hstack([np.tile(lead, (len(J), 1)), J])
        self.starts = self.cell * (layout.start + frame * np.arange(layout.probes))

    def find(self, earliest: float, latest: float, x: Array | None = None) -> Response:
        """The response to the stretch without b and M. Its phase is from the model's."""
        end = self.lead + self.layout.stretch
        fed = None if x is None else x[:, : end * self.model.substeps]
        patterns = quadratures(self.model, self.cell, self.J[:, :end], fed)[..., self.lead :]
        return locate(self.trace, self.starts, self.cell, patterns, latest, earliest)

    def read(self, gain: float, offset: float) -> Response:
        """Wherever the shot lies in the record. The model's x = 1 is `offset + gain` volts."""
        seen = self.find(max(self.trace.start, 0), spare_time(self.trace, self.played))
        if self.model.fibres:
            x = self._x(replace(seen, gain=gain, offset=offset))
            seen = self.find(seen.latency, seen.latency + 4 * self.cell, x)
        if not seen.match >= MATCH:
            raise Mismatch(
                "The record does not show this shot's probe: it is stale, or J did not reach the "
                f"detector. Check the laser, the J cable and the trigger, or {Remedy.CALIBRATE}."
            )
        return seen

    def check(self, seen: Response, margin: float) -> float:
        """The rms misfit in x of the probe frames, with the feedback rebuilt from the record.

        Raises BadTrace if leaving out b or an arm cuts the squared misfit to under `margin` of it.
        """
        model, cell, x = self.model, self.cell, self._x(seen)
        first = self.layout.start - self.lead
        b, M = (
            each[..., first : first + self.J.shape[1]]
            for each in frame_weights(self.signals, self.layout)
        )
        fed, (b, weights) = with_history(model, cell, x.T), shared_signals(model, cell, b, M)
        wanted = x.reshape(len(x), -1, model.substeps).mean(2).T

        def misfit(b: Array, weights: Array) -> float:
            expected = simulate(model, cell, self.J.T, weights, fed, seen.phase, settled=False, b=b)
            return float(np.mean((wanted - expected)[self.lead :] ** 2))

        whole, without = misfit(b, weights), {}
        if margin and b.any() and not model.reach.shared:
            without["b"] = misfit(0 * b, weights)
        for d in np.flatnonzero(M.any(axis=1)) if margin else ():
            without[f"M{d + 1}"] = misfit(b, weights * (np.arange(len(M)) != d)[:, None, None])
        for name in sorted(without, key=without.__getitem__)[:1]:
            if without[name] + FLOOR**2 < margin * whole:
                raise BadTrace(
                    f"The probe frames show that {name} did not play. Check its generator output "
                    "and cable."
                )
        return math.sqrt(whole)

    def _x(self, seen: Response) -> Array:
        """On the model's grid."""
        parts, starts = self.model.substeps, self.starts + seen.latency - self.lead * self.cell
        volts = cell_means(self.trace, starts, self.cell / parts, self.J.shape[1] * parts)
        return (volts - seen.offset) / seen.gain
