"""Build products, kept on disk under the hash of all that they depend on."""

import fcntl
import hashlib
from pathlib import Path

DIRECTORY = Path(__file__).resolve().parents[2] / ".cache" / "kernels"


def cached(inputs, build):
    """The directory that `build(directory)` has filled for the strings `inputs`, now or in an earlier run."""
    directory = DIRECTORY / hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:24]
    complete = directory / "complete"
    if not complete.exists():
        directory.mkdir(parents=True, exist_ok=True)
        with open(directory / "lock", "w") as lock:
            # A second process that wants the same product waits here, instead of building it again.
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                build(directory)
                complete.touch()
    return directory
