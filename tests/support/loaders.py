"""Write a user's script, and run its loader."""

import functools
import shutil
import socketserver
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager

import pytest

from preflight.loader.command import check_loader
from preflight.loader.options import LoaderOptions, Target
from preflight.plugins.registry import discover
from preflight.policy.gate import Gate

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
forks = pytest.mark.skipif(sys.platform != "linux" or sys.version_info >= (3, 14), reason="needs fork by default")

_PLAIN = """\
import ctypes, multiprocessing, os, signal, subprocess, sys, time
{setup}
in_worker = lambda: multiprocessing.parent_process() is not None
class Samples:
    def __len__(self):
        return {length}
    def __getitem__(self, i):
{body}
        return [i]
dataset = Samples()
"""

_FAILING_FLOCK = """
#include <errno.h>
int flock(int descriptor, int operation) { errno = ENOLCK; return -1; }
"""


@functools.cache
def gate():
    return Gate(discover())


def script(folder, source, name="train.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def plain(folder, body="", setup="", length=12):
    """A dataset that needs no library. `body` begins its __getitem__."""
    body = textwrap.indent(textwrap.dedent(body), " " * 8)
    return script(folder, _PLAIN.format(body=body, setup=textwrap.dedent(setup), length=length))


@contextmanager
def notebook():
    """A script's files leave no trace, so it notes things here. Gives the notes, and the source of `note(text)`.

    That function returns how often its text has been noted.
    """
    notes = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            notes.append(text := self.rfile.readline().decode().strip())
            self.wfile.write(b"%d" % notes.count(text))

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        source = f"""
            def note(text):
                with __import__("socket").create_connection({server.server_address!r}) as line:
                    line.sendall(f"{{text}}\\n".encode())
                    return int(line.recv(16))
        """
        try:
            yield notes, textwrap.dedent(source)
        finally:
            server.shutdown()


def run_loader(path, name="dataset", python=sys.executable, **options):
    report = check_loader(
        LoaderOptions(Target.parse(str(path) if name is None else f"{path}:{name}"), python, **options), gate()
    ).report
    assert [check for check in report.checks if check.status == "crashed"] == []
    return report


def messages(report, check):
    return [finding.message for finding in report.findings if finding.check == check]


def only(report, check):
    (finding,) = (finding for finding in report.findings if finding.check == check)
    return finding


def alarms(report):
    return {finding.check for finding in report.findings if finding.severity != "info"}


def passed(report):
    return {check.id for check in report.checks if check.status == "passed"}


def library(folder, source, *flags):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("needs gcc on Linux")
    command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "native.so", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return str(folder / "native.so")


def failing_locks(folder):
    """To be preloaded: every lock fails as on NFS without a lock service."""
    return library(folder, _FAILING_FLOCK)


def snapshot(folder):
    """Every entry, with its mode, its time and its bytes."""
    return {
        path: (path.lstat().st_mode, path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }
