"""Signals to classify."""

import numpy as np

from labfit.data.dataset import Schema
from labfit.data.resample import resample
from labfit.data.settings import DataSettings
from labfit.data.source import Source, classes_of, one_hot, points, split_at_random


def ecg200(settings: DataSettings, known: Schema | None) -> Source:
    path = settings.existing_path("the folder of ECG200_TRAIN.txt and ECG200_TEST.txt")
    train, test = (np.loadtxt(path / f"ECG200_{part}.txt") for part in ("TRAIN", "TEST"))
    rows = np.vstack([train, test])
    names, labels = classes_of([f"{label:g}" for label in rows[:, 0]], known)
    samples = settings.samples or rows.shape[1] - 1
    inputs = np.array([resample(row, samples) for row in rows[:, 1:]])
    schema = Schema(
        task="classification",
        inputs=1 if settings.sequence else samples,
        outputs=len(names),
        output_names=names,
        input_points=() if settings.sequence else (points(samples),),
    )
    parts = split_at_random(settings, labels, np.arange(len(train), len(rows)), validation=0.15)
    return Source(schema, inputs, one_hot(labels, len(names)), parts, "together")
