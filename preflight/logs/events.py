"""Turn the selected lines of a log into events, following Python's tracebacks as they go by."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from preflight.logs.frames import Traceback
from preflight.logs.lines import EXCEPTION_NAME
from preflight.logs.table import Symptom, recognise
from preflight.model.log import LOGGED_ERROR, LogEvent

_HANDLED = "During handling of the above"
PHRASES = ("Traceback (most", 'File "', "Error", "File “", "Exception", "Logging error", "Cell In", _HANDLED)

_NAMED = re.compile(rf"(?:\w+\.)*(?:KeyError: |(?:{EXCEPTION_NAME}): (?![-+\d.e%]+(?: |,|$)|nan\b))")
_IN_MID_LINE = re.compile(rf"(?<![\w.]){_NAMED.pattern}")
# What stands before an exception's name where that is code, or a remark on an error that was dealt with.
_NOT_RAISED = re.compile(
    r"\bexcept\b|(?:^| )# |^\+ |\b(?:INFO|DEBUG)\b|(?i:warn|retry|ignor|skipp|fall(?:ing)? ?back)|\b[A-Z][a-z]+ $"
)
_STACK_START = ('File "', "File “", "Cell In")
_ANY_CLASS = re.compile(r"(?:\w+\.)*_?[A-Z]\w*[a-z]\w*(?:: |:?$)|(?:\w+\.)+\w+(?:: |$)")
_WARNING = re.compile(r"Warning: |\bWARN(ING)?\b|\[W[ \d]|\bW\d{4} \d\d:")
_QUOTED_CODE = ("raise ", "+ ", "#SBATCH")
_UNRAISED = ("Exception ignored", "--- Logging error ---")
_DATA_FILE = re.compile(
    r"""[^\s'"`(<\[=]{1,400}\.(?:nii(?:\.gz)?|h5|hdf5|np[yz]|b2nd|pkl|nrrd|mh[ad]|dcm|png|tiff?)\b"""
)
_CONTINUATION_LINES = 3
_MESSAGE_LINES = 8
_MOST_FOLLOWED = 500
"""How often one error's message is read on. A log may repeat a traceback without end."""
_LINES_BETWEEN_FRAMES = 12
_UNRAISED_LINES = 2
"""How far a traceback may stand below the line that says that Python ignored it."""
_LONGEST_TRACEBACK = 3000
_MOST_EVENTS = 50
_LONGEST_QUOTE = 400
_LONGEST_MESSAGE = 4000


@dataclass
class _Raised:
    """An exception whose message may go on in the next lines."""

    line: int
    rank: str
    text: str
    trace: Traceback | None
    key: object
    message: str


class Events:
    def __init__(self) -> None:
        self._events: dict[object, LogEvent] = {}
        self._open: dict[str, Traceback] = {}
        """By rank, since the ranks' lines are mixed."""
        self._unraised: dict[str, int] = {}
        self._raised: _Raised | None = None
        self._followed: Counter[object] = Counter()
        self._this_run: set[object] = set()
        self._latest: tuple[object, int] = (None, 0)
        self._lasting: dict[object, int] = {}
        self._handled: object = None
        """The event whose handler raised the next exception."""

    def wants_next(self, line: int) -> bool:
        """Whether the next line may end a traceback or go on with a message, and so matters whatever it holds."""
        self._open = {
            rank: trace
            for rank, trace in self._open.items()
            if line - trace.line < (_LONGEST_TRACEBACK if trace.headed else _LINES_BETWEEN_FRAMES)
        }
        if self._raised and line - self._raised.line >= _MESSAGE_LINES:
            self._raised = None
        return bool(self._open or self._raised)

    def result(self) -> tuple[LogEvent, ...]:
        failed = any(event.role != "hint" for event in self._events.values())
        for trace in self._open.values():
            if trace.headed and trace.frames and not failed:
                self._add_unknown(trace.line, "a traceback that is cut off before its exception", trace)
        events = []
        for key, event in self._events.items():
            if needed := self._lasting.get(key):
                event = replace(event, survived=False, role=event.role if event.count >= needed else "hint")
            events.append(event)
        return tuple(events)

    def read(self, line: int, rank: str, piece: str) -> None:
        text, trace = piece.strip(), self._open.get(rank)
        indent = len(piece) - len(piece.lstrip())
        if text.startswith("Traceback (most") or "Traceback (most recent call last) \u2500" in text:
            self._open[rank], self._raised = Traceback(line, indent), None
            return
        if trace is None and text.startswith(_STACK_START):
            trace = self._open[rank] = Traceback(line, max(0, indent - 2), headed=False)
        if trace and not _NAMED.match(text) and trace.read_frame(text):
            trace.line = trace.line if trace.headed else line
        elif any(phrase in text for phrase in _UNRAISED):
            self._unraised[rank] = line
        elif text.startswith(_HANDLED):
            self._handled = self._latest[0]
        else:
            self._read_text(line, rank, text, trace, flush=trace is None or indent <= trace.margin)

    def _read_text(self, line: int, rank: str, text: str, trace: Traceback | None, *, flush: bool) -> None:
        start = _exception_start(text, in_message=self._raised is not None and trace is None)
        if start is None and trace and trace.headed and trace.frames and flush and _ANY_CLASS.match(text):
            start = 0
        if start is not None:
            if trace and start:
                trace.read_source(text[:start])
            self._read_exception(line, rank, text[start:])
            return
        # Any other line at a traceback's margin is from another process.
        in_traceback = trace and (trace.read_source(text) or (trace.headed and not flush))
        if not in_traceback and not self._narrows_exception(rank, text):
            self._read_message(line, text, None, raised=False)

    def _read_exception(self, line: int, rank: str, text: str) -> None:
        trace = self._open.pop(rank, None)
        ignored = trace and 0 <= trace.line - self._unraised.pop(rank, -10) <= _UNRAISED_LINES
        if not ignored or ((symptom := recognise(text)) and symptom.in_warnings):
            self._forget_announcement(text)
            self._read_message(line, text, trace, raised=True)
            key, latest_line = self._latest
            self._followed[key] += 1
            followed = latest_line == line and self._followed[key] <= _MOST_FOLLOWED
            self._raised = _Raised(line, rank, text, trace, key, text) if followed else None
        self._handled = None

    def _forget_announcement(self, text: str) -> None:
        """A handler may log an exception's message first, and its traceback after that."""
        key = self._latest[0]
        early = self._events.get(key)
        if early and not (early.symptom or early.where) and early.text != text:
            message = early.text.partition(": ")[2]
            if message and text.endswith(message):
                del self._events[key]

    def _narrows_exception(self, rank: str, text: str) -> bool:
        """Whether a further line of the latest exception's message tells its cause more exactly."""
        raised = self._raised
        if raised is None or raised.rank != rank or len(raised.message) > _LONGEST_MESSAGE:
            return False
        raised.message += "\n" + text[:_LONGEST_MESSAGE]
        symptom = recognise(raised.text, raised.trace.as_text() if raised.trace else "", raised.message)
        broad = self._events.get(raised.key)
        if not (symptom and symptom.message and broad and broad.symptom != symptom.id):
            return False
        if broad.count == 1:
            del self._events[raised.key]
        self._add_known(raised.line, raised.text, symptom, raised.trace, raised=True)
        raised.key = self._latest[0]
        return True

    def _read_message(self, line: int, text: str, trace: Traceback | None, *, raised: bool) -> None:
        symptom = recognise(text, trace.as_text() if trace else "", raised=raised or self._continues_unknown(line))
        if symptom is None or symptom.general:
            if raised:
                self._add_unknown(line, text, trace, symptom)
        elif symptom.role == "start":
            self._this_run.clear()
        elif symptom.role == "finish":
            self._finish()
        elif symptom.role != "harmless" and not text.startswith(_QUOTED_CODE):
            self._add_known(line, text, symptom, trace, raised)

    def _continues_unknown(self, line: int) -> bool:
        key, latest_line = self._latest
        opening = self._events.get(key)
        return opening is not None and opening.symptom is None and line - latest_line <= _CONTINUATION_LINES

    def _finish(self) -> None:
        """A run that reports a dead process did not recover: the end is then another run's."""
        events = {key: self._events[key] for key in self._this_run if key in self._events}
        if not any(event.role == "consequence" for event in events.values()):
            self._events.update({key: replace(event, survived=True) for key, event in events.items()})
        self._this_run.clear()

    def _add_unknown(self, line: int, text: str, trace: Traceback | None, general: Symptom | None = None) -> None:
        confirm = "preflight loader FILE.py:NAME" if trace and trace.in_worker else ""
        quote, files, places = _quote(text, 0), _files(text), _places(trace)
        event = LogEvent(symptom=None, role="cause", line=line, text=quote, files=files, confirm=confirm, **places)
        if general:
            event = replace(event, meaning=general.meaning, fix=general.advice, settled=False)
        self._add(re.sub(r"\d+|\S*[/\\]\S*", "", text[:200]), event)

    def _add_known(self, line: int, text: str, symptom: Symptom, trace: Traceback | None, raised: bool) -> None:
        at = min(position for phrase in symptom.text if (position := text.find(phrase)) >= 0)
        warned = not raised and not symptom.in_warnings and _WARNING.search(text, max(0, at - 300), at)
        event = LogEvent(
            symptom=symptom.id,
            role="hint" if warned else symptom.role,
            line=line,
            text=_quote(text, at),
            files=_files(text[max(0, at - 500) : at + 1000]),
            meaning=symptom.meaning,
            fix=symptom.advice,
            confirm=symptom.confirm,
            settled=symptom.settled and not symptom.causes,
            **_places(trace),
        )
        key = self._latest[0]
        opening = self._events.get(key)
        is_cause = event.role == "cause" and symptom.id != LOGGED_ERROR
        if opening and self._continues_unknown(line) and not raised and is_cause:  # a message of several lines
            del self._events[key]
            event = replace(event.with_own_frame_of(opening), where=opening.where, files=opening.files + event.files)
        elif opening and opening.symptom is None and key == self._handled and is_cause:
            del self._events[key]  # as when a miss in a cache leads to opening the file
        if symptom.repeats > 1:
            self._lasting[symptom.id, event.role] = symptom.repeats
        self._add((symptom.id, event.role), event)

    def _add(self, key: object, event: LogEvent) -> None:
        if first := self._events.get(key):
            files = tuple(dict.fromkeys(first.files + event.files))[:20]
            self._events[key] = replace(
                first.with_own_frame_of(event), count=first.count + 1, files=files, survived=False
            )
        elif event.symptom or len(self._events) < _MOST_EVENTS:
            self._events[key] = event
        else:
            return
        self._this_run.add(key)
        self._latest = key, event.line


def _exception_start(text: str, *, in_message: bool) -> int | None:
    """A progress bar, a logger's prefix, a line of source or Markdown may stand before an exception."""
    if _NAMED.match(text):
        return 0
    found = None if in_message else _IN_MID_LINE.search(text, 0, _LONGEST_MESSAGE)
    if found is None:
        return None
    before = text[: found.start()]
    quoted = before.count('"') % 2 or len(re.findall(r"(?<!\w)'|'(?!\w)", before)) % 2
    excused = (symptom := recognise(before, raised=False)) and symptom.role in ("harmless", "hint")
    return None if quoted or excused or _NOT_RAISED.search(before) or _WARNING.search(before) else found.start()


def _places(trace: Traceback | None) -> dict[str, Any]:
    if trace is None or not trace.frames:
        return {}
    own = {"own_frame": trace.own.place, "own_source": trace.own.source} if trace.own else {}
    return {"where": trace.frames[-1].place, **own}


def _quote(text: str, at: int) -> str:
    start = 0 if at < _LONGEST_QUOTE // 2 else at - _LONGEST_QUOTE // 4
    quoted = " ".join(text[start : start + _LONGEST_QUOTE].split())
    return "..." * bool(start) + quoted + "..." * (len(text) > start + _LONGEST_QUOTE)


def _files(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_DATA_FILE.findall(text[:2000])))
