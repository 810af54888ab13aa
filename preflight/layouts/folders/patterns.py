"""Any arrangement that the user describes with patterns, such as scans/{case}_t1.nii.gz."""

import dataclasses
import difflib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from preflight.layouts.common import looks, names
from preflight.layouts.common.draft import Draft, data_files
from preflight.layouts.containers.keyed import keyed
from preflight.layouts.folders import evidence
from preflight.layouts.folders.groups import FileGroup, Role, add_groups, lack_slots, path_like, usual_slots
from preflight.model import shell
from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import several
from preflight.model.lists import grouped
from preflight.model.manifest import Unmatched
from preflight.model.plugin import Folder, layout

_WILDCARDS = {"**/": "((?:[^/]+/)*)", "**": "(.*)", "*": "([^/]*)", "?": "([^/])"}
_TOKEN = re.compile(r"(\{case\}|\*\*/|\*\*|\*|\?)")
_MOST_COMPARED = 200
_MOST_FLAGS = 4

Found = list[tuple[str, str, str]]
"""The case, the slot and the path of each file."""


@layout("patterns", priority=90)
def patterns(folder: Folder) -> Dataset | None:
    settings, paths = folder.settings, data_files(folder)
    if not settings.images:
        return None
    labels = _matching(several(settings.labels), paths)
    taken = {path for _, _, path in labels}
    images = _matching(several(settings.images), [path for path in paths if path not in taken])
    if not settings.labels and (settings.image_key or settings.label_key):
        others = set(paths).difference(path for _, _, path in images)
        chosen = dataclasses.replace(folder, names=tuple(path for path in folder.names if path not in others))
        if dataset := keyed.arrange(chosen):
            return dataset
    draft = Draft(folder)
    draft.unmatched += _unmatched("--images", several(settings.images), paths)
    draft.unmatched += _unmatched("--labels", several(settings.labels), paths)
    groups = _group(draft, images, labels)
    _record_gaps(draft, groups, "label", several(settings.labels))
    _record_gaps(draft, groups, "image", several(settings.images))
    add_groups(draft, groups)
    return draft.to_dataset("patterns", "your patterns", label_kind=looks.label_kind(draft.cases))


def describe_patterns(draft: Draft, groups: Sequence[FileGroup]) -> None:
    """Say which flags would give these pairs, as a start for other ones."""
    paired = [group for group in groups if group.images and group.labels]
    flags = []
    for role in ("image", "label") if paired else ():
        slots = usual_slots([group.slots(role) for group in paired])
        files = [[g.slots(role)[slot] for g in paired if slot in g.slots(role)] for slot in slots]
        flags.append([_pattern_of(paths) for paths in files] if len(files) <= _MOST_FLAGS else [])
    if not flags:
        return
    if all(flags) and _give_the_pairs(flags[0], flags[1], paired):
        words = (
            f"--{name} {shell.quote(p)}" for name, own in zip(("images", "labels"), flags, strict=True) for p in own
        )
        draft.inferred.append(f"to confirm or change this: {' '.join(words)}")
    else:
        draft.inferred.append("to change this: --images and --labels")


def _pattern_of(paths: Sequence[str]) -> str:
    """Each part of the path with a wildcard for all between the pieces that its start and its end share."""
    rows = [path.split("/") for path in paths]
    if len(set(map(len, rows))) > 1:
        return ""
    parts = []
    for column in map(sorted, map(set, zip(*rows, strict=True))):
        start = _shared_start(column)
        end = _shared_start([text[len(start) :][::-1] for text in column])[::-1]
        parts.append(column[0] if len(column) == 1 else f"{start}*{end}")
    return "/".join(parts)


def _shared_start(texts: Iterable[str]) -> str:
    """Up to a separator."""
    shared = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return re.sub(r"[^\W_]*$", "", "".join(letters[0] for letters in shared))


def _give_the_pairs(images: Sequence[str], labels: Sequence[str], paired: Sequence[FileGroup]) -> bool:
    chosen = evidence.sample(paired)
    paths = [path for group in chosen for path in group.paths]
    masks = _matching(labels, paths)
    found = _matching(images, sorted(set(paths).difference(path for _, _, path in masks)))
    key = _key_of(found, masks)
    cases = grouped([*found, *masks], lambda item: key(item[0]))
    wanted = {frozenset((*group.images.values(), *group.labels.values())) for group in chosen}
    return bool(found) and {frozenset(path for _, _, path in files) for files in cases.values()} == wanted


def _compiled(pattern: str) -> re.Pattern[str]:
    parts, seen = [], False
    for token in _TOKEN.split(pattern.replace("\\", "/").removeprefix("./")):
        if token == "{case}":
            parts.append("(?P=case)" if seen else "(?P<case>[^/]+)")
            seen = True
        else:
            parts.append(_WILDCARDS.get(token) or re.escape(token))
    return re.compile("".join(parts), re.IGNORECASE)


def _unmatched(flag: str, wanted: Sequence[str], paths: Sequence[str]) -> Iterator[Unmatched]:
    for pattern in wanted:
        if paths and not any(map(_compiled(pattern).fullmatch, paths)):
            examples = list({names.outline(path): path for path in reversed(paths)}.values())[-_MOST_COMPARED:]
            [nearest] = difflib.get_close_matches(pattern.replace("{case}", ""), examples, 1, 0)
            fix = "Write the pattern from the dataset's folder to the file's ending, with {case} for the id."
            yield Unmatched(flag=flag, value=pattern, detail=f"matches no data file; the nearest is {nearest}", fix=fix)


def _slot_of(pattern: str, among: Sequence[str]) -> str:
    """The word that sets a pattern apart from the others of its role."""
    shared = set.intersection(*(set(re.findall(r"[^\W_]+", other)) for other in among))
    return "_".join(word for word in re.findall(r"[^\W_]+", pattern) if word not in shared)


def _matching(wanted: Sequence[str], paths: Sequence[str]) -> Found:
    """Without {case}, the wildcards give the case. With it, those that tell a case's files apart give the slot."""
    found: Found = []
    for pattern in wanted:
        compiled, slot = _compiled(pattern), _slot_of(pattern, wanted)
        matches = [match for match in map(compiled.fullmatch, paths) if match]
        if "case" not in compiled.groupindex:
            found += [
                ("_".join(dict.fromkeys(filter(None, m.groups()))) or names.stem(m[0]), slot, m[0]) for m in matches
            ]
            continue
        first = {match["case"]: match.groups() for match in reversed(matches)}
        differing = Counter(n for m in matches for n, text in enumerate(m.groups()) if text != first[m["case"]][n])
        varying = sorted(n for n, count in differing.items() if 2 * count > len(first))
        found += [(m["case"], "_".join(filter(None, [slot, *(m[n + 1] for n in varying)])), m[0]) for m in matches]
    return found


def _key_of(images: Found, labels: Found) -> Callable[[str], Hashable]:
    """The captured names must be equal. If none are, role words and leading zeros stop counting."""
    exact = not {id for id, _, _ in images}.isdisjoint(id for id, _, _ in labels) or not labels
    return str if exact else names.identity


def _group(draft: Draft, images: Found, labels: Found) -> list[FileGroup]:
    key = _key_of(images, labels)
    groups: dict[Hashable, FileGroup] = {}
    for id, slot, path in images:
        draft.fill(groups.setdefault(key(id), FileGroup(id)).images, slot, path)
    for id, slot, path in labels:
        draft.fill(groups.setdefault(key(id), FileGroup(id)).labels, slot, path)
    return list(groups.values())


def _record_gaps(draft: Draft, groups: Sequence[FileGroup], role: Role, wanted: Sequence[str]) -> None:
    slots = usual_slots([group.slots(role) for group in groups])
    stated = {_slot_of(pattern, wanted): pattern for pattern in wanted}
    if all(slot in stated for slot in slots):
        lack_slots(draft, groups, role, stated, lambda group, slot: _filled_in(stated[slot], group.id), certain=True)
    else:
        lack_slots(draft, groups, role, slots, path_like(groups, role), certain=role == "image")


def _filled_in(pattern: str, id: str) -> str:
    return pattern.replace("{case}", id) if "{case}" in pattern else id.join(pattern.rsplit("*", 1))
