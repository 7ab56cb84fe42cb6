"""The server to which the shim in each of a run's processes connects."""

from __future__ import annotations

import os
import secrets
import select
import socket
import struct
import threading
from typing import NamedTuple

from clarion._sanitizer.findings import Report, Unchecked
from clarion._sanitizer.journal import announce
from clarion._sanitizer.layer.connection import Connection
from clarion._sanitizer.layer.process import Process
from clarion._sanitizer.ledger import Ledger, Scope

_CREDENTIALS = struct.Struct("iII")
# The rewriter recurses as deep as a kernel's expressions nest.
_STACK_BYTES = 256 << 20
_GRACE_SECONDS = 5


class _Served(NamedTuple):
    process: int
    peer: socket.socket
    ledger: Ledger
    thread: threading.Thread


class Server:
    def __init__(self, scope: Scope) -> None:
        self._scope, self.name = scope, f"clarion-{secrets.token_hex(16)}"
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(f"\0{self.name}")
        self._socket.listen()
        self._served: list[_Served] = []
        threading.stack_size(_STACK_BYTES)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            peer, _ = self._socket.accept()
            process, user, _ = _CREDENTIALS.unpack(
                peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            )
            if user != os.geteuid():
                peer.close()
                continue
            ledger = Ledger(self._scope, announce)
            thread = threading.Thread(target=_serve, args=(peer, process, ledger), daemon=True)
            self._served.append(_Served(process, peer, ledger, thread))
            thread.start()

    def reports(self) -> list[Report]:
        """Return a report for each process. Call this once the program has ended."""
        for process, peer, ledger, thread in self._served:
            thread.join(_GRACE_SECONDS)
            if thread.is_alive() and not _has_hung_up(peer):
                reason = "it was still running when the program ended"
                ledger.add(
                    unchecked=[Unchecked(kernel=f"process {process}", reason=reason, is_whole=True)]
                )
            else:
                thread.join()
        return [each.ledger.report() for each in self._served]


def _serve(peer: socket.socket, process: int, ledger: Ledger) -> None:
    with peer, peer.makefile("rb") as reader:
        Process(Connection(peer, reader), process, ledger).serve()


def _has_hung_up(peer: socket.socket) -> bool:
    poll = select.poll()
    try:
        poll.register(peer, select.POLLHUP)
    except ValueError:
        return True
    return bool(poll.poll(0))
