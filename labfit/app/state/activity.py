"""The work in hand: jobs on the rig's thread, errands on another, and the rig that is held."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from PyQt6.QtCore import QObject, QTimer, pyqtSignal

from labfit.app.state.messages import sentence
from labfit.app.state.preferences import Preferences
from labfit.app.state.wait import Wait
from labfit.app.state.worker import Connected, Ended, Inbox, Job, Lost, Switched, Worker
from labfit.errors import LabFitError, Stopped
from labfit.events import Control, Notice, Progress
from labfit.rig.names import RigName

TICK_MS = 50  # Python also needs this tick to notice a signal
LIVE_TICK_MS = 15
LOOK_MS = 2000  # between looks at a connected rig that no job is using
OutputState = Literal["off", "on", "unknown", "unsure"]


class Activity(QObject):
    happened = pyqtSignal(object)  # each Event, on the window's thread
    changed = pyqtSignal()  # anything that decides what an operator may do
    stopping = pyqtSignal()  # nothing that was lined up may start
    complained = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.preferences, self.inbox = Preferences(), Inbox()
        self.worker = Worker("rig", self.inbox.put)
        # Files and previews have their own thread, so that they need not wait for a night's run.
        self._desk = Worker("desk", self.inbox.put)
        self.jobs: list[Job] = []
        self._errands: list[Job] = []
        self._waits: dict[Job, Wait] = {}
        self.paused = False
        self.outputs: dict[RigName, OutputState] = {}
        self.capacities: dict[RigName, int] = {}
        self._used = time.monotonic()  # when a job last had the rig that is held
        self._told = False  # that Connect keeps the laser warm
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._deliver)
        self._timer.timeout.connect(self._mind_idle_time)
        self._timer.start(TICK_MS)
        self.lookout = QTimer(self)
        self.lookout.timeout.connect(self._look)
        self.lookout.start(LOOK_MS)

    @property
    def busy(self) -> bool:
        return bool(self.jobs)

    @property
    def held_is_idle(self) -> bool:
        """Whether a rig is connected that no job is using."""
        return self.worker.connected and all(job.rig != self.worker.held for job in self.jobs)

    @property
    def errands(self) -> int:
        return len(self._errands)

    @property
    def live(self) -> bool:
        return any(job.live for job in self.jobs)

    def wait(self) -> Wait | None:
        """Of the newest job, or else of the errand in hand."""
        return next((self._waits[job] for job in self.jobs[-1:] + self._errands[:1]), None)

    def require_idle(self) -> None:
        if self.busy:
            raise LabFitError(f"LabFit is busy: {self.jobs[0].title}. Wait, or press STOP.")

    def submit(self, job: Job) -> None:
        self.jobs.append(job)
        self._waits[job] = Wait(job.title, job.rig or "", self.preferences)
        self._timer.setInterval(LIVE_TICK_MS if job.live else TICK_MS)
        self.worker.submit(job)
        self.changed.emit()

    def errand(
        self,
        work: Callable[[], Any],
        done: Callable[[Any], None],
        failed: Callable[[Exception], None] | None = None,
        title: str = "Reading files",
    ) -> None:
        """Work that touches no instrument."""
        self._errands.append(job := Job(title, lambda _: work(), Control(), done, failed))
        self._waits[job] = Wait(title, "", self.preferences)
        self._desk.submit(job)

    def pause(self, paused: bool) -> None:
        for job in self.jobs:
            (job.control.pause if paused else job.control.proceed)()
            self._waits[job].forget_pace()
        self.paused = paused
        self.changed.emit()

    def disconnect_rig(self) -> None:
        """Turn the held rig off and let go of it. Work that does not use it goes on."""
        if not self.worker.held:
            return
        if self.worker.connected:
            self.log(f"Disconnecting {Path(self.worker.held).name}.")
        self.worker.connected = False
        if self.busy:  # the rig's thread lets go when its job ends
            threading.Thread(target=self.worker.link.stop, name="disconnect").start()
            self.changed.emit()
        else:
            self.submit(Job("Turning off", lambda _: None, Control()))

    def close(self) -> None:
        """Returns once the outputs are off and every file is closed."""
        self._timer.stop()
        self.lookout.stop()
        self.worker.brake()()
        self.worker.close()
        self._desk.close()

    def log(self, text: str, warning: bool = False) -> None:
        self.happened.emit(Notice(text, warning))

    def complain(self, error: BaseException) -> None:
        if isinstance(error, Stopped):
            self.log(str(error))
            return
        self.log(text := sentence(error), warning=True)
        self.complained.emit(text)
        if not (isinstance(error, LabFitError) or self.busy):
            self.disconnect_rig()

    def clear_complaint(self) -> None:
        """The operator has moved on. A warning that an output may be on must stay."""
        if "unsure" not in self.outputs.values():
            self.complained.emit("")

    def guarded(self, slot: Callable[..., object], *arguments: object) -> None:
        try:
            slot(*arguments)
        except Exception as error:
            self.complain(error)

    def _look(self) -> None:
        if self.held_is_idle and self.worker.held and self.worker.held.is_file:
            threading.Thread(target=self.worker.look, name="look").start()

    def _mind_idle_time(self) -> None:
        minutes = self.preferences.idle_minutes
        if not self.held_is_idle:
            self._used = time.monotonic()
        elif time.monotonic() > self._used + 60 * minutes:
            self.log(f"The rig was idle for {minutes:g} min, so LabFit is turning it off.", True)
            self.disconnect_rig()

    def _deliver(self) -> None:
        for event in self.inbox.take():
            if isinstance(event, Switched):
                self.outputs[event.rig] = "on" if event.on else "off"
                self.changed.emit()
            elif isinstance(event, Progress) and self.jobs:
                self._waits[self.jobs[0]].take(event)
            elif isinstance(event, Connected):
                self.capacities[event.rig] = event.capacity
            elif isinstance(event, Lost):
                self.stopping.emit()
                self.complain(event.error)
                self.disconnect_rig()
            elif isinstance(event, Ended):
                self._end(event)
            self.happened.emit(event)

    def _end(self, ended: Ended) -> None:
        job, wait = ended.job, self._waits.pop(ended.job)
        if not (ended.error or job.live):
            wait.end()
        if job in self.jobs:
            self.jobs.remove(job)
            self._timer.setInterval(TICK_MS)
            self.paused = False
            if job.rig == self.worker.held:  # it may have been shorter than a tick
                self._used = time.monotonic()
            if job.rig and job.rig.is_file and not (self.worker.held or ended.error or self._told):
                self._told = True
                self.log("The rig is off again. To keep the laser warm, press Connect first.")
            for rig, state in self.outputs.items():
                if state == "on" and rig != self.worker.held and not self.busy:
                    self.outputs[rig] = "unsure"
        else:
            self._errands.remove(job)
        if ended.error:
            self.guarded(job.failed or self.complain, ended.error)
        else:
            if job.done:
                self.guarded(job.done, ended.result)
            for then in job.afterwards:
                self.guarded(then)
        if not (self.busy or self.worker.connected):  # it was disconnected as the job ended
            self.disconnect_rig()
        self.changed.emit()
