"""A bench that shares nothing with the simulator: a few lines of scipy behind a script rig."""

import pytest

RIG = """
v_pi = "5 V"
script = { file = "bench.py", memory = 65536 }
channels.J = { min = "-4.8 V", max = "4.8 V" }
loop = { feedback = "host", delays = [] }
"""
SCRIPT = """
import numpy as np
from scipy import signal
rng, phases = np.random.default_rng(0), iter(0.4 + {drift} * np.arange(10**5))
def shoot(volts, sample_rate):
    drive = np.repeat(np.pad(volts["J"], rng.integers(500, 8000, 2)), 4)
    light = 0.02 + 0.99 * (1 + np.sin(np.pi * drive / 5.37 + next(phases)))
    sos = signal.{design}, fs=4 * sample_rate, output="sos")
    seen = {sign} * signal.sosfilt(sos, light, zi=signal.sosfilt_zi(sos) * light[0])[0][::3]
    return seen + rng.normal(0, 0.004, len(seen)), 4 * sample_rate / 3
def off(): pass
"""


@pytest.fixture
def script_rig(tmp_path):
    """Vπ is 5.37 V and the phase 0.4 rad. The light goes from 0.02 V to 2 V, with 4 mV of noise."""

    def write(design="cheby1(3, 1, 8e5", drift=0, sign=1):
        (tmp_path / "bench.py").write_text(SCRIPT.format(design=design, drift=drift, sign=sign))
        (tmp_path / "rig.toml").write_text(RIG)
        return tmp_path / "rig.toml"

    return write
