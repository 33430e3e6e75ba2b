"""Many steps of training from each shot, where the twin lacks something that the rig does.

A shot shows by how much the twin misses x for its examples. That changes slowly with the weights,
so the twin plus that difference stands in for the rig over the next few dozen steps.
"""

from collections import deque

from labfit.model.blocks import Filter
from labfit.model.loop import Medium
from labfit.model.signals import Array
from labfit.network.layers import Pass
from labfit.training.learner import Learner, loss_of

KEPT = 10  # shots


class Replay:
    def __init__(self, steps: int) -> None:
        self.steps, self._detector = steps, Filter()
        self._kept: deque[tuple[Array, Array, Array]] = deque(maxlen=KEPT)

    def step(
        self, learner: Learner, inputs: Array, targets: Array, rate: float, medium: Medium
    ) -> tuple[float, Array]:
        """Play a batch, and train. Returns its loss and output activations on the rig."""
        network, loop, scored = learner.network, learner.network.loop, targets.shape[1]
        assert loop
        activations = network.forward(inputs, Pass(scored, None, True, medium))
        loss, gradient = loss_of(learner.schema, activations, targets.T)
        network.backward(gradient)
        if medium.model.detector != self._detector:  # the twin has been fitted anew
            self._detector = medium.model.detector
            self._kept.clear()
        measured, asked, loop.model = loop.solution, loop.asked, medium.model
        del loop.solution  # or the next pass would take over its memory
        network.forward(inputs, Pass(scored))
        self._kept.append((inputs, targets, measured.out - loop.solution.out))
        for back in range(self.steps):
            inputs, targets, missed = self._kept[-1 - back % len(self._kept)]
            some = learner.rng.permutation(len(inputs))[: learner.settings.batch]
            # Without the twin's noise, the network would grow as sensitive as it liked.
            how = Pass(scored, learner.rng, True, missed=missed[..., some])
            learner.descend(inputs[some], targets[some], rate, how)
        loop.solution, loop.asked = measured, asked  # plots show the rig
        return loss, activations
