"""Send Python's file functions, and the native readers and writers of common libraries, through a Shadow."""

from __future__ import annotations

import errno
import functools
import os
import shutil
import sys
from typing import Any, Callable, Iterator

from ..imports import wrap, wrap_when_imported
from .shadow import Shadow, failure, real

_PATHS = (str, bytes, os.PathLike)
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_READING = ("stat", "lstat", "access", "readlink", "statvfs", "listxattr", "getxattr", "chdir")
_CHANGING = ("chmod", "chown", "lchown", "utime", "setxattr", "removexattr", "chflags")
_NOT_FOLLOWING = ("lstat", "readlink", "lchown")
# Module, function, the position and the keyword of its path, and the mode in which it opens that.
_NATIVE = (
    ("torch", "save", 1, "f", "w"),
    ("torch", "load", 0, "f", "r"),
    ("torch", "jit.save", 1, "f", "w"),
    ("torch", "jit.load", 0, "f", "r"),
    ("torch", "jit.RecursiveScriptModule.save", 1, "f", "w"),
    ("h5py", "File.__init__", 1, "name", None),
    ("SimpleITK", "ReadImage", 0, "fileName", "r"),
    ("SimpleITK", "WriteImage", 1, "fileName", "w"),
    ("SimpleITK", "ImageFileReader.SetFileName", 1, "fn", "r"),
    ("SimpleITK", "ImageFileWriter.SetFileName", 1, "fileName", "w"),
    ("cv2", "imread", 0, "filename", "r"),
    ("cv2", "imwrite", 0, "filename", "w"),
    ("safetensors.torch", "save_file", 1, "filename", "w"),
    ("safetensors.torch", "load_file", 0, "filename", "r"),
    ("sqlite3", "connect", 0, "database", "a"),
)


class _Function:
    """Like a built-in function, it does not become a method where a class keeps it, as older pathlib does."""

    def __init__(self, original: Any, around: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._original, self._around = original, around

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._around(self._original, *arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self._original.__module__, self._original.__name__)


def _named(module: str, name: str) -> Any:
    return getattr(sys.modules["builtins" if module in ("io", "_io") else "os"], name)


class _Entry:
    """As os.DirEntry."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def is_symlink(self) -> bool:
        return os.path.islink(self)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self) and (follow_symlinks or not self.is_symlink())

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self).st_ino


class _Entries:
    """As what os.scandir returns."""

    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def close(self, *_: object) -> None:
        self._entries = iter(())

    __enter__, __exit__ = __iter__, close


class _Diversion:
    """Each public method gets the original function, and then its arguments."""

    def __init__(self, shadow: Shadow) -> None:
        self._shadow = shadow

    def _name(self, path: Any, folder: int | None = None, follow: bool = False) -> str:
        if not os.fspath(path):
            raise failure(errno.ENOENT, "")
        if folder is not None:
            if sys.platform != "linux":
                raise failure(errno.EACCES, path)  # there is no telling which folder it is
            path = os.path.join(real.readlink(f"/proc/self/fd/{folder}"), os.fsdecode(path))
        return self._shadow.name(path, follow)

    def _place(self, path: Any, mode: str, folder: int | None = None, follow: bool = True) -> Any:
        """What to open instead. A path that is only read, and has not changed, stays as it was given."""
        shadow, writes = self._shadow, bool(set(mode) & set("wax+"))
        if not isinstance(path, _PATHS) or not os.fspath(path) or (shadow.is_empty and not writes):
            return path
        name = self._name(path, folder, follow)
        if "x" in mode:
            return shadow.to_create(name)
        if writes:
            return shadow.to_write(name, keep="w" not in mode)
        found, here = shadow.find(name), real.getcwd()
        return path if found == name and shadow.shown(here) == here and real.access(path, os.F_OK) else found

    def file(self, original: Any, file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        place = file if options.get("opener") else self._place(file, mode)  # an opener calls os.open
        return self._blaming(file, original, place, mode, *arguments, **options)

    def _blaming(self, path: Any, function: Any, place: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return function(place, *arguments, **options)
        except OSError as error:
            error.filename = error.filename if place is path else os.fspath(path)
            raise

    def open(self, original: Any, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> Any:
        how = "x" if flags & os.O_CREAT and flags & os.O_EXCL else "w" if flags & os.O_TRUNC else "a"
        place = self._place(path, how if flags & _WRITING_FLAGS else "r", dir_fd)
        return self._blaming(path, original, place, flags, mode, dir_fd=dir_fd)

    def read(self, original: Any, path: Any, *arguments: Any, **options: Any) -> Any:
        follow = options.get("follow_symlinks", original.__name__ not in _NOT_FOLLOWING)
        return self._blaming(
            path, original, self._place(path, "r", options.get("dir_fd"), follow), *arguments, **options
        )

    def change(self, original: Any, path: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(path, int) and sys.platform == "linux":
            path = real.readlink(f"/proc/self/fd/{path}")
        if isinstance(path, _PATHS):
            follow = options.get("follow_symlinks", original.__name__ not in _NOT_FOLLOWING)
            path = self._shadow.to_change(self._name(path, options.pop("dir_fd", None), follow))
        return original(path, *arguments, **options)

    def truncate(self, original: Any, path: Any, length: int) -> Any:
        return original(self._place(path, "a"), length)

    def getcwd(self, original: Any) -> str:
        return self._shadow.shown(original())

    def listdir(self, original: Any, path: Any = ".") -> Any:
        if not self._is_changed(path):
            return original(self._place(path, "r"))
        names = self._shadow.names_in(self._name(path, follow=True))
        return list(map(os.fsencode, names)) if isinstance(path, bytes) else names

    def scandir(self, original: Any, path: Any = ".") -> Any:
        if not self._is_changed(path) and self._place(path, "r") is path:
            return original(path)
        return _Entries(_Entry(path, name) for name in os.listdir(path))

    def _is_changed(self, path: Any) -> bool:
        return isinstance(path, _PATHS) and self._shadow.is_changed(self._name(path, follow=True))

    def mkdir(self, original: Any, path: Any, *arguments: Any, dir_fd: int | None = None, **options: Any) -> Any:
        return original(self._shadow.to_create(self._name(path, dir_fd)), *arguments, **options)

    def symlink(self, original: Any, src: Any, dst: Any, *arguments: Any, **options: Any) -> Any:
        place = self._shadow.to_create(self._name(dst, options.pop("dir_fd", None)))
        return original(src, place, *arguments, **options)

    def link(self, original: Any, src: Any, dst: Any, **options: Any) -> Any:
        source = self._shadow.to_change(self._name(src, options.get("src_dir_fd"), follow=True))
        return original(source, self._shadow.to_create(self._name(dst, options.get("dst_dir_fd"))))

    def remove(self, original: Any, path: Any, *, dir_fd: int | None = None) -> None:
        self._shadow.remove(self._name(path, dir_fd), folder=original.__name__ == "rmdir")

    def rename(self, _: Any, src: Any, dst: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None) -> None:
        self._shadow.rename(self._name(src, src_dir_fd), self._name(dst, dst_dir_fd))

    mkfifo, unlink, rmdir, replace = mkdir, remove, remove, rename

    def divert_native(self, module: str, function: str, position: int, keyword: str, mode: str | None) -> None:
        def around(original: Any, *given: Any, **options: Any) -> Any:
            arguments = list(given)
            how = mode or (arguments[position + 1] if arguments[position + 1 :] else options.get("mode", "r"))
            holder: Any = arguments if arguments[position:] else options
            key = position if arguments[position:] else keyword
            path = holder[key] if arguments[position:] else options.get(keyword)
            if isinstance(path, _PATHS) and not str(path).startswith((":memory:", "file:")):
                holder[key] = os.fspath(self._place(path, "x" if how == "w-" else how))
            return original(*arguments, **options)

        wrap_when_imported(module, function, around)


def install(folder: str, free: list[str]) -> None:
    diversion = _Diversion(Shadow(os.path.realpath(folder), list(map(os.path.realpath, free))))
    arounds = {name: getattr(diversion, name) for name in vars(_Diversion) if not name.startswith("_")}
    arounds.update(dict.fromkeys(_READING, diversion.read), **dict.fromkeys(_CHANGING, diversion.change))
    originals = {name: getattr(real, name) for name in arounds if hasattr(real, name)}
    replacements = {id(original): _Function(original, arounds[name]) for name, original in originals.items()}
    # Modules keep these functions under names of their own, such as tarfile.bltn_open.
    holders = [module for name, module in sys.modules.items() if name not in ("posix", "nt", "_io")]
    for holder in [*holders, getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)]:
        for name, value in list(getattr(holder, "__dict__", {}).items()):
            if id(value) in replacements:
                setattr(holder, name, replacements[id(value)])
    for supported in (os.supports_follow_symlinks, os.supports_effective_ids):
        supported.update([replacements[id(function)] for function in supported if id(function) in replacements])
    # The descriptor of a folder shows only one of its two halves.
    vars(shutil).update(_use_fd_functions=False, _rmtree_impl=vars(shutil)["_rmtree_unsafe"])
    for name in ("exists", "lexists", "isdir", "isfile", "islink") if os.name == "nt" else ():  # these skip os.stat
        wrap(os.path, name, lambda original, path: diversion.read(original, path) if path else False)
    for native in _NATIVE:
        diversion.divert_native(*native)
