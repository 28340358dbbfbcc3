"""Starts a worker as a fork of this process, for objects that cannot be pickled."""

import contextlib
import faulthandler
import gc
import importlib
import os
import resource
import socket
import stat
import sys
from typing import NoReturn

import psutil

from qecwitness.workers import child, errors, wire


class Fork(psutil.Process):
    """Has what `WorkerProcess` needs of a `Popen`."""

    def __init__(self, handler: str, connection: socket.socket, log: int, group: int) -> None:
        if not (pid := os.fork()):
            _serve(handler, connection, log, group)
        super().__init__(pid)

    def poll(self) -> int | None:
        with contextlib.suppress(psutil.TimeoutExpired):
            return self.wait(0)
        return None


def _serve(handler: str, connection: socket.socket, log: int, group: int) -> NoReturn:
    """It never returns to the caller's code, and runs none of its exit handlers."""
    status = 1
    try:
        os.setpgid(0, group)
        gc.freeze()  # collecting the caller's objects could delete its files
        _detach(connection.fileno(), log)
        faulthandler.enable(sys.stderr)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        module, _, name = handler.removeprefix("_").partition(":")
        child.serve(connection, getattr(importlib.import_module(module), name)(), wire, errors)
        status = 0
    except SystemExit as asked:
        status = asked.code if isinstance(asked.code, int) else int(asked.code is not None)
    finally:
        os._exit(status)


def _detach(kept: int, log: int) -> None:
    """Others wait for the caller's pipes and sockets to close. Their numbers stay taken."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            mode = os.fstat(descriptor).st_mode
            is_shared = stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode)
            if descriptor < 2 or (is_shared and descriptor != kept):
                os.dup2(nothing, descriptor)
    os.dup2(log, 2)
    sys.stdout, sys.stderr = (os.fdopen(n, "w", buffering=1, closefd=False) for n in (1, 2))
