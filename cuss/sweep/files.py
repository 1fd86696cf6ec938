"""Users' files in a specification. They are known by their bytes, not by their names."""

import functools
import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from cuss import io
from cuss.device import Array


@dataclass(frozen=True)
class File:
    identity: str
    """The hash of the bytes, and the variable that was picked."""
    name: str = field(compare=False)
    array: Array = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.identity[:6]})"


class Folder:
    """Reads the files that one specification names, each once, relative to its own place."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.read = functools.cache(self._read)

    def _read(self, text: str) -> File:
        path, name = self._path / text, None
        if not path.exists() and ":" in path.name:
            stem, _, name = path.name.rpartition(":")
            path = path.with_name(stem)
        array = io.load(path, name)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return File(f"{digest}:{name or ''}", text, array)
