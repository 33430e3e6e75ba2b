"""A rig without a fibre: the host reads each cycle's x, and plays the feedback in the next."""

import math
from dataclasses import dataclass, replace

import numpy as np

from labfit.model.blocks import Filter
from labfit.model.loop import LoopModel, Medium
from labfit.model.records import simulate
from labfit.model.signals import Array, Clock, Signals
from labfit.shots.sampling import delayed


def hosted(twin: LoopModel, delays: tuple[float, ...]) -> LoopModel:
    """The feedback leaves the generator too, so it meets that channel's range and its filter."""
    generator, driver = twin.generator, twin.driver
    both = Filter(
        generator.poles + driver.poles,
        generator.zeros + driver.zeros,
        generator.high_pass + driver.high_pass,
    )
    reach = replace(twin.reach, shared=False, summed=bool(twin.reach.J))
    blocks = {"generator": Filter(), "bias": None, "driver": both, "reach": reach}
    return replace(twin, delays=delays, skews=(), max_weights=None, **blocks)  # type: ignore[arg-type]


@dataclass(frozen=True)
class HostLoop:
    """A `Medium` whose recurrence is digital. Each cycle of a batch takes a shot."""

    rig: Medium
    delays: tuple[float, ...]

    @property
    def model(self) -> LoopModel:
        return hosted(self.rig.model, self.delays)

    def measure(self, signals: Signals, training: bool) -> Array:
        clock, (J, b, M), twin = signals.clock, signals.on_cells(), self.rig.model
        drive, x = J + b, np.empty_like(J)
        rest = simulate(twin, clock.cell, np.zeros((1, 1)), settled=False)
        last: Array = np.full_like(J[:, 0], rest.item())
        # Enough of the earlier cycles is played again to bring the filters to where they were.
        lead, none = math.ceil(twin.settling / clock.cell), np.zeros((0, 0, 1), J.dtype)
        for cycle in range(clock.cycles):
            for weight, shift in zip(M[:, cycle], clock.shifts(self.delays), strict=True):
                drive[:, cycle] += weight * delayed(last, shift)
            # The range is a part of the network, as the twin has it; drift may move it a little.
            played = drive[:, max(cycle - lead // clock.cells - 1, 0) : cycle + 1]
            played = played.reshape(len(J), -1)[:, -lead - clock.cells :]
            played = played.clip(*self.rig.model.reach.J or (None, math.inf))
            frames = Signals(
                Clock(clock.cell, played.shape[1], 1),
                (),
                played.T[:, None],
                none.reshape(0, 1),
                none,
            )
            last = x[:, cycle] = self.rig.measure(frames, training)[:, 0, -clock.cells :]
        return x
