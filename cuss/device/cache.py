"""Compiled kernels on disk. They are code that will be run, so nobody else may be able to write them."""

import contextlib
import ctypes
import hashlib
import os
import stat
import tempfile
from pathlib import Path


class Entry:
    """The library that these ingredients give.

    Its file is named by them and by its own content, since loading a damaged one could crash the process.
    """

    def __init__(self, name: str, *ingredients: str) -> None:
        self._stem = f"{name}-{_digest(repr(ingredients).encode())}"

    def load(self) -> ctypes.CDLL | None:
        with contextlib.suppress(OSError):
            for path in private_folder().glob(f"{self._stem}-*.so"):
                with contextlib.suppress(OSError):
                    if _is_private(path.stat()) and path.name == self._file_name(path.read_bytes()):
                        return open_library(path)
        return None

    def store(self, library: bytes) -> None:
        """The file appears whole, so processes that build at once need no lock."""
        place = private_folder()
        with tempfile.TemporaryDirectory(dir=place) as own:
            draft = Path(own, "draft")
            draft.write_bytes(library)
            draft.chmod(0o700)
            draft.replace(place / self._file_name(library))

    def _file_name(self, library: bytes) -> str:
        return f"{self._stem}-{_digest(library)}.so"


def open_library(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    if not hasattr(library, "launch"):
        raise OSError(f"{path} holds no kernel")
    return library


def private_folder() -> Path:
    """`cuss` in the user's cache folder, made if need be. An `OSError` says why it cannot be trusted."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    folder = Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "cuss")
    if not folder.is_absolute():
        raise OSError("there is no home folder; set XDG_CACHE_HOME")
    place = Path(os.path.realpath(folder))
    for level in (*reversed(place.parents), place):
        if not level.is_dir():
            level.mkdir(0o700, exist_ok=True)
        if not (_is_private if level == place else _keeps_its_entries)(level.stat()):
            raise OSError(f"other users can write to {level}; set XDG_CACHE_HOME to a folder of your own")
    return place


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _keeps_its_entries(status: os.stat_result) -> bool:
    """Whether other users cannot swap a folder within this one. Many systems give each user a group."""
    if status.st_mode & stat.S_ISVTX:
        return True
    if status.st_mode & stat.S_IWOTH:
        return False
    return not status.st_mode & stat.S_IWGRP or _is_own_group(status.st_gid)


def _is_own_group(gid: int) -> bool:
    import grp
    import pwd

    try:
        group, user = grp.getgrgid(gid), pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return False
    return {group.gr_name, *group.gr_mem} == {user}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
