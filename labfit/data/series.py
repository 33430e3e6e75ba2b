"""Series to forecast."""

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.settings import DataSettings
from labfit.data.source import Source, split_in_order


def santafe(settings: DataSettings, known: Schema | None) -> Source:
    path = settings.existing_path("laser.txt or its folder")
    values = np.loadtxt(path / "laser.txt" if path.is_dir() else path)[:5000, None]
    names = ("intensity",)
    schema = Schema(task="forecast", inputs=1, outputs=1, input_names=names, output_names=names)
    parts = split_in_order(settings, 4999, test=1000, validation=500)
    return Source(schema, values[:-1], values[1:], parts, "columns")
