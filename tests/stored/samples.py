"""Files as cuss first wrote them. Users hold such files, so never write these again: add new ones."""

import contextlib
import sqlite3
from pathlib import Path

STORED = Path(__file__).parent


def restore_results(path):
    """The results of `sweep.toml`, from their SQL dump."""
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript((STORED / "sweep.sql").read_text(encoding="utf-8"))
    return path
