"""The one way to launch a CUDA kernel.

CuPy checks neither the number, the types nor the strides of a kernel's arguments, and a mistake reads as
garbage. `Kernel` reads the signature from the source and checks every launch against it.
"""

import functools
import numbers
import re
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

from cuss.device.arrays import namespace, real_dtype
from cuss.device.backend import Backend, select

C_TYPES = {
    "bool": np.dtype(np.bool_),
    "signed char": np.dtype(np.int8),
    "unsigned char": np.dtype(np.uint8),
    "int": np.dtype(np.int32),
    "unsigned": np.dtype(np.uint32),
    "long long": np.dtype(np.int64),
    "unsigned long long": np.dtype(np.uint64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    "Complex<float>": np.dtype(np.complex64),
    "Complex<double>": np.dtype(np.complex128),
}
_C_NAMES = {dtype: name for name, dtype in C_TYPES.items()}
_SCALARS: dict[str, Any] = {
    "b": (bool, np.bool_),
    "i": numbers.Integral,
    "u": numbers.Integral,
    "f": numbers.Real,
}
_ALWAYS_ALLOWED = 32 * 1024  # of the 48 KB that need no request, the rest is left for static shared memory


@dataclass(frozen=True)
class Kernel:
    """The function `name` in `kernels/<file>.cu`. Index it with its template arguments, then call it:

        Kernel("scale", "scale")[x.dtype](blocks, threads, x=x, factor=2.0, count=x.size)

    Arguments go by their names in the source. Python numbers take the declared type; arrays must have it
    already, be C-contiguous and lie on the current device. None is a null pointer.
    """

    file: str
    name: str
    template: tuple[str, ...] = ()

    def __getitem__(self, arguments: Any) -> "Kernel":
        arguments = arguments if isinstance(arguments, tuple) else (arguments,)
        spelled = (str(a).lower() if isinstance(a, int) else _C_NAMES[np.dtype(a)] for a in arguments)
        return Kernel(self.file, self.name, tuple(spelled))

    def __str__(self) -> str:
        return f"{self.name}<{', '.join(self.template)}>" if self.template else self.name

    def __call__(self, blocks: int, threads: int, shared_bytes: int = 0, /, **arguments: Any) -> None:
        cupy = select("cuda")
        device = cupy.cuda.Device().id
        parameters = _parameters(self)
        if wrong := arguments.keys() ^ {parameter.name for parameter in parameters}:
            raise TypeError(f"{self}: missing or unknown arguments: {', '.join(sorted(wrong))}")
        values = tuple(parameter.accept(arguments[parameter.name], device) for parameter in parameters)
        if blocks == 0:  # CuPy would launch one block
            return
        function = _compile(self, cupy, device)
        if shared_bytes > _ALWAYS_ALLOWED:
            function.max_dynamic_shared_size_bytes = shared_bytes
        function((blocks,), (threads,), values, shared_mem=shared_bytes)


def shared_memory_limit() -> int:
    """The most shared memory, static and dynamic together, that a block may ask for on the current device."""
    return select("cuda").cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]


def multiprocessors() -> int:
    return select("cuda").cuda.Device().attributes["MultiProcessorCount"]


@functools.cache
def source(file: str) -> str:
    """The text of `kernels/<file>.cu` with our headers in place, since CuPy's cache ignores their content."""
    included = set()

    def expand(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = (resources.files("cuss") / "kernels" / name).read_text(encoding="utf-8")
        return re.sub(r'^#include "(.+)"$', lambda line: expand(line[1]), text, flags=re.MULTILINE)

    return expand(f"{file}.cu")


def _code(file: str) -> str:
    """Without comments, whose symbols CuPy could not write to its temporary file in every locale."""
    return re.sub(r"//.*", "", source(file))


@dataclass(frozen=True)
class _Parameter:
    kernel: Kernel
    name: str
    dtype: np.dtype
    pointer: bool

    def accept(self, value: Any, device: int) -> Any:
        """`value` as CuPy must receive it."""
        if not self.pointer:
            if not isinstance(value, _SCALARS.get(self.dtype.kind, numbers.Complex)):
                raise self._refusal(f"a number of type {self.dtype}", type(value).__name__)
            # Through a Python int, because only that raises on overflow.
            return self.dtype.type(int(value) if self.dtype.kind in "iu" else value)
        if value is None:
            return np.uintp(0)  # some versions of CuPy turn None into a wild address
        if namespace(value) is np:
            raise self._refusal("a device array", type(value).__name__)
        if value.dtype != self.dtype:
            raise self._refusal(f"an array of {self.dtype}", value.dtype)
        if not value.flags.c_contiguous:
            raise self._refusal("C-contiguous", f"of strides {value.strides}")
        if value.device.id != device:
            raise self._refusal(f"on device {device}", f"on device {value.device.id}")
        return value

    def _refusal(self, needed: str, given: object) -> TypeError:
        return TypeError(f"{self.kernel}: {self.name} must be {needed}, not {given}")


@functools.cache
def _parameters(kernel: Kernel) -> tuple[_Parameter, ...]:
    declaration = re.search(
        rf"(?:template\s*<([^>]*)>\s*)?__global__[^;{{]*?\b{kernel.name}\s*\(([^)]*)\)\s*{{",
        _code(kernel.file),
    )
    if declaration is None:
        raise TypeError(f"kernels/{kernel.file}.cu has no kernel {kernel.name}")
    names = [words.split()[-1] for words in declaration[1].split(",")] if declaration[1] else []
    if len(names) != len(kernel.template):
        raise TypeError(f"{kernel}: the template arguments are {names}")
    types = dict(C_TYPES)
    for name, argument in zip(names, kernel.template, strict=True):
        if argument in C_TYPES:
            types[name] = C_TYPES[argument]
            if types[name].kind in "fc":
                types[f"Real<{name}>"] = real_dtype(types[name])
    parameters = []
    for text in declaration[2].split(","):
        *words, name = re.sub(r"\bconst\b|__restrict__|\*", " ", text).split()
        parameters.append(_Parameter(kernel, name, types[" ".join(words)], "*" in text))
    return tuple(parameters)


@functools.cache
def _compile(kernel: Kernel, cupy: Backend, device: int) -> Any:
    name = str(kernel)
    module = cupy.RawModule(code=_code(kernel.file), options=("--std=c++17",), name_expressions=[name])
    return module.get_function(name)
