"""A calibration as an HDF5 file. Only what is named here is stored; see docs/calibration.md."""

import io
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from labfit.model.loop import LoopModel
from labfit.model.stored import as_stored, from_stored
from labfit.rig.protocols import Trace
from labfit.shots.transfer import Arm, Transfer, largest_weights

FORMAT, VERSION = "LabFit calibration", 2
ROOT = (
    "rig",
    "simulated",
    "created",
    "sample_rate",
    "shots",
    "residual",
    "probe_residual",
    "floor",
)
TRANSFER = (
    "v_pi", "b_v_pi", "gain", "offset", "phase", "power", "latency", "b_skew", "bias", "bias_v_pi",
)  # fmt: skip
ARM = ("slope", "null", "low", "high", "curve", "skew")
TRACE = ("gain", "offset", "start", "step")
ADDED = {"root": ("feedback", "laser"), "transfer": ("known", "held")}  # in version 2
# Version 1's names of uncertainties, where they differ.
RENAMED = {
    "response_time": "loop.detector.poles.0.time",
    "high_pass": "loop.detector.high_pass",
    "noise": "loop.noise",
    "delay": "loop.delays.{}",
    "pedestal": "loop.pedestals.{}",
}


class Newer(ValueError):
    """The file is of a later version."""


def image(calibration: Any) -> bytes:
    def note(group: Any, record: Any, names: Iterable[str]) -> None:
        group.attrs.update({name: getattr(record, name) for name in names})

    def store(group: Any, name: str, values: Any) -> None:
        group.create_dataset(name, data=values, compression="gzip", shuffle=True)

    written, transfer = io.BytesIO(), calibration.transfer
    with h5py.File(written, "w", track_order=True) as file:
        file.attrs.update(format=FORMAT, version=VERSION)
        note(file, calibration, ROOT + ADDED["root"])
        file["twin"] = json.dumps(as_stored(calibration.twin))
        file["loop"] = json.dumps(as_stored(transfer.loop))
        file.create_group("uncertainties").attrs.update(calibration.uncertainties)
        note(
            file.create_group("transfer", track_order=True), transfer, TRANSFER + ADDED["transfer"]
        )
        for d, arm in enumerate(transfer.arms):
            note(file["transfer"].create_group(f"M{d + 1}"), arm, ARM)
        shots = file.create_group("shots", track_order=True)
        for i, fit in enumerate(calibration.fits):
            note(shot := shots.create_group(f"{i:02d}"), fit.trace, TRACE)
            shot.attrs["label"] = fit.label
            store(shot, "codes", fit.trace.codes)
            # The codes are exact. Three digits are plenty for what is only plotted.
            store(shot, "model", fit.model.astype(np.float16))
            store(shot, "residual", (fit.measured - fit.model).astype(np.float16))
            for channel, volts in fit.volts.items():
                store(shot, f"volts/{channel}", volts)
    return written.getvalue()


def contents(source: Any) -> dict[str, Any]:
    """The fields of a `Calibration` and of each of its `fits`, from a file of any version."""
    with h5py.File(source, "r") as file:
        if file.attrs["format"] != FORMAT:
            raise ValueError
        if (version := file.attrs["version"]) > VERSION:
            raise Newer
        values = _read(file, ROOT) | {"fits": [_shot(shot) for shot in file["shots"].values()]}
        errors = _read(file["uncertainties"], file["uncertainties"].attrs)
        group = file["transfer"]
        arms = tuple(Arm(**_read(arm, ARM)) for arm in group.values())
        if version == 1:
            return values | _version_1(group, arms, errors)
        loop, twin = (from_stored(json.loads(file[name][()])) for name in ("loop", "twin"))
        transfer = Transfer(loop, arms=arms, **_read(group, TRANSFER + ADDED["transfer"]))
        values |= _read(file, ADDED["root"])
        return values | {"transfer": transfer, "twin": twin, "uncertainties": errors}


def _version_1(group: Any, arms: tuple[Arm, ...], errors: dict[str, float]) -> dict[str, Any]:
    """Its rigs obeyed the paper's equation, had modulated arms, and could play any phase."""
    old = _read(group, ("response_time", "high_pass", "noise"))
    delays, pedestals = (
        tuple(float(arm.attrs[k]) for arm in group.values()) for k in ("delay", "pedestal")
    )
    plain = replace(
        LoopModel.paper(old["response_time"], delays, old["high_pass"]), noise=old["noise"]
    )
    transfer = Transfer(replace(plain, pedestals=pedestals), arms=arms, **_read(group, TRANSFER))
    reaches = transfer.power * np.reshape([arm.reach(arm.low, arm.high) for arm in arms], (-1, 2))
    uncertainties = {}
    for name, error in errors.items():
        arm = re.fullmatch(r"M(\d+)\.(\w+)", name)
        new = (
            RENAMED.get(arm[2], f"arms.{{}}.{arm[2]}").format(int(arm[1]) - 1)
            if arm
            else RENAMED.get(name, name)
        )
        uncertainties[new] = error
    return {
        "transfer": transfer if "b_v_pi" in errors else replace(transfer, b_v_pi=0.0),
        "twin": replace(plain, max_weights=largest_weights(reaches)),
        "uncertainties": uncertainties,
        "feedback": "modulated",
        "laser": 0.0,
    }


def _read(group: Any, names: Iterable[str]) -> dict[str, Any]:
    return {name: np.asarray(group.attrs[name]).item() for name in names}


def _shot(shot: Any) -> dict[str, Any]:
    model = shot["model"][()].astype(float)
    return {
        "label": shot.attrs["label"],
        "volts": {name: data[()] for name, data in shot["volts"].items()},
        "trace": Trace(shot["codes"][()], **_read(shot, TRACE)),
        "measured": model + shot["residual"][()],
        "model": model,
    }
