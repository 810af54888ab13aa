"""A real FUSE mount of a folder, through bindfs, whose server can be stalled or killed."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.survival import wait_until


@contextmanager
def fuse_mount(source, *options):
    """Gives the mount point and the server. It skips the test where this user cannot mount."""
    unmount = shutil.which("fusermount3") or shutil.which("fusermount")
    if not (unmount and shutil.which("bindfs") and os.access("/dev/fuse", os.R_OK | os.W_OK)):
        pytest.skip("needs bindfs and the right to use FUSE")
    point = source.with_name("mount")
    point.mkdir()
    server = subprocess.Popen(["bindfs", "-f", "--no-allow-other", *options, source, point], stderr=subprocess.PIPE)
    try:
        wait_until(lambda: server.poll() is not None or os.path.ismount(point))
        if server.poll() is not None:
            pytest.skip(f"FUSE does not mount here: {server.stderr.read().decode().strip()}")
        yield point, server
    finally:
        server.kill()
        server.communicate()
        subprocess.run([unmount, "-uz", point], capture_output=True)
