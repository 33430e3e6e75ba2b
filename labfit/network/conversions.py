"""One network as another: step approximations, and ordinary and operator networks."""

import math
from dataclasses import replace

import numpy as np

from labfit.errors import LabFitError
from labfit.model.signals import Array
from labfit.network.bases import Space, along, dense
from labfit.network.chain import MAX_WEIGHTS, Network
from labfit.network.layers import Dense
from labfit.network.settings import LayerSettings, NetworkSettings


def step_approximation(network: Network, nodes: int) -> Network:
    """Section 4: each weight function becomes `nodes` steps, with its values at their right
    ends, and each delay is rounded up to whole nodes.
    """
    old, node_time = network.settings, network.settings.period / nodes
    model = network.loop.model if network.loop else old.loop_model()
    delays = tuple(math.ceil(delay / node_time - 1e-9) * node_time for delay in model.delays)
    steps = {"basis": "step", "input_basis": "step"}
    settings = old.model_copy(
        update={
            "layers": tuple(layer.model_copy(update=steps) for layer in old.layers),
            "nodes": nodes,
            "node_time": node_time,
            "cells_per_node": math.ceil(network.cells / nodes),
            "weight_basis": "step",
            "bias_basis": "step",
            "bandwidth": None,
            "error_grid": 1,
        }
    )
    model, dtype = replace(model, delays=delays), network.values.dtype
    result = Network(settings, network.source, network.target, model=model, dtype=dtype)
    ends = (np.arange(nodes) + 1 - 1e-9) / nodes
    weights = network.weights()
    for name, parameter in network.parameters.items():
        for axis, basis in enumerate(parameter.bases):
            if basis:
                values = dense(basis.at(ends))
                if axis in parameter.integrated:
                    values = values / (basis.masses() * nodes)
                weights[name] = along(values, weights[name], axis)
    result.load(weights)
    return result


def weight_matrices(network: Network, nodes: int) -> dict[str, Array]:
    """The weights of the equivalent network with `nodes` nodes to a layer.

    The host's layers keep their names. `hidden[layer, n, m]` joins node m of one cycle to node n
    of the next, `hidden_bias` is b, and `carry` is what a node keeps of the one before it.
    """
    stepped = step_approximation(network, nodes)
    if not (loop := stepped.loop):
        return stepped.weights()
    node_time, M = stepped.settings.node_time, loop.M.value
    if len(M) * nodes**2 > MAX_WEIGHTS:
        raise LabFitError(
            f"{len(M)} matrices of {nodes:,} nodes are over the limit of {MAX_WEIGHTS:,} weights. "
            "Use fewer nodes."
        )
    hidden = np.zeros((len(M), nodes, nodes), M.dtype)
    for d, delay in enumerate(loop.model.delays):
        shift = round(delay / node_time) - nodes
        rows = np.arange(max(shift, 0), min(nodes + shift, nodes))
        hidden[:, rows, rows - shift] += M[:, d, rows]
    for fibre in loop.model.fibres:  # what wraps round comes from another cycle than the last
        shift = round(fibre.delay / node_time) - nodes
        rows = np.arange(nodes)
        hidden[:, rows, (rows - shift) % nodes] += fibre.gain
    host = {k: w for k, w in stepped.weights().items() if not k.endswith((".M", ".b"))}
    carry = np.exp(np.array(-node_time / loop.model.response_time))
    return host | {
        "hidden": hidden,
        "hidden_bias": loop.b.value.copy(),
        "carry": carry,
        "delays": np.array(loop.model.all_delays),
    }


def _dense_layers(network: Network) -> list[Dense]:
    if network.loop:
        raise LabFitError("A network with a loop has no such form. Use its step approximation.")
    return [layer for layer in network.layers if isinstance(layer, Dense)]


def as_operator(network: Network) -> Network:
    """The inclusion theorem: an ordinary network as an operator on step functions, whose steps
    are the entries of its vectors.
    """
    layers = _dense_layers(network)
    if any(layer.takes or layer.gives for layer in layers):
        raise LabFitError("Only a chain of n layers is an ordinary network.")
    chain = tuple(
        LayerSettings(
            kind="o",
            basis=f"step:{layer.target.size}",
            input_basis=f"step:{layer.source.size}",
            activation=layer.activation,
        )
        for layer in layers
    )
    source, target = Space(network.source.size, True), Space(network.target.size, True)
    cells = math.lcm(*(layer.target.size for layer in layers[:-1]))
    dtype = network.values.dtype
    result = Network(NetworkSettings(layers=chain), source, target, cells=cells, dtype=dtype)
    result.load(network.weights())
    return result


def as_ordinary(network: Network, samples: int) -> Network:
    """The parameter reduction theorem, backwards: the ordinary network that does the same to
    `samples` evenly spaced samples along each variable, with as many for hidden functions.
    """
    source, dtype = network.source, network.values.dtype
    if _dense_layers(network)[0].takes:
        points = (tuple(np.linspace(0, 1, samples)),) * len(source.points)
        source = Space(samples ** max(len(points), 1), True, points)
    sampled = Network(network.settings, source, network.target, cells=samples, dtype=dtype)
    sampled.load(network.weights())
    layers, weights = _dense_layers(sampled), {}
    for index, layer in enumerate(layers):
        w = layer.w.value.reshape(len(layer.w.value), -1)
        features = layer.features(np.eye(layer.source.size, dtype=dtype))
        weights[f"{index}.w"] = layer.render(w @ features)
        weights[f"{index}.bias"] = layer.render(layer.bias.value)
    chain = tuple(
        LayerSettings(kind="n", size=layer.target.size, activation=layer.activation)
        for layer in layers
    )
    ends = Space(source.size), Space(network.target.size)
    result = Network(NetworkSettings(layers=chain), *ends, dtype=dtype)
    result.load(weights)
    return result
