"""Turn the selected lines of a log into events, following Python's tracebacks as they go by."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from preflight.logs.lines import EXCEPTION_NAME
from preflight.logs.table import Symptom, recognise
from preflight.model.log import LogEvent

_HANDLED = "During handling of the above"
PHRASES = ("Traceback (most", 'File "', "Error", "Exception", "Logging error", _HANDLED)

_FRAME = re.compile(r'File "([^"]+)", line (\d+)(?:, in ([\w<>.]+))?')
_NAMED = re.compile(rf"(?:\w+\.)*(?:{EXCEPTION_NAME}): (?![-+\d.e%]+(?: |,|$)|nan\b)")
# A logger may put a prefix of its own in front of every line of a traceback.
_PREFIXED = re.compile(rf"(?!.*\b(?:raise|except|File) )[\[\d<(][^\"']{{0,120}}?[\] ](?={_NAMED.pattern})")
_ANY_CLASS = re.compile(r"(?:\w+\.)*_?[A-Z]\w*[a-z]\w*(?:: |:?$)|(?:\w+\.)+\w+(?:: |$)")
_WARNING = re.compile(r"Warning: |\bWARN(ING)?\b|\[W[ \d]|\bW\d{4} \d\d:")
_QUOTED_CODE = ("raise ", "+ ", "#SBATCH")
_UNRAISED = ("Exception ignored", "--- Logging error ---")
_DATA_FILE = re.compile(
    r"""[^\s'"`(<\[=]{1,400}\.(?:nii(?:\.gz)?|h5|hdf5|np[yz]|b2nd|pkl|nrrd|mh[ad]|dcm|png|tiff?)\b"""
)
_CONTINUATION_LINES = 3
_UNRAISED_LINES = 2
"""How far a traceback may stand below the line that says that Python ignored it."""
_LONGEST_TRACEBACK = 3000
_MOST_EVENTS = 50
_LONGEST_QUOTE = 400


@dataclass
class _Traceback:
    line: int
    margin: int
    """Its exception stands as far in as its first line, and its source further."""
    where: str | None = None
    after_frame: bool = False
    in_worker: bool = False


class Events:
    def __init__(self) -> None:
        self._events: dict[object, LogEvent] = {}
        self._open: dict[str, _Traceback] = {}
        """By rank, since the ranks' lines are mixed."""
        self._unraised: dict[str, int] = {}
        self._this_run: set[object] = set()
        self._latest: tuple[object, int] = (None, 0)
        self._lasting: dict[object, int] = {}
        self._handled: object = None
        """The event whose handler raised the next exception."""

    def wants_next(self, line: int) -> bool:
        """Whether the next line may end a traceback, and so matters whatever it holds."""
        self._open = {rank: trace for rank, trace in self._open.items() if line - trace.line < _LONGEST_TRACEBACK}
        return bool(self._open)

    def result(self) -> tuple[LogEvent, ...]:
        for trace in self._open.values():
            if trace.where and not self._events:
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
        flush = trace is not None and indent <= trace.margin
        if trace and (prefixed := _PREFIXED.match(text)):
            text = text[prefixed.end() :]
        if text.startswith("Traceback (most") or "Traceback (most recent call last) \u2500" in text:
            self._open[rank] = _Traceback(line, indent)
        elif frame := _FRAME.match(text):
            if trace:
                trace.where = f"{frame[1]}:{frame[2]}" + (f" in {frame[3]}" if frame[3] else "")
                trace.after_frame = True
                trace.in_worker |= frame[3] in ("__getitem__", "_worker_loop", "producer")
        elif any(phrase in text for phrase in _UNRAISED):
            self._unraised[rank] = line
        elif text.startswith(_HANDLED):
            self._handled = self._latest[0]
        elif trace is None:
            self._read_message(line, text, None, raised=bool(_NAMED.match(text)))
        elif _NAMED.match(text) or (trace.where and flush and _ANY_CLASS.match(text)):
            del self._open[rank]
            ignored = 0 <= trace.line - self._unraised.pop(rank, -10) <= _UNRAISED_LINES
            if not ignored or ((symptom := recognise(text)) and symptom.in_warnings):
                self._read_message(line, text, trace, raised=True)
            self._handled = None
        elif not trace.after_frame and flush and not text.startswith(("raise ", "\u2502")):
            self._read_message(line, text, None, raised=False)  # another process wrote it
        else:
            trace.after_frame = False  # a line of source, which may quote a message that was never raised

    def _read_message(self, line: int, text: str, trace: _Traceback | None, *, raised: bool) -> None:
        symptom = recognise(text)
        if symptom is None:
            if raised:
                self._add_unknown(line, text, trace)
        elif symptom.role == "start":
            self._this_run.clear()
        elif symptom.role == "finish":
            self._finish()
        elif symptom.role != "harmless" and not text.startswith(_QUOTED_CODE):
            self._add_known(line, text, symptom, trace, raised)

    def _finish(self) -> None:
        """A run that reports a dead process did not recover: the end is then another run's."""
        events = {key: self._events[key] for key in self._this_run if key in self._events}
        if not any(event.role == "consequence" for event in events.values()):
            self._events.update({key: replace(event, survived=True) for key, event in events.items()})
        self._this_run.clear()

    def _add_unknown(self, line: int, text: str, trace: _Traceback | None) -> None:
        where = trace.where if trace else None
        confirm = "preflight loader FILE.py:NAME" if trace and trace.in_worker else ""
        quote, files = _quote(text, 0), _files(text)
        event = LogEvent(symptom=None, role="cause", line=line, text=quote, where=where, files=files, confirm=confirm)
        self._add(re.sub(r"\d+|\S*[/\\]\S*", "", text[:200]), event)

    def _add_known(self, line: int, text: str, symptom: Symptom, trace: _Traceback | None, raised: bool) -> None:
        at = min(position for phrase in symptom.text if (position := text.find(phrase)) >= 0)
        warned = not raised and not symptom.in_warnings and _WARNING.search(text, max(0, at - 300), at)
        event = LogEvent(
            symptom=symptom.id,
            role="hint" if warned else symptom.role,
            line=line,
            text=_quote(text, at),
            where=trace.where if trace else None,
            files=_files(text[max(0, at - 500) : at + 1000]),
            **{name: getattr(symptom, name) for name in ("meaning", "fix", "confirm", "settled")},
        )
        key, latest_line = self._latest
        opening = self._events.get(key)
        continues = opening and opening.symptom is None and line - latest_line <= _CONTINUATION_LINES
        if opening and continues and not raised and event.role == "cause":  # a message of several lines
            del self._events[key]
            event = replace(event, where=opening.where, files=opening.files + event.files)
        elif opening and opening.symptom is None and key == self._handled and event.role == "cause":
            del self._events[key]  # as when a miss in a cache leads to opening the file
        if symptom.repeats > 1:
            self._lasting[symptom.id, event.role] = symptom.repeats
        self._add((symptom.id, event.role), event)

    def _add(self, key: object, event: LogEvent) -> None:
        if first := self._events.get(key):
            files = tuple(dict.fromkeys(first.files + event.files))[:20]
            self._events[key] = replace(first, count=first.count + 1, files=files, survived=False)
        elif event.symptom or len(self._events) < _MOST_EVENTS:
            self._events[key] = event
        else:
            return
        self._this_run.add(key)
        self._latest = key, event.line


def _quote(text: str, at: int) -> str:
    start = 0 if at < _LONGEST_QUOTE // 2 else at - _LONGEST_QUOTE // 4
    quoted = " ".join(text[start : start + _LONGEST_QUOTE].split())
    return "..." * bool(start) + quoted + "..." * (len(text) > start + _LONGEST_QUOTE)


def _files(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_DATA_FILE.findall(text[:2000])))
