"""An axis whose labels never run into each other."""

import math
from collections.abc import Sequence

import pyqtgraph as pg

from labfit.settings import si


class ReadableAxis(pg.AxisItem):  # type: ignore[misc]
    counts = False  # steps or examples, which have no halves

    def tickSpacing(self, minVal: float, maxVal: float, size: float) -> list[tuple[float, float]]:
        levels = super().tickSpacing(minVal, maxVal, size)
        least = abs(maxVal - minVal) / (size or 1) * (24 if self.orientation == "bottom" else 13)
        levels[1:] = [level for level in levels[1:] if level[0] >= least]
        return [(max(spacing, self.counts), offset) for spacing, offset in levels]

    def logTickValues(
        self, minVal: float, maxVal: float, size: float, stdTicks: object
    ) -> list[tuple[float, list[float]]]:
        low, high = max(minVal, -300), min(maxVal, 300)
        room = size / (high - low or 1) / (40 if self.orientation == "bottom" else 16)  # labels
        steps = range(1, 10) if room > 20 else (1, 2, 5) if room > 3.5 else (1,)
        decades = range(math.floor(low), math.ceil(high) + 1, math.ceil(1 / max(room, 0.01)))
        places = (decade + math.log10(step) for decade in decades for step in steps)
        return [(1.0, [place for place in places if low <= place <= high])]

    def logTickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        prefixed = self.labelUnits in ("Hz", "V")
        return [si(10**v, "", 2) if prefixed else f"{10**v:.4g}" for v in values]
