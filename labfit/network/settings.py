"""The `[network]` table of a recipe."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from labfit.model.blocks import Filter
from labfit.model.loop import LoopModel
from labfit.model.signals import Nonlinearity
from labfit.network.bases import KINDS
from labfit.settings import Hertz, Seconds, Settings, refuse_unused, si

MAX_NODES = 20_000
MAX_CYCLES = 10_000
MAX_DELAYS = 2_000
MAX_CELLS = 100_000_000  # in one frame, times the number of delays


def _basis(text: str) -> str:
    kind, colon, size = text.lower().replace(" ", "").partition(":")
    if kind not in KINDS or (colon and not (size.isdecimal() and 0 < int(size) <= MAX_NODES)):
        raise ValueError(
            f'{text!r} is no basis; use {", ".join(KINDS)}, or add a size, as in "spline:20"'
        )
    return kind + colon + size


BasisName = Annotated[str, AfterValidator(_basis)]
Activation = Literal["identity", "tanh", "sin", "sin2"]
ONLY_FOR = {
    "size": ("n", "n2"),
    "basis": ("n1", "o"),
    "input_basis": ("n2", "o"),
    "activation": ("n", "n1", "n2", "o"),
    "init": ("n", "n1", "n2", "o"),
}


class LayerSettings(Settings):
    kind: Literal["n", "n1", "n2", "o", "loop"]
    """n: vector to vector. n1: vector to function. n2: function to vector. o and loop: function
    to function."""
    size: int = Field(100, ge=1, le=MAX_NODES)
    """Length of the vector that a hidden n or n2 layer gives."""
    basis: BasisName = "step"
    """Basis of the function that the layer gives. Its size defaults to the number of nodes."""
    input_basis: BasisName = "step"
    """Basis of the weights along the function that the layer takes."""
    activation: Activation | None = None
    """Left out: tanh, and identity for the last layer. Before the loop it is scaled by
    `input_scale`."""
    init: float = Field(1, ge=0)
    """Scale of the initial weights."""

    @model_validator(mode="after")
    def _refuse_unused(self) -> Self:
        fields = LayerSettings.model_fields
        given = (key for key in ONLY_FOR if getattr(self, key) != fields[key].default)
        refuse_unused(self.kind, given, ONLY_FOR)
        return self


class NetworkSettings(Settings):
    layers: tuple[LayerSettings, ...] = Field(
        tuple(LayerSettings.model_construct(kind=kind) for kind in ("n1", "loop", "n2")),
        min_length=1,
        max_length=50,
    )
    """The chain, from input to output."""
    nodes: int = Field(100, ge=1, le=MAX_NODES)
    """Nodes in a clock cycle."""
    node_time: Seconds = Field(100e-9, gt=0)
    """Length of a node. The clock cycle T is `nodes` times this."""
    adapt: tuple[Literal["nodes", "node_time"], ...] = ("nodes", "node_time")
    """What LabFit may change if this clock does not suit a rig. It never changes a value that you
    give with `--set`."""
    cells_per_node: int = Field(4, ge=1, le=1000)
    """The model's grid, and a simulated rig's generator samples. A rig file's rate overrides it."""
    cycles: int = Field(3, ge=1, le=MAX_CYCLES)
    """Clock cycles, that is hidden layers. A recurrent network has one for each step instead."""
    recurrent: bool = False
    """A Fit-RNN: J on every cycle, and the same b and M_d in each."""
    delays: tuple[Seconds, ...] = Field((6.3e-6, 10e-6, 12.3e-6), max_length=MAX_DELAYS)
    """Each between 0 and 2T. A rig file's delays override these."""
    delay_count: int = Field(0, ge=0, le=MAX_DELAYS)
    """If not 0, replaces `delays` with this many, of whole nodes, spread evenly."""
    response_time: Seconds = Field(200e-9, gt=0)
    """Time constant of the neuron, 1/α. A rig file's overrides it."""
    nonlinearity: Nonlinearity = "sin"
    """The neuron's f: sin, sin² or tanh. A rig plays the first two."""
    noise: float = Field(0, ge=0, le=1)
    """Rms noise on x in each cell of `model`. A twin uses its rig's measured noise."""
    input_scale: float = Field(math.pi / 2, gt=0)
    """J is this times the activation of the layer before the loop."""
    weight_basis: BasisName = "step"
    """Basis of each M_d."""
    bias_basis: BasisName = "step"
    """Basis of b."""
    weight_init: float = Field(1, ge=0)
    """Rms of the initial M_d, times the root of their number."""
    bias_init: float = Field(0, ge=0)
    """Rms of the initial b."""
    max_weight: float = Field(2.5, ge=0)
    """Limit on |M_d|. A rig lowers it to what its arms can play; 0 turns the feedback off."""
    max_bias: float = Field(math.pi, ge=0)
    """Limit on |b|."""
    non_negative: bool = False
    """Keep M_d ≥ 0, for a plain intensity modulator."""
    bandwidth: Hertz | None = Field(None, gt=0)
    """Highest frequency in the coefficients of b and M_d."""
    truncation: int = Field(0, ge=0)
    """Carry errors back through at most this many cycles; 0 for all."""
    error_grid: int = Field(1, ge=1)
    """Compute the error signal on a grid this many times coarser than x."""

    @property
    def period(self) -> float:
        return self.nodes * self.node_time

    @property
    def has_loop(self) -> bool:
        return any(layer.kind == "loop" for layer in self.layers)

    def loop_model(self) -> LoopModel:
        delays, count = self.delays, self.delay_count
        if count:
            nodes = ((2 * d + 1) * self.nodes // count for d in range(count))
            delays = tuple(max(node, 1) * self.node_time for node in nodes)
        detector = Filter.low_pass(self.response_time)
        return LoopModel(detector, delays, noise=self.noise, nonlinearity=self.nonlinearity)

    def check_delays(self, delays: tuple[float, ...]) -> None:
        for delay in delays:
            if not 0 < delay < 2 * self.period * (1 - 1e-9):
                raise ValueError(
                    f"delays must lie between 0 and two clock cycles, {si(2 * self.period, 's')}, "
                    f"and {si(delay, 's')} does not; change delays, nodes or node_time"
                )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.has_loop:
            delays = self.loop_model().delays
            self.check_delays(delays)
            if self.nodes * self.cells_per_node * self.cycles * max(len(delays), 1) > MAX_CELLS:
                raise ValueError(
                    f"nodes × cells_per_node × cycles × delays is over the limit of {MAX_CELLS:,}; "
                    "lower one of them"
                )
        if self.bandwidth and "polynomial" in self.weight_basis + self.bias_basis:
            raise ValueError("polynomials have no bandwidth; choose another basis for b and M_d")
        return self
