"""How far a piece of work has come, and how long it will still take."""

import time

from labfit.app.state.preferences import Preferences
from labfit.events import Progress

NOTICED = 1.0  # seconds from which a wait is worth an estimate, and a count seems to stand still


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Wait:
    """The estimate follows the work's own count. Without one, it is what the stage took last."""

    def __init__(self, title: str, rig: str, preferences: Preferences) -> None:
        self._name, self._preferences = f"{title} {rig}", preferences
        self._first: tuple[Progress, float] | None = None  # each with its time
        self._last: tuple[Progress, float] | None = None
        self._begin(title)

    def take(self, progress: Progress) -> None:
        if progress.stage != self.stage:
            self.end()
            self._begin(progress.stage)
        self._last = progress, time.monotonic()
        if not self._first or progress.done < self._first[0].done:
            self._first = self._last

    def forget_pace(self) -> None:
        """A pause says nothing about the speed."""
        self._first, self._paused = None, True

    def end(self) -> None:
        if self.elapsed() > NOTICED and not self._paused:
            self._preferences.set_usual_seconds(f"{self._name} {self.stage}", self.elapsed())

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def left(self) -> float | None:
        """Seconds, for this stage."""
        now, usual = time.monotonic(), self._usual - self.elapsed()
        if self._first and self._last and (usual <= 0 or now < self._last[1] + NOTICED):
            (first, since), (last, _) = self._first, self._last
            if first.done < last.done < last.total:
                return (now - since) * (last.total - last.done) / (last.done - first.done)
        return usual if usual > 0 else None

    def share(self) -> float | None:
        if self._last and self._last[0].total > 1:
            return self._last[0].done / self._last[0].total
        return None if self.left() is None else self.elapsed() / self._usual

    def texts(self) -> tuple[str, str]:
        """What is being done, and the time."""
        last, left = self._last[0] if self._last else None, self.left()
        count = "…"
        if last and last.total > 1:
            few = f": {last.done} of {last.total}"
            count = few if last.total < 1000 else f": {last.done / last.total:.0%}"
        if left is None:
            return self.stage + count, f"{duration(self.elapsed())} so far" * (self.elapsed() > 1)
        return self.stage + count, f"{duration(max(left, 1))} left"

    def _begin(self, stage: str) -> None:
        self.stage, self._began, self._paused = stage, time.monotonic(), False
        self._usual = self._preferences.usual_seconds(f"{self._name} {stage}")
        self._first = self._last = None
