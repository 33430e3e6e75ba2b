"""Oscilloscopes' own binary files, which RigolWFM parses.

It takes every record for one sweep of volts against time. What is not, is refused here.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from labfit.data.source import Array
from labfit.data.traces.text import Channels
from labfit.errors import LabFitError

SEGMENTS = "holds several acquisitions. Turn segmented memory off, and save one in each file"
SPECTRUM = "holds a spectrum or a histogram. Save the channel's waveform"
PEAKS = "was taken in peak-detect mode. Take it again in normal or high-resolution mode"


class _Unsuitable(Exception):
    """What a file holds in place of a trace, and the remedy."""


def read_binary(path: Path) -> Channels:
    from RigolWFM import wfm

    try:
        model = wfm.detect_model(str(path))
    except wfm.Parse_WFM_Error:
        raise LabFitError(
            f"{path} is a binary file of a kind that LabFit does not know, so save the trace "
            "as CSV instead."
        ) from None
    try:
        t, channels = _isf(path) if model == "ISF" else _parsed(path, model)
        if not (len(t) > 1 and t[1] > t[0] and all(np.isfinite(v).all() for _, v in channels)):
            raise ValueError("it has no valid samples")
    except _Unsuitable as problem:
        raise LabFitError(f"{path} {problem}.") from None
    except Exception as error:  # a parser meets a damaged file with errors of every kind
        cause = re.sub(r"[^ -~]|\. .*", "", str(error).replace(str(path), path.name))[:160]
        if re.search("(?i)segment|peak detect", cause):
            raise LabFitError(f"{path} {PEAKS if 'Peak' in cause else SEGMENTS}.") from None
        raise LabFitError(
            f"{path} is cut short, damaged or of a version that LabFit does not know "
            f"({cause.rstrip('.')}). Save the trace again, or as CSV."
        ) from None
    return t, channels


def _parsed(path: Path, model: str) -> tuple[Array, list[tuple[str, Array]]]:
    from RigolWFM import wfm

    _check_kind(path, model)
    file = wfm.Wfm.from_file(str(path), model)
    channels = [channel for channel in file.channels if channel.volts is not None]
    if not channels:
        raise _Unsuitable("holds no analogue channel. Turn one on, and save it again")
    if getattr(file, "frame_count", 1) > 1:
        raise _Unsuitable(SEGMENTS)
    t = channels[0].times
    # For these Rigols, the library spreads n samples over n intervals.
    step = channels[0].seconds_per_point if model in "BC" else (t[-1] - t[0]) / (len(t) - 1)
    for other in channels[1:]:
        if other.times.shape != t.shape or np.abs(other.times - t).max() > step / 2:
            raise _Unsuitable("has channels with times of their own. Save each in its own file")
    if model == "LeCroy":  # it stores 1 µs in single precision, as 0.99999999748 µs
        step = float(str(np.float32(step)))
    named = [(f"CH{channel.channel_number}", channel.volts) for channel in channels]
    return t[0] + step * np.arange(len(t)), named


def _check_kind(path: Path, model: str) -> None:
    """From the fields that the library parses, but does not pass on."""
    from RigolWFM import agilent_agxx_bin, lecroy_2_3_be_trc, lecroy_2_3_le_trc

    if model == "Keysight":
        waveforms = agilent_agxx_bin.AgilentAgxxBin.from_bytes(path.read_bytes()).waveforms
        if any(getattr(each.wfm_header.x_units, "name", "") == "hz" for each in waveforms):
            raise _Unsuitable(SPECTRUM)
    elif model == "LeCroy":
        image = path.read_bytes()
        image = image[image.index(b"WAVEDESC") :]
        if image[16:26] == b"LECROY_2_3":
            little, big = lecroy_2_3_le_trc.Lecroy23LeTrc, lecroy_2_3_be_trc.Lecroy23BeTrc
            header = (little if image[34] else big).from_bytes(image).wavedesc
            kind = getattr(header.record_type, "name", "")
            if header.subarray_count > 1:
                raise _Unsuitable(SEGMENTS)
            if kind == "histogram" or header.hor_unit.lower().startswith(b"hz"):
                raise _Unsuitable(SPECTRUM)
            if kind in ("extrema", "peak_detect"):
                raise _Unsuitable(PEAKS)
    elif model == "Tek":
        with path.open("rb") as file:
            if b"\0Hz\0" in file.read(520)[490:]:  # the unit of the first implicit dimension
                raise _Unsuitable(SPECTRUM)


def _isf(path: Path) -> tuple[Array, list[tuple[str, Array]]]:
    """The library's own scaling takes all codes as signed, and drops final ones of 10 or 13."""
    from RigolWFM import isf, tektronix_internal_isf

    file = tektronix_internal_isf.TektronixInternalIsf.from_bytes(path.read_bytes())
    if re.search(r'(?i)XUN\w* "?Hz', file.header_text):
        raise _Unsuitable(SPECTRUM)
    fields: dict[str, Any] = {"pt_off": 0, "yoff": 0, "yzero": 0, "xzero": 0}
    fields |= isf._parse_header(file.header_text)
    order = "<" if fields.get("byt_or") == "LSB" else ">"
    kind = {"RI": "i", "RP": "u", "FP": "f"}[fields.get("bn_fmt", "RI")]
    dtype = np.dtype(f"{order}{kind}{fields['byt_nr']}")
    count = int(file.byte_count_str) // dtype.itemsize
    codes = np.frombuffer(file.curve_data, dtype, count).astype(float)
    if re.search(rb":CURVE? #", file.curve_data[codes.size * dtype.itemsize :]):
        raise _Unsuitable("holds several records. Save one channel in each file")
    t = float(fields["xzero"]) + float(fields["xincr"]) * (
        np.arange(len(codes)) - float(fields["pt_off"])
    )
    if fields.get("pt_fmt") == "ENV":  # pairs of a minimum and a maximum
        t, codes = t[::2], codes.reshape(-1, 2).mean(1)
    volts = float(fields["yzero"]) + float(fields["ymult"]) * (codes - float(fields["yoff"]))
    return t, [("CH1", volts)]
