"""Follow one run of a loader probe: who is loading what, and who has died or hung."""

import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from preflight.loader import stacks
from preflight.loader.evidence import Evidence, Failure, Place
from preflight.model.loader import Ending
from preflight.processes.children import describe_exit
from preflight.processes.supervisor import Record, Supervisor

_MARKER = "PREFLIGHT_LOADER_RUN"
_TIMED_AS_A_SAMPLE = ("init", "load", "collate", "send")
# Collating in a worker takes shared memory and descriptors, and a lack of them is not the samples' fault.
_SHORTAGE = re.compile(r"shared memory|</torch_|No space left|Too many open files")
_LAG = 0.25


class Watch:
    def __init__(self, evidence: Evidence, import_timeout: float, stop: Callable[[], bool]) -> None:
        self._evidence, self._import_timeout, self._stop = evidence, import_timeout, stop
        self._timeout = 0.0
        self._dumps = Path()
        self._places: dict[int, Place] = {}
        self._announced: set[int] = set()
        self._crashed: set[int] = set()
        self._killed: set[int] = set()
        self._trainer: int | None = None
        self._inherited: set[str] = set()
        self._trainer_failed = False
        self._heard = time.time()

    def run(self, probe: str, request: Mapping[str, Any], python: str, env: Mapping[str, str]) -> bool:
        """Add to the evidence. True where the probe came to its end, and False where it died or was stopped."""
        self._timeout = request["timeout"]
        with tempfile.TemporaryDirectory(prefix="preflight-", ignore_cleanup_errors=True) as dumps:
            self._dumps = Path(dumps)
            try:
                with Supervisor() as supervisor:
                    run = supervisor.run(
                        f"loader.{probe}",
                        {**request, "dumps": dumps},
                        python=python,
                        deadline=float("inf"),
                        env={**env, _MARKER: dumps},
                        on_record=self._hear,
                        give_up=lambda *_: self._look(),
                    )
            finally:
                _end_strays(dumps)
            if run.status is None:
                return False
            if self._trainer is None:
                last_words = (run.output.strip().splitlines() or [describe_exit(run.status)])[-1]
                self._evidence.refusal = f"{python} could not run the probe, which needs Python 3.8: {last_words}"
            elif self._places[self._trainer].stage != "done":
                self._died(self._trainer, run.status)
                return False
            return True

    def _hear(self, record: Record) -> None:
        evidence, event, self._heard = self._evidence, record["event"], time.time()
        pid: int = record.get("worker") or record["pid"]
        self._trainer = self._trainer or pid
        if pid in self._killed:  # its last records may still be on their way
            self._killed -= {pid} if event == "ended" else set()
        elif event == "at":
            self._announced.add(pid)
            steps, names = tuple(record.get("steps", ())), tuple(record.get("names", ()))
            self._places[pid] = Place(record["stage"], record["time"], steps, names, record.get("drawn", True))
        elif event == "started":
            if pid not in self._announced:  # a quick worker is done before its parent has said that it started
                self._places[pid] = Place("start", time.time())
        elif event == "ready":
            evidence.ready = record
            self._inherited = set(_open_files(pid))
        elif event == "refused":
            evidence.refusal = record["message"]
        elif event == "broke":
            raise RuntimeError(f"the loader probe broke: {' '.join(record['message'].splitlines()[-4:])}")
        elif event == "cut":
            evidence.cuts.add(record["after"])
        elif event == "pickled":
            evidence.pickled = record
        elif event == "rate":
            evidence.rate = record["rate"]
        elif pid in self._places:
            self._hear_about_work(record, pid, self._places[pid])

    def _hear_about_work(self, record: Record, pid: int, place: Place) -> None:
        event = record["event"]
        if event == "opened":
            place.files.append(record["path"])
        elif event == "trail":
            place.trail = stacks.users_part(record["stack"])
        elif event == "loaded":
            self._evidence.add_sample(record, place)
        elif event == "collated":
            self._evidence.batch_flaws += [(place, flaw) for flaw in record["flaws"]]
        elif event == "ended":
            self._died(pid, record["status"])
        else:
            ending: Ending = "exception" if event == "raised" or _SHORTAGE.search(record["error"]) else "mismatch"
            stack, unpicklable = stacks.users_part(record["stack"]), record.get("unpicklable")
            in_worker = pid != self._trainer or place.stage == "start"
            self._evidence.add_failure(Failure(ending, record["error"], place, stack, in_worker, unpicklable))
            if place.stage in ("import", "sampler", "start"):  # the process now exits, which is no second failure
                self._places[pid] = Place("done", time.time())

    def _look(self) -> bool:
        """End the processes that have crashed or are overdue. True where the whole run is to stop."""
        now = time.time()  # taken once: waiting for a dump must not count against the others
        for pid, place in list(self._places.items()):
            if place.stage == "done" and pid != self._trainer:
                del self._places[pid]
            elif pid in self._crashed:
                self._crashed.remove(pid)
                dump = self._whole_dump(pid)
                self._end(pid, "crash", stacks.fatal_signal(dump) or "", dump)
            elif stacks.fatal_signal(self._dump(pid)):
                self._crashed.add(pid)  # the records that name its sample may not be read until the next poll
            elif self._is_overdue(place, now):
                if sys.platform != "win32":
                    with suppress(OSError):
                        os.kill(pid, signal.SIGUSR2)
                self._end(pid, "hang", f"{self._allowed(place):g} s", self._whole_dump(pid))
        return self._trainer_failed or self._stop()

    def _allowed(self, place: Place) -> float:
        return self._timeout if place.stage in _TIMED_AS_A_SAMPLE else self._import_timeout

    def _is_overdue(self, place: Place, now: float) -> bool:
        if place.stage == "idle":  # it only waits for its workers, whose time runs out first
            return now - self._heard > 2 * self._import_timeout
        return now - place.since > self._allowed(place) + _LAG

    def _end(self, pid: int, ending: Ending, detail: str, dump: str) -> None:
        place = self._places[pid]
        place.files[:0] = [path for path in _open_files(pid) if path not in self._inherited and _is_data(path)]
        self._fail(pid, ending, detail, dump)
        self._killed.add(pid)
        self._trainer_failed |= pid == self._trainer
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            _kill([process, *process.children(recursive=True)])

    def _died(self, pid: int, status: int) -> None:
        if pid in self._places and self._places[pid].stage != "done":
            dump = self._dump(pid)
            self._fail(pid, "crash", stacks.fatal_signal(dump) or describe_exit(status), dump)

    def _fail(self, pid: int, ending: Ending, detail: str, dump: str) -> None:
        place = self._places.pop(pid)
        stack = stacks.from_dump(dump) or place.trail
        self._evidence.add_failure(Failure(ending, detail, place, stack, pid != self._trainer))

    def _dump(self, pid: int) -> str:
        try:
            return (self._dumps / str(pid)).read_text(errors="replace")
        except OSError:
            return ""

    def _whole_dump(self, pid: int) -> str:
        """Wait until the process has stopped writing."""
        text = ""
        for _ in range(60):
            time.sleep(0.03)
            text, before = self._dump(pid), text
            if "File" in text and text == before:
                break
        return text


def _open_files(pid: int) -> list[str]:
    try:
        return [file.path for file in psutil.Process(pid).open_files()]
    except psutil.Error:
        return []


def _is_data(path: str) -> bool:
    return not (Path(path).parent.name.startswith("preflight-") or path.startswith(("/dev/shm/torch_", "/proc/")))


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _end_strays(mark: str) -> None:
    """A process that the dataset detached has no parent to be found by, but it has inherited the run's mark."""
    born = psutil.Process().create_time()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.create_time() >= born and process.environ().get(_MARKER) == mark:
                _kill([process, *process.children(recursive=True)])
