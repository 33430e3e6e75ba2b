"""What was found, in plain words."""

import math

import numpy as np

from labfit.model.blocks import Filter
from labfit.model.signals import Array
from labfit.settings import si
from labfit_calibration.fitting.words import order_words
from labfit_calibration.recordings.chain import Chain, Stage
from labfit_calibration.recordings.evidence import Evidence
from labfit_calibration.recordings.recording import Drive


def form_of(chain: Chain) -> str:
    if not chain.curve:
        return "linear"
    before, after = (bool(stage.poles or stage.echoes) for stage in (chain.front, chain.back))
    return [["static", "Hammerstein"], ["Wiener", "Wiener-Hammerstein"]][before][after]


def described(chain: Chain, evidence: Evidence, gain: float) -> str:
    """`gain` is that from the scaled input to the scaled output, in volts a volt."""
    duration = evidence.step * len(evidence.recordings[0])
    frequency = np.geomspace(1 / duration, 0.5 / evidence.step, 3000)
    driven = min(evidence.highest, 0.3 / evidence.step)
    before, after = (_stage(stage, frequency, driven) for stage in (chain.front, chain.back))
    parts = [*before, *_curve(chain, evidence), *after]
    if chain.back.delay >= evidence.step / 2:
        parts.append(f"a delay of {si(chain.back.delay, 's', 3)}")
    if not chain.curve:
        response = chain.back.block[0].response(frequency) * chain.back.block[1] * gain
        peak = response[np.abs(response).argmax()]
        passed = response[0].real if _is_level(np.abs(response)) else abs(peak)
        parts.insert(0, f"a gain of {passed:.3g}")
    return f"A {form_of(chain)} system: {'; then '.join(parts)}."


def _is_level(size: Array) -> bool:
    """Whether a response has stopped falling towards DC."""
    return bool(size[200] < 1.1 * size[0] and size[0] > size.max() / 100)


def _stage(stage: Stage, frequency: Array, highest: float) -> list[str]:
    block = stage.block[0]
    echoes = [f"an echo of {e.share:.1%} after {si(e.delay, 's', 3)}" for e in block.echoes]
    if not block.poles:
        return echoes
    size = np.abs(Filter(block.poles, block.zeros).response(frequency))
    # A resonance may rise above the pass band of a low-pass.
    level = size[0] if _is_level(size) and size[-1] < size[0] else size.max()
    passes = size > level / math.sqrt(2)
    first = int(passes.argmax())
    last = first + int(np.append(passes[first:], False).argmin())
    low, high = (si(frequency[min(k, len(size) - 1)], "Hz", 3) for k in (first, last))
    kind = [
        ["filter that is flat within 3 dB", f"low-pass at {high}"],
        [f"high-pass at {low}", f"band-pass from {low} to {high}"],
    ][first > 0][last < len(size)]
    if size.max() > 1.12 * level:
        peak = si(frequency[size.argmax()], "Hz", 3)
        kind += f", with a peak of {20 * math.log10(size.max() / level):.1f} dB at {peak}"
    for zero in block.zeros:
        if (
            zero.damping is not None
            and abs(zero.damping) < 0.05
            and math.tau * zero.time * highest > 1
        ):
            kind += f", with a notch at {si(1 / (math.tau * zero.time), 'Hz', 3)}"
    return [f"{order_words(block.order)} {kind}", *echoes]


def _curve(chain: Chain, evidence: Evidence) -> list[str]:
    if not chain.curve:
        return []
    low, high = np.quantile(evidence.output(Chain(chain.front)), [0.005, 0.995])
    s = np.linspace(low, high, 200)
    bent = Chain(Stage(), curve=chain.curve)
    x = Drive(s, evidence.step, True, bent.model).response(bent.model, 1)
    away = np.abs(x - np.polyval(np.polyfit(s, x, 1), s)).max() / np.ptp(x)
    slopes = np.diff(x[::20]) * np.sign(x[-1] - x[0])
    steepest = np.abs(slopes).max()
    flat = (slopes[0] < 0.6 * steepest, slopes[-1] < 0.6 * steepest)
    shape = ["bends", "flattens at one end", "saturates at both ends"][int(sum(flat))]
    shape = "turns over" if slopes.min() < -0.1 * steepest else shape
    return [f"a curve that {shape}, up to {100 * away:.2g}% of its range from a straight line"]
