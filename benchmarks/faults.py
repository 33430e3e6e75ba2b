"""Training runs through the real drivers, while the emulated instruments fail at random."""

import multiprocessing
import os
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import count, product
from pathlib import Path

import labfit
from labfit.events import Control, Event, Notice
from labfit.recording.run import Run
from labfit.rig.bench import Bench
from labfit.rig.connect import connect
from labfit.rig.errors import RigError
from labfit.rig.events import Shot
from labfit.rig.settings import Nominal
from labfit_sim.serve import GENERATORS, SCOPES, Server

PAIRS = list(product(GENERATORS, SCOPES))
TIMEOUT = 0.5  # seconds, for every instrument
SILENCE = 60  # seconds without an event that count as a hang
RECORDED = ("training", "evaluation")
SMALL = {"training.steps": 50, "in_loop.batch": 64}


def judge(bench: Bench, server: Server, tally: Counter[str]) -> None:
    """Compare each trace with what the simulated bench really did.

    A trace counts as accepted if the attempt that took it raises no Fault.
    """
    shoot, retry, verdicts = bench.shoot, bench.retry, []

    def judged_shot(volts):
        trace = shoot(volts)
        verdicts.append(server.is_true(trace, volts))
        tally["wrong_traces_captured"] += not verdicts[-1]
        return trace

    def judged_attempt(attempt):
        verdicts.clear()
        result = attempt()
        tally["traces_accepted"] += len(verdicts)
        tally["wrong_traces_accepted"] += verdicts.count(False)
        return result

    bench.shoot = judged_shot
    bench.retry = lambda attempt: retry(lambda: judged_attempt(attempt))


def faulty_run(seed: int, shots: int = 30, rate: float = 0.4, retries: int = 6) -> Counter[str]:
    """One run, from calibration to test. Gives counts of what happened."""
    generator, scope = PAIRS[seed % len(PAIRS)]
    name, tally, heard = f"sim:bench:{1000 + seed}", Counter(runs=1), threading.Event()
    server = Server(name, Nominal(), generator, scope, fault_rate=rate, seed=seed, timeout=TIMEOUT)

    def watch(event: Event) -> None:
        heard.set()
        tally["shots_lost"] += isinstance(event, Shot) and event.purpose in RECORDED
        tally["repeats"] += isinstance(event, Notice) and "Reconnecting" in event.text

    def train(path: Path) -> None:
        control, rig = Control([watch]), server.rig.changed({"retries": retries})
        try:
            with connect(rig, Nominal(), control) as bench:
                judge(bench, server, tally)
                changes = SMALL | {"in_loop.shots": shots}
                labfit.train("digits", bench, out=path, changes=changes, control=control)
            tally["finished"] += 1
        except RigError as error:
            tally["gave_up"] += 1
            print(f"run {seed}: {error}", file=sys.stderr)

    with server, tempfile.TemporaryDirectory() as folder:
        worker = threading.Thread(target=train, args=[path := Path(folder, "run.h5")], daemon=True)
        worker.start()
        while worker.is_alive() and not tally["hangs"]:
            heard.clear()
            worker.join(SILENCE)
            tally["hangs"] += worker.is_alive() and not heard.is_set()
        tally["crashes"] = 1 - tally["finished"] - tally["gave_up"] - tally["hangs"]
        tally["outputs_left_on"] = len(server.outputs_on())
        if path.exists() and not tally["hangs"]:
            with Run(path) as run:
                tally["shots_lost"] -= sum(run.shot_counts()[purpose] for purpose in RECORDED)
    tally.update({f"fault {kind}": n for kind, n in server.faults.happened.items()})
    tally["faults"] = server.faults.happened.total()
    return tally


def main(faults: int = 500, workers: int = 8) -> dict[str, object]:
    """Runs go on until `faults` have happened. They mostly wait, so several go at once."""
    total: Counter[str] = Counter()
    with (
        tempfile.TemporaryDirectory() as home,
        ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool,
    ):
        os.environ |= {"LABFIT_HOME": home, "NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        for first in count(0, len(PAIRS)):
            seeds = range(first, first + len(PAIRS))
            # Every third run may repeat a shot just once, so that some have to give up.
            futures = [pool.submit(faulty_run, s, retries=6 if s % 3 else 1) for s in seeds]
            for future in futures:
                total.update(future.result())
            print(f"{total['faults']} faults in {total['runs']} runs", file=sys.stderr)
            if total["faults"] >= faults:
                break
    return {"simulated": True, **dict(sorted(total.items()))}
