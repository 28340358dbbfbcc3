"""Runs a worker process, watches its time and memory, and makes sure that it dies."""

import contextlib
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from qecwitness.errors import InputError
from qecwitness.workers import wire
from qecwitness.workers.endings import Ending, Phase, from_exception
from qecwitness.workers.forking import Fork

_WORKER = str(Path(wire.__file__).with_name("child.py"))
_POLL_SECONDS = 0.05  # a process can take about 100 MB in this time
_START_SECONDS = 120.0  # for our own steps, which only a broken machine makes slow
_LOG_BYTES = 1 << 20  # past which a talkative decoder's standard error is emptied
# Its input closes when this process ends, however it ends. It then removes the scratch folder,
# which it is given as $0, and kills the worker's group.
_WATCHDOG = ["/bin/sh", "-c", 'read line; rm -rf -- "$0"; kill -s KILL 0']
_DEFAULT_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}


class Closed(Exception):
    """`close` was called, perhaps from another thread."""


class WorkerProcess:
    """One worker, with the handler `module:Class`. The constructor does not wait for it.

    After a crash or a hang, either `branch` succeeds or a new WorkerProcess is needed. With
    `inherit`, it is a fork of this process, and so has its objects.
    """

    def __init__(
        self,
        handler: str,
        *,
        python: str | None = None,
        memory_gb: float | None = None,
        inherit: bool = False,
    ) -> None:
        self._python = shutil.which(python) if python else sys.executable
        if not self._python:
            raise InputError(f"python={python!r} is not a program. Give the path of a Python.")
        self._memory_limit = 1e9 * memory_gb if memory_gb else psutil.virtual_memory().total / 4
        self._folder = tempfile.TemporaryDirectory(prefix="qecwitness-", ignore_cleanup_errors=True)
        self.scratch = self._folder.name
        self._log = Path(self.scratch, "stderr")
        self._watchdog = subprocess.Popen(
            [*_WATCHDOG, self.scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._root, theirs = _socket_pair()
        with theirs, self._log.open("ab") as log:
            if inherit:
                self._memory_limit += psutil.Process().memory_info().rss
                self._process: Any = Fork(handler, theirs, log.fileno(), self._watchdog.pid)
            else:
                self._process = psutil.Popen(
                    [self._python, _WORKER, str(theirs.fileno()), handler],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=log,
                    pass_fds=[theirs.fileno()],
                    process_group=self._watchdog.pid,
                    env=_DEFAULT_ENVIRONMENT | dict(os.environ),
                )
        self._connection = self._root
        self._copy: psutil.Process | None = None
        self._started = self._closed = False
        self._status: int | None = None
        self._childless = 0
        self._pristine = True
        self._phase: Phase = "import"
        self._closing = threading.Lock()
        self._checked = time.monotonic()

    def call(
        self, method: str, phase: Phase = "call", /, *, deadline: float = math.inf, **arguments: Any
    ) -> Any:
        """Calls a method of the handler with plain data and arrays, within `deadline` seconds.

        Raises `Ending` if that goes wrong, and `InputError` if the code is no use at all.
        """
        if not self._started:
            self._await_start()
        self._phase = phase
        self._send([method, arguments])
        return self._receive(deadline)

    def branch(self, imports: Sequence[str] = ()) -> bool:
        """Continues in a new fork of the process as it was at the first `branch`.

        That restarts it in milliseconds, after the original has imported `imports`. A process
        with threads or children cannot be forked safely: then the result is False, and calls go
        to the original, which is still unused only if this was the first `branch`.
        """
        # Listing children takes milliseconds, and an original that only forks gains none.
        unchanged = self._copy is not None and not imports
        if self._copy is not None:
            self._kill_serving()
            self._exit_status()
        with contextlib.suppress(psutil.Error, Ending, Closed, OSError):
            if self._pristine and imports:
                self.call("_import", deadline=_START_SECONDS, names=list(imports))
            if self._pristine and (
                unchanged or not (self._process.num_threads() > 1 or self._children())
            ):
                ours, theirs = _socket_pair()
                self._send(["_fork", {}])
                with theirs:
                    socket.send_fds(self._root, [b"!"], [theirs.fileno()])
                self._copy = psutil.Process(self._receive(_START_SECONDS))
                self._connection = ours
                return True
        self._pristine = False
        return False

    def shut_down(self, deadline: float) -> None:
        """Lets the interpreter exit by itself. Raises `Ending` if that goes wrong."""
        self._connection.shutdown(socket.SHUT_WR)
        self._pristine, self._phase, self._status = False, "teardown", None
        try:
            self._receive(deadline)
        except Ending:
            if self._status != 0:
                raise

    def close(self) -> None:
        with self._closing:
            if self._closed:
                return
            self._closed, self._childless = True, 0
            self._kill_serving()
            if self._copy is not None:  # the original reaps its fork, and so has to outlive it
                with contextlib.suppress(psutil.Error):
                    self._copy.wait(0.5)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._watchdog.pid, signal.SIGKILL)
            self._watchdog.communicate()
            self._process.wait()
            self._connection.close()
            self._root.close()
            self._folder.cleanup()

    def _await_start(self) -> None:
        self._started = True
        try:
            self.call("_ready", deadline=_START_SECONDS)
        except Ending as error:
            last_line = error.log.strip().rpartition("\n")[2] or "no answer"
            raise InputError(
                f"The worker would not start under {self._python} ({last_line}). "
                "It needs Python 3.9 or later with NumPy and Stim installed."
            ) from None

    def _send(self, message: Any) -> None:
        if self._closed:
            raise Closed
        with contextlib.suppress(OSError):  # the next read finds out why
            self._connection.settimeout(_START_SECONDS)
            for piece in wire.encode(message):
                self._connection.sendall(piece)
            self._connection.settimeout(_POLL_SECONDS)

    def _receive(self, deadline: float) -> Any:
        waited, used = 0.0, None

        def receive_into(buffer: memoryview) -> int:
            nonlocal waited, used
            while True:
                self._check_resources()
                try:
                    return self._connection.recv_into(buffer)
                except TimeoutError:
                    # Counted in polls, so that a suspended laptop or Ctrl-Z is no hang. A process
                    # that wants a core is charged only what it got, so that load is none either.
                    before, used = used, self._busy_seconds()
                    if before is None or used is None:
                        waited += _POLL_SECONDS
                    else:
                        waited += min(used - before, 1.2 * _POLL_SECONDS)  # clocks tick in 10 ms
                if not self._serving_lives():
                    raise EOFError
                if waited >= deadline:
                    self._kill_serving()
                    raise Ending("hang", self._phase, "", f"gave no answer in {deadline:.3g} s")

        try:
            reply = wire.decode(receive_into)
        except (EOFError, OSError):
            if self._closed:
                raise Closed from None
            self._status = status = self._exit_status()
            # It is the system, when memory runs out, that sends SIGKILL.
            raise self._died(_describe_exit(status), status == -signal.SIGKILL) from None
        if "raised" in reply:
            raise from_exception(self._phase, **reply["raised"])
        return reply["result"]

    def _died(self, cause: str, out_of_memory: bool) -> Ending:
        log = self._log_tail()
        return Ending("crash", self._phase, cause, f"died ({cause})", log, out_of_memory)

    def _busy_seconds(self) -> float | None:
        """The processor time of the serving process so far; None unless it is running."""
        with contextlib.suppress(psutil.Error):
            process = self._copy or self._process
            if process.status() == psutil.STATUS_RUNNING:
                return float(sum(process.cpu_times()[:2]))
        return None

    def _check_resources(self) -> None:
        if time.monotonic() - self._checked < _POLL_SECONDS:
            return
        self._checked = time.monotonic()
        with contextlib.suppress(psutil.Error, OSError):
            if self._log.stat().st_size > _LOG_BYTES:
                os.truncate(self._log, 0)
            process = self._copy or self._process
            excess = process.memory_info().rss - self._memory_limit
            if excess > 0 and excess > _cached_bytes(process):
                self._kill_serving()
                raise self._died(f"over {self._memory_limit / 1e9:.3g} GB of memory", True)

    def _serving_lives(self) -> bool:
        """Needed beside end-of-file, since the subject's own children may hold the socket open."""
        return self._copy.is_running() if self._copy else self._process.poll() is None

    def _children(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            return (self._copy or self._process).children(recursive=True)
        return []

    def _kill_serving(self) -> None:
        # Listing children takes milliseconds, so it grows rare while copies have none.
        children = self._children() if self._childless < 3 or self._childless % 16 == 0 else []
        self._childless = 0 if children else self._childless + 1
        for process in [*children, self._copy or self._process]:
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _exit_status(self) -> int:
        """Waits for the serving process to end. After a fork, the original then serves again."""
        if self._copy is None:
            self._pristine = False
            try:
                return int(self._process.wait(_START_SECONDS) or 0)
            except psutil.TimeoutExpired:
                self._kill_serving()
                raise Ending("hang", self._phase, "", "did not exit") from None
        self._connection.close()
        self._connection, self._copy = self._root, None
        return int(self._receive(_START_SECONDS))

    def _log_tail(self) -> str:
        tail = self._log.read_bytes()[-4000:].decode(errors="replace")
        os.truncate(self._log, 0)
        ours = str(Path(_WORKER).parents[1])
        return "".join(line for line in tail.splitlines(keepends=True) if ours not in line)


def _cached_bytes(process: psutil.Process) -> int:
    """The resident pages of mapped files, which the system shares and drops at will."""
    maps = process.memory_maps() if hasattr(process, "memory_maps") else []
    return sum(area.rss - area.anonymous for area in maps if os.path.isfile(area.path))


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair()
    ours.settimeout(_POLL_SECONDS)
    return ours, theirs


def _describe_exit(status: int) -> str:
    names = {-int(known): known.name for known in signal.Signals}
    return names.get(status, f"exit status {status}")
