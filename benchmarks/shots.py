"""The pace of training on three Trueforms and an MSO, emulated at their real speeds.

The MSO's speed is from published figures. An upload is assumed to take 10 ms plus 4.5 MB/s.
"""

import os
import socket
import tempfile
import time
from pathlib import Path

import numpy as np
import pyvisa

import labfit
from labfit.events import Control, Event
from labfit.rig.events import Shot
from labfit.rig.frames import frame_samples
from labfit.rig.settings import Nominal, RigSettings
from labfit_sim.serve import Server

FRAMES = 256


def plain_script(rig: RigSettings, samples: int, shots: int) -> float:
    """Seconds a shot, uploading every channel in full, one instrument after another.

    It is given every advantage: the instruments are set up already, Nagle's algorithm is off,
    and it neither checks nor trains nor records.
    """
    manager = pyvisa.ResourceManager("@py")

    def connect(address: str):
        device = manager.open_resource(address, read_termination="\n", write_termination="\n")
        device.timeout, device.chunk_size = 10_000, 1 << 20
        raw = device.visalib.sessions[device.session].interface
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return device

    units = {name: connect(unit.address) for name, unit in rig.generators.items()}
    scope, leader = connect(rig.scope.address), next(iter(units.values()))
    for channel in rig.channels.values():
        units[channel.generator].write(f"ABOR;:INIT{channel.output}:CONT ON")
    codes = (32767 * np.sin(np.arange(samples) / 50)).astype("<i2")
    start = time.perf_counter()
    for _ in range(shots):
        for channel in rig.channels.values():
            unit, n = units[channel.generator], channel.output
            unit.write(f"OUTP{n} OFF;:SOUR{n}:DATA:VOL:CLE")
            unit.write_binary_values(f"SOUR{n}:DATA:ARB:DAC wave,", codes, "h")
            unit.write(f"SOUR{n}:FUNC:ARB wave;:SOUR{n}:VOLT 1;:SOUR{n}:BURS:NCYC 1;:OUTP{n} ON")
            unit.query("*OPC?")
        scope.write("ACQ:STATE 1")
        while not scope.query("TRIG:STATE?").startswith("REA"):
            time.sleep(0.001)
        leader.write("*TRG")
        scope.query("*OPC?")
        record = scope.query_binary_values("CURV?", "h", container=np.array)
        assert len(record) >= 2 * samples
    seconds = (time.perf_counter() - start) / shots
    for device in (scope, *units.values()):
        device.close()
    return seconds


def main(shots: int = 40, unit: int = 1000) -> dict[str, object]:
    server = Server(f"sim:bench:{unit}", Nominal(), "trueform", "mso", realistic=True)
    marks, full, sizes = [], [], []

    def mark(event: Event) -> None:
        if isinstance(event, Shot):
            uploaded = sum(server.received[name] for name in server.rig.generators)
            marks.append((time.perf_counter(), server.busy_seconds, uploaded))
            full.append(event.purpose == "training" and event.signals.batch == FRAMES)
            if full[-1]:
                sizes[:] = frame_samples(event.signals.clock, event.layout), event.layout.probes

    with server, tempfile.TemporaryDirectory() as folder:
        os.environ["LABFIT_HOME"] = folder
        changes = {"training.steps": 300, "in_loop.batch": FRAMES, "in_loop.shots": shots}
        out, control = Path(folder, "run.h5"), Control([mark])
        labfit.train("digits", server.rig, out=out, changes=changes, control=control)
        frame, probes = sizes
        plain = plain_script(server.rig, FRAMES * frame, max(shots // 8, 2))

    # From one training shot to the next: the gradient, the update and the recording included.
    steps = np.diff(marks, axis=0)[np.logical_and(full[:-1], full[1:])]
    seconds, busy, uploaded = steps.mean(axis=0).tolist()
    needed = 2 * frame * (FRAMES + len(server.rig.channels) - 1)
    return {
        "simulated": True,
        "timed_shots": len(steps),
        "probe_frames": probes,
        "shots_per_second": 1 / seconds,
        "host_seconds": seconds - busy,
        "host_share": 1 - busy / seconds,
        "uploaded_bytes": uploaded,
        "upload_ratio": uploaded / needed,
        "plain_shots_per_second": 1 / plain,
        "speedup": plain / seconds,
    }
