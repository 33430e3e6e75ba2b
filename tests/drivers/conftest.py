from contextlib import ExitStack

import numpy as np
import pytest

from labfit.rig.limits import Waveform
from labfit.rig.settings import Nominal
from labfit_sim.serve import Server


@pytest.fixture
def serve(quick_supply):
    """Starts emulators."""
    with ExitStack() as stack:

        def start(generator="trueform", scope="mso", name="sim:bench:1", timeout=1, **options):
            server = Server(name, Nominal(), generator, scope, timeout=timeout, **options)
            return stack.enter_context(server)

        yield start


@pytest.fixture
def volts():
    """Makes a shot whose records are lopsided and short of full scale, as generators dislike."""

    def make(bench, seed=0):
        rng, shot = np.random.default_rng(seed), {}
        for name in bench.settings.channels:
            high = bench.voltage_range(name)[1]
            record = rng.uniform(-0.1 * high, 0.4 * high, 4000 if name == "J" else 500)
            record[[0, -1]] = 0
            shot[name] = Waveform(record.astype(np.float32), 4000 // len(record))
        return shot

    return make
