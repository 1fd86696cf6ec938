"""Users' files in a specification. They are known by their bytes, not by their names."""

import functools
import hashlib
import os
import re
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
        if not os.path.exists(path) and ":" in path.name:
            stem, _, name = path.name.rpartition(":")
            path = path.with_name(stem)
        try:
            array = io.load(path, name)
        except ValueError as error:
            raise ValueError(_without_keywords(str(error), text)) from None
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return File(f"{digest}:{name or ''}", text, array)


def _without_keywords(message: str, text: str) -> str:
    """A message of `load`, with advice that a specification can follow."""
    message = re.sub(r"\bname='(.*)'$", lambda match: f'"{text}:{match[1]}"', message)
    advice = "; a sweep takes no options for text, so leave only the numbers in the file, or save it as .npy"
    return re.sub(r"(?:;|, or) give (?:delimiter|decimal|header|index)=.*", advice, message)
