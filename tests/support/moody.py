"""A plugin whose format misbehaves as each file's content tells it to. Workers load it by its path."""

import ctypes
import os
import signal
import time
from pathlib import Path

import numpy as np

from preflight import Stream, Volume, file_format


@file_format("moody", extensions=[".moody"])
def read(path):
    mood, _, argument = path.read_text().partition(" ")
    if log := os.environ.get("MOODY_LOG"):
        with open(log, "a") as visits:
            print(path.name, os.getpid(), file=visits)
    print("noise on stdout", flush=True)
    if mood == "segfault":
        ctypes.string_at(0)
    elif mood == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    elif mood == "hang":
        time.sleep(3600)
    elif mood == "raise":
        raise KeyError("oops")
    elif mood == "eio":
        raise OSError(5, "Input/output error")
    elif mood == "append":
        with path.with_name(argument).open("a") as other:
            other.write(" ")
    elif mood == "remove":
        path.with_name(argument).unlink()
    elif mood == "wait":
        while not Path(argument).exists():
            time.sleep(0.05)
    yield Stream(Volume(shape=(2, 3), dtype="int64"), [np.arange(6) + sum(path.name.encode())])
