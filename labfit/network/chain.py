"""A network: a chain of layers with one forward pass and one backward pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from labfit.errors import LabFitError, SettingError
from labfit.model.loop import LoopModel
from labfit.model.signals import Array
from labfit.network.bases import Basis, Map, Space, analysis, synthesis
from labfit.network.layers import Dense, Parameter, Pass
from labfit.network.loop import Loop
from labfit.network.settings import LayerSettings, NetworkSettings

TAKES_FUNCTION = ("n2", "o", "loop")
GIVES_FUNCTION = ("n1", "o", "loop")
MAX_WEIGHTS = 100_000_000
MAX_TABLE = 100_000_000  # values of a basis's functions that are held at once


def check_chain(settings: NetworkSettings, source: Space, target: Space) -> None:
    """Refuse a chain whose layers do not fit together, or do not fit the data."""

    def refuse(problem: str) -> None:
        raise SettingError({"network.layers": problem})

    def noun(function: bool) -> str:
        return "a function" if function else "a vector"

    kinds = [layer.kind for layer in settings.layers]
    # A function's samples can always be taken, or given, as a plain vector.
    before, function = "the data", source.function and kinds[0] in TAKES_FUNCTION
    for number, kind in enumerate(kinds, 1):
        name = f"layer {number} ({kind})"
        if function != (kind in TAKES_FUNCTION):
            between = "n2" if function else "n1"
            refuse(
                f"{before} gives {noun(function)}, but {name} takes {noun(not function)}; "
                f"put an {between} layer between them."
            )
        before, function = name, kind in GIVES_FUNCTION
    if function and not target.function:
        refuse(f"{before} gives a function, but the targets are vectors; add an n2 layer.")
    if kinds == ["loop"] and not settings.recurrent and settings.cycles == 1:
        refuse("a loop of one cycle has no weights; add a layer, or raise network.cycles.")
    if kinds.count("loop") > 1:
        refuse("a rig has one loop, so a chain has at most one; raise network.cycles instead.")
    if kinds[0] == "loop" and len(source.points) > 1:
        refuse("the data are images, but layer 1 (loop) takes a signal; put an o layer before it.")


def check_size(
    settings: NetworkSettings, source: Space, target: Space, cells: int, arms: int
) -> None:
    """Refuse a network that would exhaust the memory, before any of it is made."""

    def size(key: str, name: str, points: int, tabulated: bool = False) -> int:
        basis = Basis.parse(name, settings.nodes)
        # A global basis is integrated at eight points a piece; a local one is mostly zeros.
        rows = (points + basis.size) * (tabulated if basis.local else 8)
        if rows * basis.size > MAX_TABLE:
            problem = (
                f"{basis.size:,} {basis.kind} functions on {points:,} points are over the limit; "
                f'use fewer, as in "{basis.kind}:20", or fewer nodes.'
            )
            raise SettingError({f"network.{key}": problem})
        return basis.size

    weights, width = 0, source.size
    for index, layer in enumerate(settings.layers):
        key, last = f"layers.{index}", index == len(settings.layers) - 1
        if layer.kind == "loop":
            M, b = (
                size(key, name, cells, bool(settings.bandwidth) or not name.startswith("step"))
                for key, name in (
                    ("weight_basis", settings.weight_basis),
                    ("bias_basis", settings.bias_basis),
                )
            )
            weights += (1 if settings.recurrent else settings.cycles - 1) * (arms * M + b)
            continue
        if layer.kind in TAKES_FUNCTION:
            axes = [len(points) for points in source.points] if index == 0 else []
            width = size(f"{key}.input_basis", layer.input_basis, max(axes or [cells]), bool(axes))
            width **= len(axes) or 1
        rows = target.size if last else layer.size
        if layer.kind in GIVES_FUNCTION:
            rows = size(f"{key}.basis", layer.basis, target.size if last else cells)
        weights, width = weights + rows * (width + 1), rows
    if weights > MAX_WEIGHTS:
        problem = f"{weights:,} weights are over the limit of {MAX_WEIGHTS:,}"
        raise SettingError({"network": f"{problem}; use fewer nodes, or smaller layers or bases."})


class Resample:
    """Puts a sampled function on the loop's steps, or the loop's steps on sample points."""

    def __init__(self, matrix: Map) -> None:
        self.matrix = matrix

    def forward(self, values: Array, how: Pass) -> Array:
        return self.matrix(values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    def backward(self, gradient: Array, first: bool) -> Array:
        flat = self.matrix.back(gradient.reshape(len(gradient), -1))
        return flat.reshape(-1, *gradient.shape[1:])


class Network:
    """Maps inputs (batch, steps, size) to output activations (size, scored steps, batch).

    The weights depend on neither `cells` nor the sample points, so `load` moves them between
    resolutions. They are views of the one array `values`, as their gradients are of `gradients`.
    """

    def __init__(
        self,
        settings: NetworkSettings,
        source: Space,
        target: Space,
        seed: int = 0,
        model: LoopModel | None = None,
        cells: int | None = None,
        dtype: Any = np.float32,
    ) -> None:
        check_chain(settings, source, target)
        self.settings, self.source, self.target = settings, source, target
        self.cells = cells or settings.nodes * settings.cells_per_node
        model = model or settings.loop_model()
        check_size(settings, source, target, self.cells, len(model.delays))
        self.loop: Loop | None = None
        self.layers: list[Dense | Loop | Resample] = []
        self.parameters: dict[str, Parameter] = {}
        self._build(model, np.random.default_rng(seed), np.dtype(dtype))
        self.values = np.concatenate([p.value.ravel() for p in self.parameters.values()])
        self.gradients = np.zeros_like(self.values)
        start = 0
        for p in self.parameters.values():
            place, start = slice(start, start + p.value.size), start + p.value.size
            p.value = self.values[place].reshape(p.value.shape)
            p.gradient = self.gradients[place].reshape(p.value.shape)

    def _bases(self, layer: LayerSettings) -> tuple[Basis | None, Basis | None]:
        nodes = self.settings.nodes
        return (
            Basis.parse(layer.input_basis, nodes) if layer.kind in TAKES_FUNCTION else None,
            Basis.parse(layer.basis, nodes) if layer.kind in GIVES_FUNCTION else None,
        )

    def _build(self, model: LoopModel, rng: np.random.Generator, dtype: Any) -> None:
        layers, space = self.settings.layers, self.source
        kinds = [layer.kind for layer in layers]
        if "loop" in kinds:
            at = kinds.index("loop")
            beside = [self._bases(layers[at - 1])[1]] if at else []
            beside += [self._bases(layer)[0] for layer in layers[at + 1 : at + 2]]
            neighbours = [basis for basis in beside if basis] if len(beside) == 2 else []
            self.loop = Loop(self.settings, model, self.cells, neighbours, rng, dtype)
        for index, layer in enumerate(layers):
            last = index == len(layers) - 1
            made: Dense | Loop
            if self.loop and layer.kind == "loop":
                made, space = self.loop, self.loop.space
                steps = Basis("step", space.size)
                if index == 0:
                    self.layers.append(Resample(analysis(steps, self.source, dtype)[0]))
                self.layers.append(made)
                if last:
                    self.layers.append(Resample(synthesis(steps, self.target, dtype)))
            else:
                takes, gives = self._bases(layer)
                loop = self.loop if kinds[index + 1 : index + 2] == ["loop"] else None
                hidden = Space(self.cells, True) if gives else Space(layer.size)
                target = self.target if last else loop.space if loop else hidden
                activation = layer.activation or ("identity" if last else "tanh")
                scale = self.settings.input_scale if loop else 1.0
                made = Dense(space, target, takes, gives, activation, scale, layer.init, rng, dtype)
                self.layers.append(made)
                space = target
            self.parameters |= {f"{index}.{name}": p for name, p in made.parameters.items()}

    @property
    def size(self) -> int:
        """The number of coefficients that have an effect."""
        return self.values.size - (self.loop.idle_coefficients() if self.loop else 0)

    def forward(self, inputs: Array, how: Pass, stop: int | None = None) -> Array:
        """With `stop`, only the layers before that index."""
        if not self.loop:
            inputs = inputs[:, -how.scored :]
        values = np.asarray(inputs, self.values.dtype).T
        for layer in self.layers[:stop]:
            values = layer.forward(values, how)
        return values

    def backward(self, gradient: Array) -> None:
        """Generalized back-propagation, from the loss's gradient for the last forward pass."""
        for layer in reversed(self.layers):
            gradient = layer.backward(gradient, layer is self.layers[0])

    def project(self) -> None:
        if self.loop:
            self.loop.project()

    def weights(self) -> dict[str, Array]:
        return {name: parameter.value.copy() for name, parameter in self.parameters.items()}

    def load(self, weights: Mapping[str, Array]) -> None:
        for name, parameter in self.parameters.items():
            if weights[name].shape != parameter.value.shape:
                raise LabFitError(
                    f"The weights {name} have the shape {weights[name].shape}, but these data and "
                    f"this rig need {parameter.value.shape}. Train a new network for them."
                )
            parameter.value[:] = weights[name]
