"""The system's C++ compiler. A failure leaves the work to NumPy, with one line of warning."""

import ctypes
import functools
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cuss.device import cache

_USUAL_NAMES = ("c++", "g++", "clang++")
_FLAGS = (
    "-std=c++17",
    "-O2",
    # Whatever CXX says. Fast math breaks the tests for NaN, and its library changes the floating-point mode.
    "-fno-fast-math",
    "-fno-unsafe-math-optimizations",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    # Or g++ copies a struct of two registers through the stack. Clang ignores it.
    "--param=sra-max-scalarization-size-Ospeed=1024",
    "-fvisibility=hidden",
    "-fPIC",
    "-pthread",
    "-w",
)
_LINK = ("-shared", *(("-undefined", "dynamic_lookup") if sys.platform == "darwin" else ()))
_INSTRUCTION_SETS = {"__AVX512F__": "AVX-512", "__AVX2__": "AVX2", "__ARM_NEON": "NEON"}
_EXTENSIONS = re.compile(r"#define __((?:AVX|BMI|FMA|SSE|TBM|XOP)\w*)__ ")
_MOST_SECONDS = 120


class _Failure(Exception):
    """What the compiler said, in one line."""


class Compiler:
    """The command in `CXX`, or else the first of the usual ones."""

    def __init__(self, setting: str) -> None:
        self.problem: str | None = None
        """Why kernels cannot be built."""
        self._warned = False
        self._name = setting or next(filter(shutil.which, _USUAL_NAMES), "")
        if os.name != "posix":
            self.problem = "the CPU kernels need Linux, macOS or WSL"
        elif not self._name:
            self.problem = "there is no C++ compiler: install g++ or clang++, or name one in CXX"
        else:
            try:
                self._command, self._macros = _probe(self._name)
            except (_Failure, ValueError) as failure:
                self._give_up(failure)

    def __str__(self) -> str:
        version = re.search(r'#define __VERSION__ "(.*)"', self._macros)
        found = (name for macro, name in _INSTRUCTION_SETS.items() if f"#define {macro} " in self._macros)
        return f"{next(found, 'portable')}, by {self._name} {version[1] if version else ''}".strip()

    def load(self, name: str, code: str) -> ctypes.CDLL | None:
        """The library of that source, from the cache or newly built."""
        if self.problem:
            return None
        # The macros name the compiler's version and every instruction that it may use.
        entry = cache.Entry(name, code, *self._command, *_LINK, self._macros)
        if library := entry.load():
            return library
        try:
            with tempfile.TemporaryDirectory(prefix="cuss-") as folder:
                built = Path(folder, f"{name}.so")
                _run([*self._command, *_LINK, "-xc++", "-", "-o", str(built)], code)
                try:
                    entry.store(built.read_bytes())
                except OSError as error:
                    self._warn(f"the kernels will be compiled again in every run: {error}")
                return entry.load() or cache.open_library(built)
        except (_Failure, OSError) as failure:
            self._give_up(failure)
            return None

    def _give_up(self, failure: Exception) -> None:
        self.problem = f"the compiler {self._name} failed ({' '.join(str(failure).split())[:200]})"
        self._warn(f"using NumPy, which is slower: {self.problem}")

    def _warn(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            logging.getLogger("cuss").warning("cuss: %s", message)


def current() -> Compiler:
    return _compiler(os.environ.get("CXX", "").strip())


_compiler = functools.cache(Compiler)


def _probe(name: str) -> tuple[list[str], str]:
    """The command that builds for this processor, unless `name` chooses another, and its macros."""
    words = shlex.split(name)
    chosen = any(word.startswith(("-march=", "-mcpu=")) for word in words)
    native = "-march=native" if os.uname().machine == "x86_64" else "-mcpu=native"
    command = [*words, *([] if chosen else [native]), *_FLAGS]
    macros = _macros(command)
    if chosen and native == "-march=native":
        lacking = set(_EXTENSIONS.findall(macros)) - set(_EXTENSIONS.findall(_macros([*command, native])))
        if lacking:
            raise _Failure(f"it would use {min(lacking)}, which this processor lacks")
    return command, macros


def _macros(command: list[str]) -> str:
    macros = _run([*command, "-xc++", "-E", "-dM", "-"], "")
    if "__cplusplus" not in macros:
        raise _Failure("it does not answer as a C++ compiler does")
    return "\n".join(sorted(macros.splitlines()))


def _run(command: list[str], code: str) -> str:
    try:
        done = subprocess.run(
            command, input=code, capture_output=True, errors="replace", timeout=_MOST_SECONDS
        )
    except OSError as error:
        raise _Failure(error.strerror) from None
    except subprocess.TimeoutExpired:
        raise _Failure(f"it took over {_MOST_SECONDS} s") from None
    if done.returncode:
        logging.getLogger("cuss").debug("%s\n%s", shlex.join(command), done.stderr)
        lines = done.stderr.strip().splitlines() or [f"exit code {done.returncode}"]
        raise _Failure(next((line for line in lines if "error" in line), lines[0]))
    return done.stdout
