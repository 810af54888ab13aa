"""Follow the processes of a loader probe, and end those that crash or hang."""

import os
import re
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from preflight.loader import stacks
from preflight.loader.evidence import Evidence, LoadFailure, Place
from preflight.loader.protection import require_no_refusal
from preflight.model.loader import Ending
from preflight.processes.children import describe_exit, signal_name
from preflight.processes.supervisor import ProbeRun, Record

_TIMED_AS_A_SAMPLE = ("init", "load", "collate", "send", "script")
_ENDED_BY_AN_ERROR = ("import", "script", "sampler", "start")
# Collating in a worker takes shared memory and descriptors, and a lack of them is not the samples' fault.
_SHORTAGE = re.compile(r"shared memory|</torch_|No space left|Too many open files")
_LAG = 0.25
_LONGEST_READ = 1 << 20
_SUSPENDED_SECONDS = 3
"""So long a gap between two polls means that the job was suspended, which is no sample's fault."""


class SampleWatcher:
    """Follows one run: which process is loading what, and which has died or hung."""

    def __init__(self, evidence: Evidence, request: Record, import_timeout: float, stop: Callable[[], bool]) -> None:
        self._evidence, self._dumps, self._stop = evidence, Path(request["dumps"]), stop
        self._timeout, self._import_timeout = request["timeout"], import_timeout
        self._protection, self._output_read = request["protection"], 0
        self._places: dict[int, Place] = {}
        self._announced: set[int] = set()
        self._crashed: set[int] = set()
        self._killed: set[int] = set()
        self._trainer: int | None = None
        self._inherited: set[str] = set()
        self._trainer_failed = False
        self._last_record = self._polled = self._resumed = time.time()

    def close(self, run: ProbeRun, python: str) -> bool:
        """Account for how the probe's own process ended. True where it came to its end."""
        self._evidence.output = run.output
        require_no_refusal(run.output, self._protection, self._dumps)
        if run.status is None:
            return False
        if self._trainer is None:
            why = run.last_line or describe_exit(run.status)
            self._evidence.bad_target = f"{python} could not run the probe, which needs Python 3.8: {why}"
        elif self._places[self._trainer].stage != "done":
            self._died(self._trainer, run.status)
            return False
        return True

    def on_record(self, record: Record) -> None:
        evidence, event, self._last_record = self._evidence, record["event"], time.time()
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
        elif event == "bad_target":
            evidence.bad_target = record["message"]
        elif event == "broke":
            raise RuntimeError(f"the loader probe broke: {' '.join(record['message'].splitlines()[-4:])}")
        elif event == "cut":
            evidence.cuts.add(record["after"])
        elif event == "pickled":
            evidence.pickled = record
        elif event == "rate":
            evidence.rate = record["rate"]
        elif event == "loaders":
            evidence.titles = record["titles"]
        elif event == "site":
            evidence.site = stacks.users_part(record["stack"])
        elif event not in ("opened", "trace", "loaded", "collated", "ended", "raised", "mismatched"):
            evidence.records.append(record)
        elif pid in self._places:
            self._on_work_record(record, pid, self._places[pid])

    def _on_work_record(self, record: Record, pid: int, place: Place) -> None:
        event = record["event"]
        if event == "opened":
            place.files.append(record["path"])
        elif event == "trace":
            place.trace = stacks.users_part(record["stack"])
        elif event == "loaded":
            self._evidence.add_sample(record, place)
        elif event == "collated":
            self._evidence.batch_flaws += [(place, flaw) for flaw in record["flaws"]]
        elif event == "ended":
            self._died(pid, record["status"])
        else:
            ending: Ending = "exception" if event == "raised" or _SHORTAGE.search(record["error"]) else "mismatch"
            stack, unpicklable = stacks.users_part(record["stack"]), record.get("unpicklable")
            require_no_refusal(record["error"], self._protection, self._dumps)
            if not stacks.own_frames(stack):  # as with MONAI's own dataset and transforms
                stack = (*self._evidence.site, *stack)
            in_worker = pid != self._trainer or place.stage == "start"
            self._evidence.add_failure(LoadFailure(ending, record["error"], place, stack, in_worker, unpicklable))
            if place.stage in _ENDED_BY_AN_ERROR:  # the process now exits, which is no second failure
                self._places[pid] = Place("done", time.time())

    def should_stop(self, pid: int, output: Path) -> bool:
        """End the processes that have crashed or are overdue. True where the whole run is to stop."""
        with output.open("rb") as stream:
            stream.seek(self._output_read)
            printed = stream.read(_LONGEST_READ)
        self._output_read += printed.rfind(b"\n") + 1 or len(printed) * (len(printed) == _LONGEST_READ)
        require_no_refusal(printed.decode(errors="replace"), self._protection, self._dumps)
        now = time.time()  # taken once: waiting for a dump must not count against the others
        if now - self._polled > _SUSPENDED_SECONDS:
            self._resumed = now
        self._polled = now
        for each, place in list(self._places.items()):
            if place.stage == "done" and each != self._trainer:
                del self._places[each]
            elif each in self._crashed:
                self._crashed.remove(each)
                dump = self._whole_dump(each)
                self._end(each, "crash", stacks.fatal_signal(dump) or "", dump)
            elif stacks.fatal_signal(self._dump(each)):
                self._crashed.add(each)  # the records that name its sample may not be read until the next poll
            elif self._is_overdue(place, now):
                if sys.platform != "win32":
                    with suppress(OSError):
                        os.kill(each, signal.SIGUSR2)
                self._end(each, "hang", f"{self._allowed(place):g} s", self._whole_dump(each))
        return self._trainer_failed or self._stop()

    def _allowed(self, place: Place) -> float:
        return self._timeout if place.stage in _TIMED_AS_A_SAMPLE else self._import_timeout

    def _is_overdue(self, place: Place, now: float) -> bool:
        if place.stage == "idle":  # it only waits for its workers, whose time runs out first
            return now - max(self._last_record, self._resumed) > 2 * self._import_timeout
        return now - max(place.since, self._resumed) > self._allowed(place) + _LAG

    def _end(self, pid: int, ending: Ending, detail: str, dump: str) -> None:
        place = self._places[pid]
        place.files[:0] = [path for path in _open_files(pid) if path not in self._inherited and _is_data(path)]
        self._fail(pid, ending, detail, dump)
        self._killed.add(pid)
        self._trainer_failed |= pid == self._trainer
        with suppress(psutil.Error):
            kill_with_descendants(psutil.Process(pid))

    def _died(self, pid: int, status: int) -> None:
        if pid in self._places and self._places[pid].stage != "done":
            dump = self._dump(pid)
            self._fail(pid, "crash", stacks.fatal_signal(dump) or describe_exit(status), dump, status)

    def _fail(self, pid: int, ending: Ending, detail: str, dump: str, status: int | None = None) -> None:
        place = self._places.pop(pid)
        stack = stacks.from_dump(dump) or place.trace
        name = stacks.fatal_signal(dump) or signal_name(status) if ending == "crash" else None
        self._evidence.add_failure(LoadFailure(ending, detail, place, stack, pid != self._trainer, signal=name))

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
    return not (re.search(r"preflight-\w{8}[/\\]", path) or path.startswith(("/dev/shm/torch_", "/proc/")))


def kill_with_descendants(process: psutil.Process) -> None:
    """The parent goes first, so that it cannot replace its workers."""
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            each.kill()
