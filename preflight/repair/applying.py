"""Make one round of repairs in a copy. The repairs of a step are made together, or not at all."""

import os
import posixpath
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from preflight.layouts.common import names
from preflight.model import repairs
from preflight.model.dataset import Dataset
from preflight.model.repairable import advice
from preflight.model.report import Change, Step
from preflight.model.text import encodable
from preflight.model.volume import Volume
from preflight.processes.progress import Progress
from preflight.processes.workers import Failure, Workers
from preflight.repair.batches import digest, digests, run_tasks
from preflight.repair.copy import Copy, parts_of
from preflight.repair.documents import Documents
from preflight.repair.dropping import with_removals
from preflight.repair.task import REWRITE_TASK, Rewrite, Rewritten, header_of
from preflight.repair.texts import CannotEdit

_Place = tuple[str, str | None]
_Cause = tuple[str, str, str]
"""The name of a document, a check, and what was done."""


@dataclass
class Made:
    """What came of a round. A step that is in neither list had to wait for another on the same file."""

    steps: list[Step] = field(default_factory=list)
    refused: list[tuple[Step, str]] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)


@dataclass(eq=False)
class _Work:
    step: Step
    repairs: Sequence[repairs.AnyRepair]
    """The step's own, and the removal of each file of a case that it drops."""


class Round:
    def __init__(self, copy: Copy, dataset: Dataset, scratch: Path, workers: Workers, *, progress: bool) -> None:
        self._copy, self._dataset, self._scratch = copy, dataset, scratch
        self._workers, self._progress = workers, progress
        self._made = Made()
        self._in_cases = {(v.path, v.key): v for case in dataset.cases for v in (*case.images, *case.labels)}
        self._outputs: dict[str, tuple[Path, list[str]]] = {}
        """For each file that a worker rewrites: the folder that it writes to, and the paths that are to come of it."""

    def make(self, steps: Sequence[Step]) -> Made:
        work = self._without_conflicts(steps)
        self._edit(work)  # on trial, so that no array is rewritten for a step that its document refuses
        work = self._rewrite(work)
        documents, causes = self._edit(work)
        self._commit(work)
        self._made.changes += save_documents(documents, causes, self._copy, self._scratch)
        self._made.steps = [one.step for one in work]
        shutil.rmtree(self._scratch)
        return self._made

    def _without_conflicts(self, steps: Sequence[Step]) -> list[_Work]:
        """Every repair was computed from the files as they are, so no two may touch one array."""
        written: dict[str, set[str | None]] = {}
        read: set[str] = set()
        work = []
        for step, own in zip(steps, with_removals(steps, self._dataset), strict=True):
            places = [place for repair in own for place in _places(repair)]
            sources = _sources(own)
            if (
                any(path in read or _overlap(key, written.get(path)) for path, key in places)
                or sources & written.keys()
            ):
                continue
            if why := self._obstacle(own):
                self._made.refused.append((step, why))
                continue
            for path, key in places:
                written.setdefault(path, set()).add(key)
            read |= sources
            work.append(_Work(step, own))
        return work

    def _obstacle(self, own: Sequence[repairs.Repair]) -> str | None:
        freed = set()
        for repair in own:
            for path in (*(path for path, _ in _places(repair)), repair.path):
                if not self._copy.holds(path):
                    return f"{path} lies outside the dataset"
            if repair.path and not self._copy.exists(repair.path):
                return f"{repair.path} does not exist"
            file = self._dataset.files.get(repair.path)
            # HDF5 would follow a link, and change the other file where it lies.
            if file and repair.key is not None and (file.companions or file.format not in ("hdf5", "npz")):
                return f"preflight cannot change the arrays inside {repair.path}"
            for to in _new_paths(repair):
                if to not in freed and self._copy.exists(to) and not self._is_own_name(to, repair.path):
                    return f"{to} exists already"
            if isinstance(repair, repairs.Rename):
                freed.add(repair.path)
        return None

    def _is_own_name(self, name: str, path: str) -> bool:
        """Also on a disk where letter case does not count."""
        return name.lower() == path.lower() and self._copy.path(name).samefile(self._copy.path(path))

    def _edit(self, work: list[_Work]) -> tuple[Documents, list[_Cause]]:
        """A step that is refused leaves `work`, and the editing starts again without it."""
        documents = Documents(self._dataset, self._copy.path)
        causes: list[_Cause] = []
        refused = []
        for one in work:
            try:
                for repair in one.repairs:
                    if isinstance(repair, repairs.DocumentRepair):
                        causes += [(name, one.step.check, str(repair)) for name in documents.repair(repair)]
            except CannotEdit as why:
                refused.append(one)
                self._made.refused.append((one.step, str(why)))
        if refused:
            work[:] = [one for one in work if one not in refused]
            return self._edit(work)
        every = [(one.step.check, repair) for one in work for repair in one.repairs]
        if moves := [(check, r) for check, r in every if isinstance(r, repairs.Rename | repairs.Convert)]:
            edited = documents.rename({repair.path: repair.to for _, repair in moves})
            causes += [(name, moves[0][0], "Write the new names of its files.") for name in edited]
        if drops := [(check, repair) for check, repair in every if isinstance(repair, repairs.DropCase)]:
            edited = documents.drop({repair.case for _, repair in drops})
            causes += [(name, drops[0][0], "Take out the cases that are left out.") for name in edited]
        return documents, causes

    def _rewrite(self, work: list[_Work]) -> list[_Work]:
        """Returns the steps of which every file was rewritten."""
        by_file: dict[str, list[tuple[_Work, repairs.AnyRepair]]] = {}
        for one in work:
            for repair in filter(_needs_worker, one.repairs):
                by_file.setdefault(repair.path, []).append((one, repair))
        failed: dict[_Work, str | None] = {}
        for path, result in self._run({path: [repair for _, repair in own] for path, own in by_file.items()}):
            if result.disk_error:
                raise OSError(f"could not write {path}: {result.disk_error}")
            for one, repair in by_file[path] if result.refusal else ():
                is_cause = result.key is None or repair.key in (None, result.key)
                failed[one] = failed.get(one) or (f"{path}: {result.refusal}" if is_cause else None)
        # A file that holds a failed step's work is of no use, so its other steps wait for the next round.
        while more := {
            one for own in by_file.values() if any(one in failed for one, _ in own) for one, _ in own
        }.difference(failed):
            failed.update(dict.fromkeys(more))
        self._made.refused += [(one.step, why) for one, why in failed.items() if why]
        return [one for one in work if one not in failed]

    def _run(self, by_file: dict[str, list[repairs.AnyRepair]]) -> Iterator[tuple[str, Rewritten]]:
        paths = sorted(by_file, key=self._copy.size, reverse=True)
        jobs, sizes = [self._job(path, by_file[path]) for path in paths], list(map(self._copy.size, paths))
        bar = Progress("repairing", sum(sizes), shown=self._progress)
        for index, result in run_tasks(self._workers, REWRITE_TASK, jobs, sizes, Rewritten, bar):
            yield paths[index], Rewritten(result.detail) if isinstance(result, Failure) else result

    def _job(self, path: str, own: Sequence[repairs.AnyRepair]) -> Rewrite:
        folder = self._scratch / str(len(self._outputs))
        folder.mkdir()
        keys = dict.fromkeys(repair.key for repair in own if isinstance(repair, repairs.ArrayRepair))
        sources = _sources(own)
        outputs = [to for repair in own for to in _new_paths(repair)] or [path]
        self._outputs[path] = folder, outputs
        file = self._dataset.files.get(path)
        return Rewrite(
            path=os.fsencode(self._copy.path(path)),
            format=file.format if file else "",
            repairs=tuple(map(_sendable, own)),
            headers=tuple(header for key in keys if (header := self._header(path, key))),
            partners={encodable(source): header for source in sources if (header := self._header(source, None))},
            outputs=tuple(os.fsencode(folder / names.base(output)) for output in outputs),
        )

    def _header(self, path: str, key: str | None) -> Volume | None:
        """As its case has it: with the geometry of the trainer's reader, and the channel axis of the layout."""
        file = self._dataset.files.get(path)
        if not (stored := file and file.volume(key)):
            return None
        used = self._in_cases.get((path, stored.key), stored)
        return header_of(used if used.shape == stored.shape else stored)

    def _commit(self, work: Sequence[_Work]) -> None:
        every = [(one.step, repair) for one in work for repair in one.repairs if _changes_files(repair)]
        touched = [part for _, repair in every for path, _ in _places(repair) for part in self._parts(path)]
        before = self._digests(touched)
        pairs: dict[str, list[tuple[str, str | None]]] = {}
        for _, repair in every:
            if repair.path not in pairs:
                pairs[repair.path] = list(self._carry_out(repair))
        after = self._digests(new for own in pairs.values() for _, new in own if new)
        for step, repair in every:
            is_implied = isinstance(repair, repairs.Remove) and isinstance(step.repairs[0], repairs.DropCase)
            what = advice(step.repairs) if is_implied else str(repair)
            for old, new in pairs[repair.path]:
                was, now, to = before.get(old), after.get(new or ""), None if new == old else new
                if was != now or to or new is None:
                    self._made.changes.append(
                        Change(check=step.check, path=old, what=what, before=was, after=now, to=to)
                    )
        gone = (old for own in pairs.values() for old, new in own if new is None and not names.is_hidden(old))
        self._copy.remove_if_empty(map(posixpath.dirname, gone))

    def _carry_out(self, repair: repairs.Repair) -> Iterator[tuple[str, str | None]]:
        """Gives each file's old path and its new one."""
        copy, path = self._copy, repair.path
        if _needs_worker(repair):
            folder, outputs = self._outputs[path]
            made = {names.join(names.parent(outputs[0]), file.name): file for file in folder.iterdir()}
            for part in self._own_parts(path):
                if part not in made:
                    copy.remove(part)
                    if part != path:
                        yield part, None
            for name, file in sorted(made.items()):
                copy.place(name, file)
                yield path if name in outputs else name, name
        elif isinstance(repair, repairs.Rename):
            copy.move(path, repair.to)
            yield path, repair.to
        elif isinstance(repair, repairs.Exchange):
            for old, new in ((path, f"{path}~exchanged"), (repair.other, path), (f"{path}~exchanged", repair.other)):
                copy.move(old, new)
            yield from ((path, repair.other), (repair.other, path))
        else:
            for part in self._own_parts(path):
                copy.remove(part)
                yield part, None

    def _parts(self, path: str) -> list[str]:
        file = self._dataset.files.get(path)
        return [
            part for part in (parts_of(file) if file else [path]) if self._copy.holds(part) and self._copy.exists(part)
        ]

    def _own_parts(self, path: str) -> Iterator[str]:
        """Those that no other file still needs. A DICOM label has the slices of its series among its parts."""
        for part in self._parts(path):
            if part == path or not any(user != path and self._copy.exists(user) for user in self._users[part]):
                yield part

    @cached_property
    def _users(self) -> dict[str, list[str]]:
        users = defaultdict(list)
        for file in self._dataset.files.values():
            for part in parts_of(file):
                users[part].append(file.path)
        return users

    def _digests(self, paths: Iterable[str]) -> dict[str, str | None]:
        files = {path: self._copy.path(path) for path in paths}
        found = digests(files.values())
        return {path: found[file] for path, file in files.items()}


def save_documents(documents: Documents, causes: Sequence[_Cause], copy: Copy, scratch: Path) -> list[Change]:
    """Put those that have changed into the copy."""
    changed: dict[str, tuple[str | None, str | None]] = {}
    for name in dict.fromkeys(name for name, _, _ in causes):
        if copy.holds(name) and copy.exists(name):
            (file := scratch / "document").write_bytes(documents[name].encode())
            if (before := digest(copy.path(name))) != (after := digest(file)):
                changed[name] = before, after
                copy.place(name, file)
    return [
        Change(check=check, path=name, what=what, before=changed[name][0], after=changed[name][1])
        for name, check, what in causes
        if name in changed
    ]


def _sources(own: Iterable[repairs.Repair]) -> set[str]:
    """The files whose headers these repairs read."""
    return {repair.source for repair in own if isinstance(repair, repairs.CopyHeader | repairs.Resample)}


def _new_paths(repair: repairs.Repair) -> tuple[str, ...]:
    if isinstance(repair, repairs.Rename | repairs.Convert):
        return (repair.to,)
    return tuple(repair.to) if isinstance(repair, repairs.SplitChannels) else ()


def _places(repair: repairs.Repair) -> list[_Place]:
    """What it changes, and no other repair of the round may. Entries of a list are edited one by one."""
    if isinstance(repair, repairs.SetEntries | repairs.RenumberClasses):
        return [(repair.path, None)]
    if not _changes_files(repair):
        return []
    places = [(repair.path, repair.key), *((to, None) for to in _new_paths(repair))]
    return [*places, (repair.other, repair.other_key)] if isinstance(repair, repairs.Exchange) else places


def _overlap(key: str | None, keys: set[str | None] | None) -> bool:
    return keys is not None and (key is None or key in keys or None in keys)


def _changes_files(repair: repairs.Repair) -> bool:
    return not isinstance(repair, repairs.DocumentRepair | repairs.DropCase)


def _needs_worker(repair: repairs.Repair) -> bool:
    inside_a_file = repair.key is not None and isinstance(repair, repairs.RenameKey | repairs.Remove | repairs.Exchange)
    return inside_a_file or isinstance(repair, repairs.ArrayRepair | repairs.Recompress)


def _sendable(repair: Any) -> Any:
    """A name that is not UTF-8 could not travel. The worker is given its paths as bytes."""
    texts = {name: encodable(value) for name, value in asdict(repair).items() if isinstance(value, str)}
    return replace(repair, **texts, **({"to": ()} if isinstance(repair, repairs.SplitChannels) else {}))
