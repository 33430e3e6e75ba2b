"""Planning a network's clock for a rig whose fibres and sample rate are given."""

import math
from statistics import median_low

from labfit.network.settings import NetworkSettings
from labfit.rig.settings import Nominal
from labfit.settings import si
from labfit.training.recipe import Recipe

# A delay that is a few nodes longer than the cycle passes each node's value on to another node.
# One that equals it gives each node only its own past, and NARMA10 ten times the error.
SHIFT, SHIFTS = 3, (1.5, 5)
LEAST_SUPPORT = 0.5  # of a cycle, in which the best arm can act


def with_cycle(recipe: Recipe, cells: int, rate: float, nodes: int | None = None) -> Recipe:
    nodes = nodes or recipe.network.nodes
    node_time = si(cells / rate / nodes, "s", 13)
    return recipe.changed({"network.nodes": nodes, "network.node_time": node_time})


def planned(recipe: Recipe, loop: Nominal, keep_nodes: bool = False) -> Recipe:
    """The recipe itself if its clock suits the loop, or if it may not be adapted."""
    network, rate = recipe.network, loop.sample_rate
    if not network.has_loop or "node_time" not in network.adapt or _suits(network, loop):
        return recipe
    nodes, delays = network.nodes, loop.delays * (loop.feedback == "modulated")
    if not loop.delays:  # any delay will do, so time scales with the neuron's speed
        node = network.node_time * loop.response_time / network.response_time
        cells = nodes * max(round(node * rate), 1)
        delays = tuple(d * cells / rate / network.period for d in network.loop_model().delays)
    else:
        # An arm reaches back less than two cycles.
        span = max(median_low(loop.delays), max(delays, default=0) / 1.7) * rate
        if "nodes" in network.adapt and not keep_nodes:
            nodes, cells = _whole_nodes(nodes, span)
        else:
            cells = max(round(span * nodes / (nodes + min(SHIFT, nodes / 10))), nodes)
    changes = {
        "network.nodes": nodes,
        "network.node_time": si(cells / rate / nodes, "s", 13),
        "network.delays": [si(delay, "s", 13) for delay in delays],
        "network.delay_count": 0,
        "network.response_time": si(loop.response_time, "s", 13),
    }
    return recipe.changed(changes)


def in_words(network: NetworkSettings) -> str:
    return (
        f"{network.nodes} nodes of {si(network.node_time, 's')}, "
        f"which make a cycle of {si(network.period, 's')}"
    )


def _suits(network: NetworkSettings, loop: Nominal) -> bool:
    cells, period = network.period * loop.sample_rate, network.period
    if not math.isclose(cells, round(cells), rel_tol=1e-9) or round(cells) < network.nodes:
        return False
    if not loop.delays:
        return 0.5 < loop.response_time / network.response_time < 2
    if loop.feedback == "fixed":
        shift = (median_low(loop.delays) - period) / network.node_time
        return min(SHIFTS[0], network.nodes / 20) <= shift <= SHIFTS[1]
    support = max(1 - abs(delay / period - 1) for delay in loop.delays)
    is_own = loop.delays == network.loop_model().delays
    return is_own or (max(loop.delays) < 1.99 * period and support >= LEAST_SUPPORT)


def _whole_nodes(wanted: int, span: float) -> tuple[int, int]:
    """Nodes and cells, for a delay of `span` samples. Nodes of whole samples have sharp edges."""
    shift = min(SHIFT, wanted / 10)
    width = span / (wanted + shift)
    widths = {max(math.floor(width), 1), math.ceil(width)}
    choices = [(max(round(span / each - shift), 1), each) for each in sorted(widths)]
    nodes, width = min(choices, key=lambda choice: abs(math.log(choice[0] / wanted)))
    return nodes, nodes * width
