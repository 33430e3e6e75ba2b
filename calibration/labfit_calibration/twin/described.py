"""A twin for people: its blocks in words, and a name and a unit for each of its numbers."""

import re
from typing import NamedTuple

from labfit.model.loop import LoopModel
from labfit.settings import si
from labfit_calibration.fitting.words import curve_words, filter_words, listed

# In the order that a signal passes them.
PLACES = {
    "generator": "J's generator",
    "bias": "b's generator",
    "weights": "Weight channels",
    "feedback": "Feedback path",
    "driver": "Driver",
    "detector": "Detector",
}
LABELS = {
    r"v_pi": ("Vπ", "V"),
    r"phase": ("Operating point", "rad"),
    r"loop\.detector\.high_pass": ("High-pass corner", "Hz"),
    r"loop\.(\w+)\.poles\.(\d+)\.time": ("{} time constant {}", "s"),
    r"loop\.(\w+)\.poles\.(\d+)\.damping": ("{} damping {}", ""),
    r"loop\.(\w+)\.zeros\.(\d+)\.time": ("{} zero's time {}", "s"),
    r"loop\.(\w+)\.zeros\.(\d+)\.damping": ("{} zero's damping {}", ""),
    r"loop\.(\w+)\.high_pass": ("{} high-pass", "Hz"),
    r"loop\.detector\.echoes\.(\d+)\.share": ("Echo {} share", ""),
    r"loop\.detector\.echoes\.(\d+)\.delay": ("Echo {} delay", "s"),
    r"loop\.curve\.limit": ("Driver saturation", "rad"),
    r"gain": ("Detector gain", "V"),
    r"offset": ("Detector offset", "V"),
    r"loop\.noise": ("Noise in x", ""),
    r"latency": ("Latency of J", "s"),
    r"b_v_pi": ("Vπ of b", "V"),
    r"b_skew": ("Latency of b after J", "s"),
    r"bias_v_pi": ("Vπ of the bias port", "V"),
    r"loop\.fibres\.(\d+)\.delay": ("Fibre {} delay", "s"),
    r"loop\.fibres\.(\d+)\.gain": ("Fibre {} gain", ""),
    r"loop\.delays\.(\d+)": ("M{} delay", "s"),
    r"arms\.(\d+)\.skew": ("M{} latency after J", "s"),
    r"arms\.(\d+)\.slope": ("M{} gain", "1/V"),
    r"arms\.(\d+)\.null": ("M{} null", "V"),
    r"arms\.(\d+)\.curve": ("M{} curve", "1/V²"),
    r"loop\.pedestals\.(\d+)": ("M{} pedestal", ""),
}


class Caption(NamedTuple):
    rank: tuple[int, int]  # in a table: the arms come last, each with its rows together
    text: str
    unit: str


def label(name: str, loop: LoopModel) -> Caption | None:
    """For a dotted name in a `Transfer`. A spline's values have none."""
    if name == "loop.detector.poles.0.time" and loop.detector.order == 1:
        return Caption((0, 1), "Response time", "s")
    for rank, (pattern, (text, unit)) in enumerate(LABELS.items()):
        if match := re.fullmatch(pattern, name):
            parts = [int(part) + 1 if part.isdigit() else PLACES[part] for part in match.groups()]
            return Caption(
                (int(parts[0]) if text[0] == "M" else 0, rank), text.format(*parts), unit
            )
    return None


def findings(loop: LoopModel) -> list[tuple[str, str]]:
    """For each place in the loop that has a block: its title, and what is there."""
    found = []
    for place, title in PLACES.items():
        block = getattr(loop, place)
        phrases = filter_words(block) if block else []
        if place == "feedback":
            fibres = (f"a gain of {f.gain:.3g} after {si(f.delay, 's')}" for f in loop.fibres)
            phrases = [*fibres, *phrases]
        phrases += curve_words(loop.curve, "rad") if place == "driver" else []
        found += [(title, listed(phrases))] * bool(phrases)
    return found
