"""An empty run file. SWMR allows no new objects, so everything is made here. See docs/files.md."""

import io
import platform
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version
from typing import Any

import h5py
import numba
import numpy as np
from numpy.typing import DTypeLike

from labfit.recording.access import FORMAT, VERSION
from labfit.recording.checkpoints import Arrays, create_slots
from labfit.recording.header import Header
from labfit.recording.shots import create_shots
from labfit.recording.table import TEXT, create_table

CURVES = ("training", "validation")
UNITS = {"time": "s", "latency": "s", "gain": "V", "offset": "V", "delays": "s"}
UNITS |= dict.fromkeys(("phase", "error", "J", "b"), "rad")


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def skeleton(
    header: Header, arrays: Arrays, state: Mapping[str, Any], code_type: DTypeLike, keep_every: int
) -> memoryview:
    """The file's bytes. Built in memory, so that a full disk is an ordinary error."""
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs.update(NX_class="NXroot", default="entry", creator="LabFit")
        file.attrs.update(format=FORMAT, format_version=VERSION)
        entry = _group(file, "entry", "NXentry", default="training")
        _describe(entry, header)
        entry["setup/keep_every"] = keep_every
        for name in CURVES:
            curve = _plot(entry, name, "loss", "step")
            columns = {"step": "i8", "loss": "f8", "score": "f8", "time": "f8", "stage": "S16"}
            create_table(curve, columns, {}, {})
            curve["score"].attrs["long_name"] = header.metric
            _give_units(curve)
        create_shots(shots := entry.create_group("shots"), code_type)
        _give_units(shots)
        _plot(entry, "drift", "phase", ".")["phase"] = shots["phase"]
        shots["phase"].attrs["target"] = shots["phase"].name
        create_slots(entry.create_group("checkpoints"), arrays, state)
        text = {"text": (TEXT, 1)}
        create_table(entry.create_group("log"), {}, {"time": "f8", "kind": "S16"}, text)
        image_pool = {"image": ("u1", 1)}
        create_table(
            entry.create_group("calibrations"), {}, {"time": "f8", "shots": "i8"}, image_pool
        )
        test = {"outputs": ("f8", 3), "targets": ("f8", 3)}
        create_table(entry.create_group("result"), {"score": "f8"}, {}, {**text, **test})
        entry.visititems(_classify)
    return image.getbuffer()


def _describe(entry: h5py.Group, header: Header) -> None:
    entry["title"] = _storable(f"{header.recipe_name} on {header.rig}")
    entry["program_name"] = "LabFit"
    entry["program_name"].attrs["version"] = labfit = version("labfit-loop")
    entry["start_time"] = now()
    entry["end_time"] = np.array(now(), "S32")
    setup = entry.create_group("setup")
    setup["status"] = np.array("running", "S16")
    setup.update({name: _storable(value) for name, value in asdict(header).items()})
    versions = entry.create_group("versions")
    versions.update({module.__name__: module.__version__ for module in (np, numba, h5py)})
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    versions.update(labfit=labfit, python=platform.python_version(), system=system)


def _storable(value: object) -> object:
    """A file's name, and so a command, may hold bytes that are not UTF-8."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _classify(name: str, item: Any) -> None:
    if isinstance(item, h5py.Group):
        item.attrs.setdefault("NX_class", "NXcollection")


def _group(parent: h5py.Group, name: str, kind: str, **attributes: str) -> Any:
    group = parent.create_group(name)
    group.attrs.update(NX_class=kind, **attributes)
    return group


def _plot(entry: h5py.Group, name: str, signal: str, axis: str) -> Any:
    group = _group(entry, name, "NXdata", signal=signal, axes=axis)
    if axis != ".":
        group.attrs[f"{axis}_indices"] = 0
    return group


def _give_units(group: h5py.Group) -> None:
    for name, dataset in group.items():
        if dataset.dtype.kind in "iuf":
            dataset.attrs["units"] = UNITS.get(name, "")
