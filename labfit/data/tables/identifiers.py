"""Telling columns that count rows or name subjects from those that measure something.

Values decide, and a name only settles what they leave open. Where the values could be either, the
column is taken for an identifier: that may lower a score, but cannot flatter it.
"""

import re

import numpy as np

from labfit.data.source import Array
from labfit.data.tables.sheet import key

SERIAL = re.compile(r"#|.*(\b|_)(id|no\.?|nr\.?)|index|idx|row|sample|serial.*|unnamed: 0")
SUBJECT = re.compile(r"(patient|subject|participant|person|speaker|donor|specimen)([ _]?(id|no))?")
TIME = re.compile(r"(t|time|date|datetime|timestamp|seconds?|step|day|year)(\b|_).*")


def is_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())


def is_even(steps: Array) -> bool:
    """Whether most steps are about the usual one, as a clock's are despite jitter and pauses."""
    usual = np.median(steps)
    return bool(usual and np.mean(np.abs(steps / usual - 1) < 0.3) > 0.7)


def counts_rows(values: Array, name: str) -> bool:
    """Whether it is a serial number or a clock. Repeated rows must have been taken out."""
    if len(values) < 5:
        return len(values) > 2 and bool((np.diff(values) == 1).all())
    steps = np.diff(values)
    in_order = bool((steps > 0).all() or (steps < 0).all())
    if is_whole(values):
        if in_order and len(values) >= 10:
            return True
    elif in_order:
        is_stamp = np.ptp(values) < 0.1 * values.min() and 1e9 < values.min() < 4e9  # Unix time
        return bool(is_even(steps) or is_stamp or TIME.fullmatch(key(name)))
    steps = np.diff(np.sort(values))
    ties = np.count_nonzero(steps == 0)
    if not ties and SERIAL.fullmatch(key(name)) and is_whole(values):
        return True
    # Readings that are often neighbours on their scale are also often equal. Counts are not.
    neighbours = np.count_nonzero(steps < 1.001 * steps[steps > 0].min(initial=np.inf)) - ties
    return bool(neighbours >= min(14, len(steps)) and ties <= neighbours // 20)


def is_setting(values: Array, name: str, target: Array, classes: bool) -> bool:
    """Whether what looks like a counter is a setting that was stepped, such as a wavelength.

    It is if the quantity to predict follows it smoothly, and the table is not just sorted by that.
    Fractions also are if their order says nothing of the target, for then they cannot flatter.
    """
    from_one = values.min() in (0, 1) and np.median(np.diff(np.sort(values))) == 1
    if from_one or SERIAL.fullmatch(key(name)) or TIME.fullmatch(key(name)) or not np.ptp(target):
        return False
    along = target[values.argsort()]
    steps, roughness = np.diff(along), _roughness(along)
    if roughness > 0.9 and not is_whole(values):
        return True
    return bool(not classes and steps.min() < 0 < steps.max() and roughness < 0.5)


class Repeats:
    """The rows that share a value in one column. `codes` number the values in their order."""

    def __init__(self, codes: Array, is_text: bool) -> None:
        self.codes, self.is_text, self.sizes = codes, is_text, np.bincount(codes)
        self.count, self.rows = len(self.sizes), len(codes)

    def are_subjects(self, name: str, others: list[Array], target: Array, classes: bool) -> bool:
        """Whether each value stands for one thing that was measured several times."""
        count, size = self.count, self.rows / self.count
        if count < 5 or count == self.rows:
            return False
        if SUBJECT.fullmatch(key(name)):
            return True
        if count < 6 or self.rows - count < 8:
            return False
        many = count >= max(20, size)
        in_blocks = np.count_nonzero(np.diff(self.codes)) < count
        # By chance, the variance of the sizes would be about their mean.
        is_regular = self.sizes.var() < (size - 1) * min(count / 80, 0.4)
        planned = count >= 10 and (in_blocks or is_regular)
        alike = sum(map(self._sets_apart, others))
        agreement, apart = self._agreement(target), self._sets_apart(target)
        if SERIAL.fullmatch(key(name)) and count >= 10 and (planned or alike or apart):
            return True
        if 3 * alike >= max(len(others), 1) and (agreement > 0.9 or many or planned):
            return True
        if agreement > 0.9:
            return bool((planned and classes) or (apart and (many or planned)))
        return bool(many and apart and size <= 10)

    def _sets_apart(self, values: Array) -> bool:
        """Whether each set of rows has its own level of `values`, unrelated to its neighbours'."""
        from scipy.special import fdtrc

        means = np.bincount(self.codes, values) / self.sizes
        spare = self.rows - self.count
        within = np.square(values - means[self.codes]).sum() / spare
        between = self.sizes @ np.square(means - values.mean()) / (self.count - 1)
        if not within < 0.6 * values.var():
            return False
        is_clear = within == 0 or fdtrc(self.count - 1, spare, between / within) < 1e-4
        return bool(is_clear and (self.is_text or _roughness(means) > 0.45))

    def _agreement(self, target: Array) -> float:
        """How often rows of a set have the very same target: 0 by chance, and 1 if always."""
        order = self.codes.argsort(kind="stable")
        same = (np.diff(target[order]) == 0)[np.diff(self.codes[order]) == 0].mean()
        chance = np.square(np.unique_counts(target).counts / self.rows).sum()
        return float((same - chance) / (1 - chance)) if chance < 1 else 0


def _roughness(values: Array) -> float:
    """Near 1 for values in random order, and near 0 for a smooth curve."""
    return float(np.square(np.diff(values)).mean() / (2 * values.var()))
