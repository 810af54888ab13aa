"""Python pickles. The opcodes are parsed and the stack is traced, and nothing is ever run.

The notes are "imports", the names that loading would look up, and "keys", where the pickle holds a dictionary.
"""

import io
import mmap
import pickletools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from preflight.formats.refusals import read_through
from preflight.model.plugin import Note, Unreadable

_MOST_NAMES = 64
_MOST_OPCODES = 5_000_000
_LONGEST_NAME = 200


@dataclass
class Outline:
    keys: list[str] | None
    imports: list[str]


def read(path: Path) -> Iterator[Note]:
    read_through(path)  # an I/O error in a map would kill the process
    # Mapped, so that a damaged length field cannot make a read allocate more than the file holds.
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        if mapped[:1] != b"\x80" and mapped[:2] in (b"PK", b"\x1f\x8b", b"BZ", b"x\x9c", b"x^", b"\xfd7", b"\x04\x22"):
            return  # torch.save and joblib wrap their pickles, and are valid under this name too
        found = _trace(cast("IO[bytes]", mapped), len(mapped))
    if found:
        yield Note("imports", " ".join(found.imports))
    if found and found.keys is not None:
        yield Note("keys", " ".join(found.keys))


def outline(pickled: bytes) -> Outline | None:
    """None for a pickle that is too long to follow to its end, or that holds raw arrays between its opcodes."""
    return _trace(io.BytesIO(pickled), len(pickled))


def plain_data(pickled: bytes) -> object:
    """Its lists, dictionaries and texts, with NumPy's arrays of text as lists and None for all else."""
    machine = _Values()
    return machine.top() if _trace(io.BytesIO(pickled), len(pickled), machine) else None


def _trace(stream: IO[bytes], size: int, machine: "_Machine | None" = None) -> Outline | None:
    machine = machine or _Machine()
    position = 0
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
            position = stream.tell()
            if opcode.name == "STOP":
                return machine.outline()
            machine.step(opcode, argument)
            if count > _MOST_OPCODES or machine.is_joblib:
                break
    except (ValueError, LookupError, OverflowError, TypeError) as error:
        if isinstance(error, ValueError) and stream.tell() >= size and position > 0:
            raise Unreadable("truncated", f"the pickle ends after {size:,} bytes, before its STOP opcode") from None
        if position == 0:
            raise Unreadable("wrong-content", "not a pickle") from None
        raise Unreadable("corrupt", f"the pickle is damaged after byte {position:,} of {size:,}") from None
    return None


class _Machine:
    """The unpickler's stack, holding short strings, a list of keys for each dictionary, and None for all else."""

    def __init__(self) -> None:
        self._stack: list[object] = []
        self._marks: list[int] = []
        self._memo: dict[object, object] = {}
        self._imports: dict[str, None] = {}
        self.is_joblib = False

    def top(self) -> object:
        return self._stack[-1]

    def outline(self) -> Outline:
        top = self.top()
        return Outline(top if isinstance(top, list) else None, list(self._imports))

    def step(self, opcode: pickletools.OpcodeInfo, argument: object) -> None:
        name = opcode.name
        if name == "MARK":
            self._marks.append(len(self._stack))
        elif name == "MEMOIZE" or name.endswith("PUT"):
            self._memo[len(self._memo) if name == "MEMOIZE" else argument] = self._stack[-1]
        elif name.endswith("GET"):
            self._stack.append(self._memo[argument])
        elif name == "POP" and self._marks and self._marks[-1] == len(self._stack):
            self._marks.pop()
        else:
            result = self._result(name, argument, self._take(opcode.stack_before))
            self._stack.extend([result] * len(opcode.stack_after))

    def _take(self, wanted: list[pickletools.StackObject]) -> list[object]:
        if pickletools.markobject in wanted:
            start = self._marks.pop() - wanted.index(pickletools.markobject)
        else:
            start = len(self._stack) - len(wanted)
        if start < 0:
            raise IndexError("the stack is empty")
        taken = self._stack[start:]
        del self._stack[start:]
        return taken

    def _result(self, name: str, argument: object, taken: list[object]) -> object:
        if name in ("GLOBAL", "INST"):
            self._note_import(str(argument).replace(" ", "."))
        elif name == "STACK_GLOBAL":
            self._note_import(".".join(map(str, taken)))
        elif name in ("EMPTY_DICT", "DICT"):
            return _with_keys([], taken[::2])
        elif name in ("SETITEM", "SETITEMS"):
            return _with_keys(taken[0], taken[1::2])
        elif name == "DUP":
            return taken[0]
        elif isinstance(argument, str) and len(argument) <= _LONGEST_NAME:
            return argument
        return None

    def _note_import(self, name: str) -> None:
        self.is_joblib = name.endswith("numpy_pickle.NumpyArrayWrapper")
        if len(self._imports) < _MOST_NAMES:
            self._imports[name[:_LONGEST_NAME]] = None


class _Values(_Machine):
    """Keeps the values too. A call is never made: the few that build plain data are known by name."""

    def _result(self, name: str, argument: object, taken: list[Any]) -> object:
        if name in ("GLOBAL", "STACK_GLOBAL"):
            return re.split("[ .]", str(argument or taken[-1]))[-1]
        if name in ("EMPTY_LIST", "LIST") or "TUPLE" in name:
            return taken
        if name == "EMPTY_DICT":
            return {}
        if name == "REDUCE":
            return _made(*taken)
        target = taken[0] if taken else argument
        if name.startswith("APPEND") and isinstance(target, list):
            target += taken[1:]
        elif name.startswith("SETITEM") and isinstance(target, dict):
            target.update(zip(taken[1::2], taken[2::2], strict=True))
        elif name == "BUILD" and target == []:
            target += _texts(taken[1][-1], taken[1][-3])
        return target


def _made(call: object, arguments: Any) -> object:
    if call == "OrderedDict":
        return dict(*arguments)
    if call == "encode":  # bytes, under protocol 2
        return str(arguments[0]).encode("latin-1")
    if call == "scalar":
        return next(iter(_texts(arguments[1], arguments[0])), None)
    if call == "_frombuffer":
        return _texts(*arguments[:2])
    return [] if call == "_reconstruct" else arguments[0] if call == "dtype" else None


def _texts(content: object, dtype: object) -> list[object]:
    if isinstance(content, list):
        return content
    width = re.fullmatch("U([1-9][0-9]{0,3})", str(dtype))
    if not width or not isinstance(content, bytes | bytearray):
        return []
    text, step = content.decode("utf-32-le"), int(width[1])
    return [text[start : start + step].rstrip("\0") for start in range(0, len(text), step)]


def _with_keys(target: object, keys: list[object]) -> object:
    if isinstance(target, list):
        target += [key for key in keys if isinstance(key, str) and key.isidentifier()]
        del target[_MOST_NAMES:]
    return target
