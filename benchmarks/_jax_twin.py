"""A twin's training step as a practised user of JAX would write it, in several formulations.

Where the two differ, this has the easier job: it adds no noise, projects no weights, delays by
linear interpolation, and takes feedback from the cycle before alone.
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, signal

from labfit.model.signals import Clock
from labfit.model.stored import from_stored

CHUNKS = (1, 2, 5, 25)  # nodes that a filter takes in one matrix product; 0 is a scan over cells


def state_space(block, cell):
    """From an input that holds over a cell to the next state, and to the output's mean."""
    top, bottom = np.ones(1), np.ones(1)
    for zero in block.zeros:
        top = np.polymul(top, zero.polynomial(cell))
    for pole in block.poles:
        bottom = np.polymul(bottom, pole.polynomial(cell))
    if block.high_pass:
        corner = 2 * np.pi * block.high_pass * cell
        top, bottom = np.polymul(top, [1, 0]), np.polymul(bottom, [1, corner])
    A, B, C, D = signal.tf2ss(top, bottom)
    n = len(A)
    step = linalg.expm(np.block([[A, B, 0 * B], [np.zeros((1, n + 2))], [C, D, 0 * D]]))
    return step[:n, :n], step[:n, n : n + 1], step[-1:, :n], step[-1, n]


def single(matrix):
    return np.where(np.abs(matrix) > 1e-12, matrix, 0).astype("f4")  # no denormals


def toeplitz(blocks):
    count, (rows, columns) = len(blocks), blocks[0].shape
    lag = np.arange(count)[:, None] - np.arange(count)
    table = np.array(blocks)[lag.clip(0)] * (lag >= 0)[..., None, None]
    return table.swapaxes(1, 2).reshape(count * rows, count * columns)


def poles_of(block, cell, cells, chunk, hold):
    """A function from the state and (steps, batch) to the next state and (cells, batch)."""
    A, B, C, D = state_space(block, cell)
    if not chunk:
        a, b, c = map(single, (A, B, C))

        def one(state, u):
            return (a[..., None] * state).sum(1) + b * u, (c.T * state).sum(0) + float(D) * u

        return len(A), lambda state, u: jax.lax.scan(one, state, u.repeat(hold, 0))
    powers = [np.linalg.matrix_power(A, k) for k in range(chunk + 1)]
    held, count = np.eye(chunk // hold).repeat(hold, 0), cells // chunk
    local = single(toeplitz([np.full((1, 1), D), *(C @ p @ B for p in powers[:-2])]) @ held)
    into = single(np.hstack([p @ B for p in powers[-2::-1]]) @ held)
    out = single(np.vstack([C @ p for p in powers[:-1]]))
    across = single(toeplitz([np.linalg.matrix_power(powers[-1], k) for k in range(count + 1)]))

    def run(state, u):
        u = u.reshape(count, -1, u.shape[-1])
        pushed = jnp.concatenate([state[None], into @ u])
        states = (across @ pushed.reshape(-1, u.shape[-1])).reshape(pushed.shape)
        return states[-1], (local @ u + out @ states[:-1]).reshape(cells, -1)

    return len(A), run


def late(line, start, count):
    whole, part = int(start // 1), float(start % 1)
    early = line[whole : whole + count]
    return (1 - part) * early + part * line[whole + 1 : whole + 1 + count] if part else early


def filter_of(block, cell, cells, chunk, hold=1):
    """Its state at rest for a batch, and a function from a state and an input to the next."""
    order, poles = 0, lambda state, u: (state, u.repeat(hold, 0))
    if block.poles or block.high_pass:
        order, poles = poles_of(block, cell, cells, chunk, hold)
    paths = [(1.0, block.delay), *((e.share, block.delay + e.delay) for e in block.echoes)]
    kept = int(np.ceil(max(delay for _, delay in paths) / cell))

    def run(state, u):
        inner, y = poles(state[0], u)
        line = jnp.concatenate([state[1], y])
        y = sum(share * late(line, kept - delay / cell, cells) for share, delay in paths)
        return (inner, line[cells:]), y

    return lambda batch: (jnp.zeros((order, batch)), jnp.zeros((kept, batch))), run


def loop_of(twin, w, nodes_at_once):
    """A function from J (nodes, batch) for each driven cycle, b and M to each node's mean x."""
    nodes, hold, batch = w["nodes"], w["samples"] * twin.substeps, w["batch"]
    cell, cells = w["node_time"] / hold, nodes * hold
    support = Clock(w["node_time"] / w["samples"], nodes * w["samples"], 1).support(twin.delays)

    def made(block, steps=1):
        return filter_of(block, cell, cells, nodes_at_once * hold, steps)

    generator, others = made(twin.generator, hold), (twin.feedback, twin.driver, twin.detector)
    feedback, driver, detector = (made(block) for block in others)
    channels = [made(block, twin.substeps) for block in twin.channel_filters]

    def shared(b, M):
        rows = b.repeat(w["samples"]), *(M.repeat(w["samples"], 1) * support)
        return [
            run(rest(1), row[:, None])[1] for (rest, run), row in zip(channels, rows, strict=True)
        ]

    def cycle(carry, J, arrived):
        x, (for_J, for_fed, for_s, for_f) = carry
        s = 0
        if J is not None:
            for_J, s = generator[1](for_J, J)
        if arrived:
            line, pedestals = jnp.pad(x, ((cells, cells + 1), (0, 0))), twin.pedestals
            arms = zip(arrived[1:], twin.delays, pedestals, strict=True)
            fed = sum(M * (late(line, 2 * cells - tau / cell, cells) + p) for M, tau, p in arms)
            for_fed, fed = feedback[1](for_fed, fed)
            s = s + fed + arrived[0]
        for_s, s = driver[1](for_s, s)
        s, limit = s + twin.offset, twin.curve.limit
        for_f, x = detector[1](
            for_f, jnp.sin((limit * jnp.tanh(s / limit) if limit else s) + twin.phase)
        )
        return (x, (for_J, for_fed, for_s, for_f)), x.reshape(nodes, hold, batch).mean(1)

    def run(J, b, M):
        rests = tuple(each[0](batch) for each in (generator, feedback, driver, detector))
        carry = jnp.zeros((cells, batch)), rests
        if w["rnn"]:
            arrived = shared(b[0], M[0])
            return jax.lax.scan(lambda carry, each: cycle(carry, each, arrived), carry, J)[1]
        carry, x = cycle(carry, J[0], None)
        for layer in range(len(b)):
            carry, x = cycle(carry, None, shared(b[layer], M[layer]))
        return x[None]

    return run


def rate(twin, w, nodes_at_once):
    rng, nodes, steps = np.random.default_rng(0), w["nodes"], w["cycles"] if w["rnn"] else 1
    layers, loop = 1 if w["rnn"] else w["cycles"] - 1, loop_of(twin, w, nodes_at_once)
    shapes = {"w_in": (nodes, w["inputs"]), "b_in": (nodes, 1), "M": (layers, w["delays"], nodes)}
    shapes |= {"b": (layers, nodes), "w_out": (w["outputs"], nodes), "b_out": (w["outputs"], 1)}
    weights = {k: jnp.asarray(rng.normal(0, 0.05, shape), "f4") for k, shape in shapes.items()}

    def loss(p, u, y):
        J = np.pi / 2 * jnp.tanh(p["w_in"] @ u + p["b_in"])
        z = p["w_out"] @ loop(J, p["b"], p["M"]) + p["b_out"]
        return ((z - y) ** 2 if w["rnn"] else -y * jax.nn.log_softmax(z, axis=1)).mean()

    @jax.jit
    def step(p, m, v, u, y):
        g = jax.grad(loss)(p, u, y)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        return jax.tree.map(lambda p, m, v: p - 1e-4 * m / (jnp.sqrt(v) + 1e-8), p, m, v), m, v

    u, y = (jnp.asarray(rng.random((steps, w[k], w["batch"])), "f4") for k in ("inputs", "outputs"))
    zeros = jax.tree.map(jnp.zeros_like, weights)
    state = jax.block_until_ready(step(weights, zeros, zeros, u, y))
    count, began = 0, time.perf_counter()
    while time.perf_counter() - began < 1:
        state, count = jax.block_until_ready(step(*state, u, y)), count + 1
    return round(count * w["batch"] / (time.perf_counter() - began))


def main(twin, w, J, b, M):
    """The rate of each formulation, and the first one's x for signals that LabFit solves too."""
    twin = from_stored(twin)
    if twin.curve.knots or twin.fibres:
        sys.exit("This twin has blocks that the peer lacks.")
    x = jax.jit(loop_of(twin, w, CHUNKS[0]))(*(jnp.array(each, "f4") for each in (J, b, M)))
    return {"rates": {chunk: rate(twin, w, chunk) for chunk in (0, *CHUNKS)}, "x": x[-1].tolist()}


if __name__ == "__main__":
    print(json.dumps(main(*json.load(sys.stdin))))
