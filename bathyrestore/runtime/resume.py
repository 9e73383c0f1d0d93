"""An output folder that knows what was written in it, and from what."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from bathyrestore import __version__
from bathyrestore.errors import SettingsError

LEDGER_NAME = ".bathyrestore.db"
LEDGER_FORMAT = 1


def fingerprint(inputs: Iterable[Path], *settings: Any) -> str:
    """Changes when an input file, a (JSON-like) setting or the program's version does."""
    files = [(str(path.resolve()), _stamp(path)) for path in inputs]
    text = json.dumps([__version__, files, settings], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def _stamp(path: Path) -> list[int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


class OutputFolder:
    """Holds the folder for one run. Use it from one thread.

    A job is reused while its fingerprint and its files are unchanged. Files are claimed before
    they are written, so a rerun after a kill knows them as ours, and no other file is replaced.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def __enter__(self) -> Self:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.path / LEDGER_NAME, timeout=0, isolation_level=None)
            self._db.executescript(f"""
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA synchronous = OFF;
                PRAGMA user_version = {LEDGER_FORMAT};
                CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY);
                CREATE TABLE IF NOT EXISTS jobs (job TEXT PRIMARY KEY, key, stamps, result);
            """)
        except (OSError, sqlite3.Error) as error:
            busy = "locked" in str(error)
            cause = "another run is using it" if busy else getattr(error, "strerror", error)
            raise SettingsError(
                f"Cannot write in {self.path}: {cause}; choose another --output."
            ) from None
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def finished(self, job: str, key: str) -> dict[str, Any] | None:
        """What `record` stored for this job, if it still holds."""
        query = "SELECT stamps, result FROM jobs WHERE job = ? AND key = ?"
        row = self._db.execute(query, (job, key)).fetchone()
        if row and all(_stamp(self.path / n) == s for n, s in json.loads(row[0]).items()):
            return json.loads(row[1])
        return None

    def claim(self, paths: Iterable[Path]) -> None:
        """Reserve files in the folder; refuses if one exists that we did not write."""
        names = [(self._name(path),) for path in paths]
        for (name,) in names:
            if (self.path / name).exists() and not self._is_ours(name):
                raise SettingsError(
                    f"{self.path / name} exists and bathyrestore did not write it; "
                    "move it, or choose another --output."
                )
        self._db.executemany("INSERT OR IGNORE INTO files VALUES (?)", names)

    def discard(self, paths: Iterable[Path]) -> None:
        """Delete those of the files that are ours, so that no stale result sits among new ones."""
        for path in paths:
            if self._is_ours(self._name(path)):
                path.unlink(missing_ok=True)
                self._db.execute("DELETE FROM files WHERE name = ?", (self._name(path),))

    def discard_job(self, job: str) -> None:
        for (stamps,) in self._db.execute(
            "SELECT stamps FROM jobs WHERE job = ?", (job,)
        ).fetchall():
            self.discard(self.path / name for name in json.loads(stamps))

    def record(self, job: str, key: str, paths: Iterable[Path], result: dict[str, Any]) -> None:
        stamps = {self._name(path): _stamp(path) for path in paths}
        row = (job, key, json.dumps(stamps), json.dumps(result))
        self._db.execute("REPLACE INTO jobs VALUES (?, ?, ?, ?)", row)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _is_ours(self, name: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM files WHERE name = ?", (name,)).fetchone())
