"""Many steps of training from each shot, where the twin lacks something that the rig does.

A shot shows by how much the twin misses x for its examples. That changes slowly with the weights,
so the twin plus that difference stands in for the rig over the next few dozen steps.
"""

from collections import deque

from labfit.model.loop import Medium
from labfit.model.signals import Array
from labfit.network.layers import Pass
from labfit.training.learner import Learner, loss_of

KEPT = 6  # shots


class Replay:
    def __init__(self, learner: Learner, steps: int) -> None:
        self.learner, self.steps = learner, steps
        self._kept: deque[tuple[Array, Array, Array]] = deque(maxlen=KEPT)

    def step(
        self, inputs: Array, targets: Array, rate: float, medium: Medium | None
    ) -> tuple[float, Array]:
        """As `Learner.step`."""
        learner, network, scored = self.learner, self.learner.network, targets.shape[1]
        if not (medium and self.steps and network.loop):
            return learner.step(inputs, targets, rate, medium)
        activations = network.forward(inputs, Pass(scored, None, True, medium))
        loss, gradient = loss_of(learner.schema, activations, targets.T)
        network.backward(gradient)
        shot = network.loop.solution, network.loop.asked
        measured = shot[0].out.copy()
        del network.loop.solution  # or the next pass would take over its memory
        network.forward(inputs, Pass(scored))
        self._kept.append((inputs, targets, measured - network.loop.solution.out))
        for back in range(self.steps):
            inputs, targets, missed = self._kept[-1 - back % len(self._kept)]
            learner.descend(inputs, targets, rate, Pass(scored, missed=missed))
        network.loop.solution, network.loop.asked = shot  # plots show the rig
        return loss, activations
