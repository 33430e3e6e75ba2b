"""How long the in-process simulated bench takes over a shot of 258 default frames."""

import time

import numpy as np

from labfit.rig.protocols import FULL_SCALE, Record
from labfit.rig.settings import Nominal
from labfit_sim.in_process import open_bench

FRAME, FRAMES = 1280, 258


def main(shots: int = 30) -> dict[str, float]:
    """Median milliseconds of CPU time for upload, trigger and read-out, on each preset."""
    rng = np.random.default_rng(0)

    def record(samples: int, peak: float) -> Record:
        codes = rng.integers(-FULL_SCALE, FULL_SCALE, samples, np.int16)
        return Record(codes, 0, peak, 50, repeats=FRAME * FRAMES // samples)

    records = {1: record(FRAME * FRAMES, 1), **{n: record(FRAME, 0.5) for n in range(2, 6)}}
    figures = {}
    for preset in ("ideal", "bench", "harsh", "lab", "odd", "fixed", "host"):
        rig, instruments = open_bench(f"sim:{preset}:1000", Nominal())
        assert rig.laser and instruments.laser
        instruments.laser.set_current(rig.laser.current)
        generator, scope = instruments.generators["awg1"], instruments.scope
        rate, seconds = rig.loop.sample_rate, []
        cabled = {channel.output: records[channel.output] for channel in rig.channels.values()}
        for _ in range(shots):
            start = time.process_time()
            generator.load(cabled, rate, leads=True)
            scope.arm(FRAME * FRAMES / rate, 2 * rate, -2, 2)
            generator.fire()
            scope.read()
            seconds.append(time.process_time() - start)
        figures[f"{preset}_ms"] = 1000 * float(np.median(seconds))
    return figures
