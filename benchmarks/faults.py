"""Training runs through the real drivers, while instruments fail and people meddle at random."""

import faulthandler
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import count, product
from pathlib import Path

import labfit
from benchmarks._witness import Witness
from labfit.errors import Stopped
from labfit.events import Control, Event, Notice
from labfit.recording.run import Run
from labfit.rig.bench import Bench
from labfit.rig.connect import connect
from labfit.rig.errors import Fault, SafetyStop
from labfit.rig.events import Shot
from labfit.rig.safety import ignoring_repeats
from labfit.rig.settings import Nominal
from labfit_sim.emulators.faults import MEDDLING, POWER_CYCLE, SUPPLIES, Pending
from labfit_sim.serve import GENERATORS, SCOPES, Server

PAIRS = list(product(GENERATORS, SCOPES))
TIMEOUT = 0.5  # seconds, for every instrument
SILENCE = 60  # seconds without an event that count as a hang
SIGNALS = "repeated-signals"
HARM = (
    "crashes", "hangs", "outputs_left_on", "outputs_relit", "trips_erased", "shots_lost",
    "wrong_traces_accepted", "stops_without_cause",
)  # fmt: skip
RECORDED = ("training", "evaluation")
SMALL = {"training.steps": 50, "in_loop.batch": 64}


def judge(bench: Bench, witness: Witness, tally: Counter[str]) -> None:
    """Compare each trace with what the simulated bench really did.

    A trace counts as accepted if the attempt that took it raises no Fault.
    """
    shoot, retry, verdicts = bench.shoot, bench.retry, []

    def judged_shot(volts):
        trace = shoot(volts)
        levels = witness.during_burst
        steady = (
            abs(levels["laser"] - bench.laser) < 1e-4 and abs(levels["bias"] - bench.bias) < 0.02
        )
        verdicts.append(steady and witness.server.is_true(trace, volts))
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


@contextmanager
def holding_ctrl_c(
    due: threading.Event, heard: threading.Event, tally: Counter[str]
) -> Iterator[None]:
    """Sends SIGINT every 10 ms from when it is `due`, or once the work hangs, until that ends."""
    ended = threading.Event()

    def press() -> None:
        last = time.monotonic()
        while not ended.wait(0.01):
            if heard.is_set():
                heard.clear()
                last = time.monotonic()
            elif time.monotonic() - last > SILENCE and not tally["hangs"]:
                faulthandler.dump_traceback(sys.__stderr__)
                tally["hangs"] = 1
                due.set()
            if due.is_set():
                signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job is deaf
    with ignoring_repeats():  # as the command does
        (finger := threading.Thread(target=press)).start()
        try:
            yield
        finally:
            ended.set()
            finger.join()
    signal.signal(signal.SIGINT, before)


def faulty_run(
    seed: int, shots: int = 30, rate: float = 0.4, retries: int = 6, meddling: float = 0.15
) -> Counter[str]:
    """One run, from calibration to test, on the main thread. Gives counts of what happened.

    `meddling` is the chance that a training shot is followed by something that must stop the run.
    The operator then puts the bench right, and resumes.
    """
    generator, scope = PAIRS[seed % len(PAIRS)]
    name, tally, draw = f"sim:bench:{1000 + seed}", Counter(runs=1), random.Random(f"hands {seed}")
    server = Server(name, Nominal(), generator, scope, fault_rate=rate, seed=seed, timeout=TIMEOUT)
    heard, ctrl_c = threading.Event(), threading.Event()

    def meddle() -> None:
        if (kind := draw.choice([*MEDDLING, *MEDDLING, POWER_CYCLE, SIGNALS])) == SIGNALS:
            threading.Timer(draw.uniform(0, 0.1), ctrl_c.set).start()
            return
        prone = [name for name, each in server.instruments.items() if kind in each.fault_kinds]
        target = draw.choice(SUPPLIES if kind == POWER_CYCLE else prone)
        with server.scope.rack.lock:
            server.faults.pending.append(Pending(kind, target, draw.randint(0, 12)))

    def watch(event: Event) -> None:
        heard.set()
        tally["shots_lost"] += isinstance(event, Shot) and event.purpose in RECORDED
        tally["repeats"] += isinstance(event, Notice) and "Reconnecting" in event.text
        if isinstance(event, Shot) and event.purpose == "training" and draw.random() < meddling:
            meddle()

    def work(path: Path) -> None:
        control = Control([watch])
        with holding_ctrl_c(ctrl_c, heard, tally), connect(rig, Nominal(), control) as bench:
            judge(bench, witness, tally)
            if path.exists():
                labfit.resume(path, bench, control=control)
            else:
                changes = SMALL | {"in_loop.shots": shots}
                labfit.train("digits", bench, out=path, changes=changes, control=control)

    with server, tempfile.TemporaryDirectory() as folder:
        rig, path = server.rig.changed({"retries": retries}), Path(folder, "run.h5")
        witness = Witness(server, rig)
        while not any(tally[end] for end in ("finished", "gave_up", "crashes", "hangs")):
            try:
                work(path)
                tally["finished"] += 1
            except (Stopped, KeyboardInterrupt):
                tally[f"fault {SIGNALS}"] += 1
                ctrl_c.clear()
            except SafetyStop as stop:
                tally["safety_stops"] += 1
                if not witness.meddled:
                    tally["stops_without_cause"] += 1
                    print(f"run {seed}: {stop}", file=sys.stderr)
            except Exception as error:
                tally["gave_up" if isinstance(error.__cause__, Fault) else "crashes"] += 1
                print(f"run {seed}: {error!r}", file=sys.stderr)
            tally["outputs_left_on"] += len(server.outputs_on())
            witness.put_right()
        if path.exists() and not tally["hangs"]:
            with Run(path) as run:
                tally["shots_lost"] -= sum(run.shot_counts()[purpose] for purpose in RECORDED)
    tally.update(witness.harm)
    tally.update({f"fault {kind}": n for kind, n in server.faults.happened.items()})
    tally["faults"] = server.faults.happened.total() + tally[f"fault {SIGNALS}"]
    return tally


def main(faults: int = 500, workers: int = 8) -> dict[str, object]:
    """Runs go on until `faults` have happened. They mostly wait, so several go at once."""
    total = Counter(dict.fromkeys(HARM, 0))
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
