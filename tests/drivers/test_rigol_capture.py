import json

import numpy as np

from labfit.rig.settings import ScopeSettings
from labfit_drivers import rigol, scpi


def test_a_real_dho824_record_gives_the_volts_that_the_scope_saved(shared, monkeypatch):
    folder = shared / "instruments" / "captures"
    shot = json.loads((folder / "rigol_dho824_scpi.json").read_text())["channels"][0]
    saved = np.frombuffer((folder / "rigol_dho824.bin").read_bytes()[-4 * shot["points"] :], "<f4")
    preamble = "1,2,{points},1,{x_increment},{x_origin},0,{y_increment},{y_origin},{y_reference}"
    replies = {":WAV:PRE?": preamble.format(**shot), ":ACQ:MDEP?": "1.000E+4"}

    class Replay:
        def __init__(self, connection):
            self.window = {}

        def open(self):
            return "RIGOL TECHNOLOGIES,DHO824,0,0"

        def write(self, command):
            header, value = command.split()
            self.window[header] = value

        def ask(self, query):
            return replies[query]

        def ask_block(self, query, size):
            first, last = int(self.window[":WAV:STAR"]), int(self.window[":WAV:STOP"])
            return np.array(shot["raw_data"][first - 1 : last], "<u2").tobytes()

    monkeypatch.setattr(scpi, "Link", Replay)
    monkeypatch.setattr(rigol, "CHUNK", 3000)
    trace = rigol.Dho(ScopeSettings(address="replay")).fetch(span=2e-3)

    error = np.abs(trace.volts() - saved).max()
    assert error <= 2e-6, error
    assert (trace.start, trace.step, trace.clipped) == (-2e-3, 4e-7, False)
