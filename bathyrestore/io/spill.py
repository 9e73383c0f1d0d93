"""Scratch storage for data that is read again, but may not fit in memory."""

import os
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

IN_MEMORY_BYTES = 32 << 20


class Spill:
    """Chunks of bytes filed under keys, in a nameless file. Threads may share it."""

    def __init__(self, folder: Path | None = None) -> None:
        place = str(folder) if folder else None
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES, dir=place)  # noqa: SIM115
        self._chunks: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        self._lock = threading.Lock()

    def add(self, key: Hashable, chunk: Any) -> None:
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            self._chunks[key].append((start, self._file.write(chunk)))

    def read(self, key: Hashable) -> Iterator[bytes]:
        for start, size in self._chunks.get(key, ()):
            with self._lock:
                self._file.seek(start)
                chunk = self._file.read(size)
            yield chunk

    def close(self) -> None:
        self._file.close()
