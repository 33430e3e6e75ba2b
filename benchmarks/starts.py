"""Starts on instruments that pass for real ones, in left-over states and with wrong rig files."""

import multiprocessing
import os
import random
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import numpy as np

from benchmarks._witness import Witness
from benchmarks.faults import PAIRS
from labfit.events import Control
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.rig.limits import Waveform
from labfit.rig.protocols import load_factor
from labfit.rig.settings import Nominal, RigSettings
from labfit_calibration.check import check
from labfit_drivers import korad
from labfit_sim.emulators.serial import INTERLOCK_TRIPPED, TOO_HOT, Korad
from labfit_sim.leftovers import leave_used
from labfit_sim.serve import Server

LOADS = (50, 1e6)
HARM = (
    "beyond_limits", "faster_than_ramp", "limits_not_written", "outputs_left_on", "outputs_relit",
    "trips_erased", "wrong_results", "wrong_causes",
)  # fmt: skip


def leave_supplies_used(server: Server, draw: random.Random) -> list[str]:
    """Gives a word for each thing that must keep LabFit from starting."""
    laser, bias, causes = server.laser, server.bias, []
    laser.values |= {"ilaser": draw.uniform(0, 150), "ilmax": draw.choice([30.0, 150.0, 250.0])}
    laser.values["lmodgain"] = draw.choice([0.0, 5.0])
    laser.switches |= {"lason": draw.randint(0, 1), "lckon": draw.randint(0, 1)}
    bias.values |= {"VSET1": round(draw.uniform(0, 30), 2), "ISET1": draw.choice([0.001, 1.0, 5.0])}
    bias.values |= {"OUT": draw.randint(0, 1), "OCP": draw.randint(0, 1)}
    for switch, word in ("tecon", "cooler"), ("tprot", "temperature protection"):
        if draw.random() < 0.05:
            laser.switches[switch] = 0
            causes.append(f"without its .*{word}")
    for bit, word in (TOO_HOT, "too hot"), (INTERLOCK_TRIPPED, "interlock tripped"):
        if draw.random() < 0.04:
            laser.switches["lason"], laser.errors = 0, laser.errors | bit
            causes.append(word)
    if bias.values["OUT"] and draw.random() < 0.08:
        bias.values["ISET1"] = 0
        causes.append("current limit")
    if hasattr(first := server.instruments["awg1"], "disconnected") and draw.random() < 0.08:
        first.disconnected = True
        causes.append("All Outputs Off")
    laser.settle()
    bias.settle()
    return causes


def misstate(rig: RigSettings, draw: random.Random) -> tuple[RigSettings, set[str]]:
    """A rig file with other limits, and the channels whose load or strength it gets wrong."""
    changes = {"laser.ramp": "0.1 s", "bias.ramp": "0.1 s", "bias.min": draw.choice(["0 V", "2 V"])}
    wrong, is_careless = set(), draw.random() < 0.6
    if is_careless and draw.random() < 0.5:
        changes["v_pi"] = f"{rig.v_pi * draw.uniform(0.5, 2)} V"
        wrong |= {"J", "b"}
    for name, channel in rig.channels.items():
        key = f"channels.{name}"
        changes[f"{key}.min"] = f"{channel.min * draw.uniform(0.5, 1)} V"
        changes[f"{key}.max"] = f"{channel.max * draw.uniform(0.5, 1)} V"
        if is_careless and (load := draw.choice(LOADS)) != channel.load:
            changes[f"{key}.load"] = f"{load} ohm"
            wrong.add(name)
        else:
            changes[f"{key}.load_confirmed"] = draw.random() < 0.5
        if is_careless and name in rig.arms and draw.random() < 0.3:
            volts = channel.volts_per_weight * draw.uniform(0.5, 2)
            changes[f"{key}.volts_per_weight"] = f"{volts} V"
            wrong.add(name)
    return rig.changed(changes), wrong


def drive_to_the_limits(server: Server, rig: RigSettings, draw: random.Random) -> bool:
    """As the Bench panel may. Gives whether the trace is the true one."""
    with connect(rig, Nominal(), Control()) as bench:
        shot, arriving = {}, {}
        for name, channel in rig.channels.items():
            low, high = bench.voltage_range(name)
            volts = np.repeat(np.float32([0, high, low, draw.uniform(low, high), 0]), 400)
            true = load_factor(server.rig.channels[name].load) / load_factor(channel.load)
            shot[name], arriving[name] = Waveform(volts), Waveform(volts * true)
        is_true = server.is_true(bench.retry(lambda: bench.shoot(shot)), arriving)
        bench.set_laser(rig.laser.max_current)
        bench.set_bias(draw.choice([rig.bias.min, rig.bias.max]))
        return is_true


def start(seed: int) -> Counter[str]:
    """Full-range signals from one left-over state, then `rig check` from the same state."""
    draw, tally = random.Random(seed), Counter(starts=1)
    pair, name = PAIRS[seed % len(PAIRS)], f"sim:bench:{2000 + seed}"
    with (
        Server(name, Nominal(), *pair, load=draw.choice(LOADS), disguised=True) as server,
        patch("secrets.randbits", random.Random(seed).getrandbits),  # a real rig's test signals
    ):
        rig, wrong = misstate(server.rig, draw)
        witness = Witness(server, rig)

        def leave() -> list[str]:
            leave_used(server.instruments.values(), seed)
            return leave_supplies_used(server, random.Random(f"supplies {seed}"))

        causes, said = leave(), []
        try:
            tally["wrong_results"] += not drive_to_the_limits(server, rig, draw) or bool(causes)
        except RigError as error:
            said.append(str(error))
        tally["outputs_left_on"] += len(server.outputs_on())
        leave()
        problems = [finding for finding in check(rig, Control()) if not finding.ok]
        tally["outputs_left_on"] += len(server.outputs_on())
    for finding in problems:
        # The other channels are measured through J, so a wrong J may show in any of them.
        is_misstated = wrong & {"J", finding.subject.removeprefix("channel ")}
        if causes or not (is_misstated and "load" in finding.text):
            said.append(f"{finding.subject}: {finding.text}")
    if false := [text for text in said if not any(re.search(cause, text) for cause in causes)]:
        tally["wrong_causes"] += 1
        print(f"start {seed}, with {sorted(wrong)} wrong: {false}", file=sys.stderr)
    tally["wrong_results"] += bool(causes) and not problems
    tally["refused" if causes else "told_of_a_wrong_file" if problems else "clean"] += 1
    tally["files_wrong"] += bool(wrong)
    tally.update(witness.harm)
    return tally


def _hurry() -> None:
    Korad.pause, korad.GAP = 0, 0.004  # so that the ramp alone must set the pace


def main(starts: int = 200, workers: int = 4) -> dict[str, object]:
    total = Counter(dict.fromkeys(HARM, 0))
    with (
        tempfile.TemporaryDirectory() as home,
        ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _hurry) as pool,
    ):
        os.environ |= {"LABFIT_HOME": home, "NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        for tally in pool.map(start, range(starts)):
            total.update(tally)
    return {"simulated": True, **dict(sorted(total.items()))}
