"""The worker's entry point, started by path: `python child.py SOCKET_FD MODULE:CLASS`.

It makes one instance of the handler class, then calls its methods as requests arrive. The package
around this file is imported under the first name in MODULE, so it need not be installed.
"""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import importlib.util
import os
import resource
import socket
import sys
from typing import Any


def main() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    connection = socket.socket(fileno=int(sys.argv.pop(1)))
    connection.set_inheritable(False)
    module, _, name = sys.argv.pop(1).partition(":")
    package = module.partition(".")[0]
    spec: Any = importlib.util.spec_from_file_location(
        package, f"{os.path.dirname(here)}/__init__.py"
    )
    sys.modules[package] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[package])
    wire, errors = (importlib.import_module(f"{package}.workers.{m}") for m in ("wire", "errors"))
    serve(connection, getattr(importlib.import_module(module), name)(), wire, errors)


def serve(connection: socket.socket, handler: Any, wire: Any, errors: Any) -> None:
    def send(message: Any) -> None:
        for piece in wire.encode(message):
            connection.sendall(piece)

    while True:
        try:
            method, arguments = wire.decode(connection.recv_into)
        except EOFError:
            return
        if method == "_fork":
            descriptor = socket.recv_fds(connection, 1, 1)[1][0]
            child = os.fork()
            if not child:
                connection.close()
                connection = socket.socket(fileno=descriptor)
                connection.set_inheritable(False)
                continue
            os.close(descriptor)
            send({"result": child})
            send({"result": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])})
            continue
        try:
            call: Any = {"_import": _import, "_ready": _ready}.get(method) or getattr(
                handler, method
            )
            send({"result": call(**arguments)})
        except SystemExit:
            raise
        except BaseException as error:  # a Rust panic is no Exception
            send({"raised": errors.describe(error)})


def _ready() -> None:
    """Answering shows that the interpreter and the handler have started."""


def _import(names: list[str]) -> None:
    for name in names:
        with contextlib.suppress(Exception):
            importlib.import_module(name)


if __name__ == "__main__":
    main()
