"""f = sin² on a rig whose modulator gives sin."""

from dataclasses import dataclass, replace

import numpy as np

from labfit.model.signals import Array, Medium, Physics, Signals


@dataclass(frozen=True)
class SquaredSine:
    """sin² a = (1 + sin(2a − π/2)) / 2, so the rig plays 2a − π/2 and its state is 2x − 1."""

    rig: Medium

    @property
    def physics(self) -> Physics:
        twin = self.rig.physics
        return replace(twin, nonlinearity="sin2", noise=twin.noise / 2, x0=0.5)

    def measure(self, signals: Signals) -> Array:
        J, b, M = signals.on_cells()
        offsets = 2 * b + M.sum(0) - np.pi / 2
        # Cycles without b take their offset through J.
        quiet = 0 if signals.periodic else signals.clock.cycles - len(signals.b)
        J = 2 * J[:, : max(signals.J.shape[1], quiet)]
        J[:, :quiet] += offsets[:quiet]
        layers = offsets[quiet : quiet + len(signals.b)]
        played = replace(signals, J=np.ascontiguousarray(J.T), b=layers)
        return (1 + self.rig.measure(played)) / 2
