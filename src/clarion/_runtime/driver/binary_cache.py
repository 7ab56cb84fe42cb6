"""Compiled programs on disk: bounded, checksummed, and safe between processes.

An entry is a file named by its key, holding ``MAGIC``, the SHA-256 of key and payload, then the
payload. It appears by rename, so a reader sees all of it or none. Whatever goes wrong here
costs a compile and nothing else. An entry is code that will run, so one that another user could
have written counts as absent.
"""

import hashlib
import os
import re
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

MAGIC = b"clarion cache 1\n"
MAX_BYTES = 512 << 20

# The folder may be the user's own: delete only what this module wrote.
_OWN_FILE = re.compile(r"[0-9a-f]{64}(\.\w+\.tmp)?")
_DISK_BLOCK = 4096


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def is_private(status: os.stat_result) -> bool:
    """Whether only this user and root can write to it. Windows has no such bits."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


class BinaryCache:
    def __init__(self, root: Path, max_bytes: int = MAX_BYTES) -> None:
        self._folder = root / "kernels"
        self._max_bytes = max_bytes
        # Listing the folder is slow, so do it at the first write and then only now and again.
        self._bytes_until_trim = 0

    def get(self, key: str) -> bytes | None:
        path = self._folder / key
        try:
            if not is_private(self._folder.stat()):
                return None
            with open(path, "rb") as file:
                # The folder may have been replaced since.
                is_trusted = is_private(os.fstat(file.fileno()))
                content = file.read() if is_trusted else b""
        except OSError:
            return None
        payload = content[len(_header(key, b"")) :]
        if not content.startswith(_header(key, payload)):
            return None
        with suppress(OSError):
            os.utime(path)
        return payload

    def put(self, key: str, payload: bytes) -> None:
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not is_private(self._folder.stat()):
                return
            descriptor, draft = tempfile.mkstemp(".tmp", f"{key}.", self._folder)
            try:
                with open(descriptor, "wb") as file:
                    file.write(_header(key, payload) + payload)
                os.replace(draft, self._folder / key)
            finally:
                Path(draft).unlink(missing_ok=True)
            self._bytes_until_trim -= len(payload) + _DISK_BLOCK
            if self._bytes_until_trim < 0:
                self._trim()

    def _trim(self) -> None:
        """Drop the least recently used entries, leaving room for what comes before the next."""
        self._bytes_until_trim = self._max_bytes // 8
        entries = []
        for path in self._folder.iterdir():
            if _OWN_FILE.fullmatch(path.name):
                with suppress(OSError):
                    status = path.stat()
                    entries.append((status.st_mtime_ns, max(status.st_size, _DISK_BLOCK), path))
        room = self._max_bytes - self._bytes_until_trim
        for _, size, path in sorted(entries, reverse=True):
            room -= size
            if room < 0:
                path.unlink(missing_ok=True)


def _header(key: str, payload: bytes) -> bytes:
    return MAGIC + hashlib.sha256(key.encode() + payload).digest()
