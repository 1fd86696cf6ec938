"""The one way to launch a kernel, on either processor."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from cuss.device import cpu
from cuss.device.arrays import namespace
from cuss.device.backend import Backend, select
from cuss.device.signature import C_NAMES, Parameter, declared, expanded, refuse_names, uncommented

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
        spelled = (str(a).lower() if isinstance(a, int) else C_NAMES[np.dtype(a)] for a in arguments)
        return Kernel(self.file, self.name, tuple(spelled))

    def __str__(self) -> str:
        return f"{self.name}<{', '.join(self.template)}>" if self.template else self.name

    def __call__(self, blocks: int, threads: int, shared_bytes: int = 0, /, **arguments: Any) -> None:
        cupy = select("cuda")
        device = cupy.cuda.Device().id
        parameters = _parameters(self)
        if wrong := arguments.keys() ^ {parameter.name for parameter in parameters}:
            raise refuse_names(self, wrong)
        values = tuple(_for_cupy(parameter, arguments[parameter.name], device) for parameter in parameters)
        if blocks == 0:  # CuPy would launch one block
            return
        function = _compile(self, cupy, device)
        if shared_bytes > _ALWAYS_ALLOWED:
            function.max_dynamic_shared_size_bytes = shared_bytes
        function((blocks,), (threads,), values, shared_mem=shared_bytes)

    def on_cpu(self) -> cpu.Compiled | None:
        """The function `name` in `kernels/cpu/<file>.cpp`, or None if it cannot be built here."""
        return cpu.compiled(self.file, self.name, self.template)


def shared_memory_limit() -> int:
    """The most shared memory, static and dynamic together, that a block may ask for on the current device."""
    return select("cuda").cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]


def multiprocessors() -> int:
    return select("cuda").cuda.Device().attributes["MultiProcessorCount"]


@functools.cache
def source(file: str) -> str:
    """The text of `kernels/<file>.cu` with our headers in place, since CuPy's cache ignores their content."""
    return expanded(f"{file}.cu")


def _for_cupy(parameter: Parameter, value: Any, device: int) -> Any:
    if not parameter.pointer:
        parameter.check_number(value)
        # Through a Python int, because only that raises on overflow.
        return parameter.dtype.type(int(value) if parameter.dtype.kind in "iu" else value)
    if value is None:
        return np.uintp(0)  # some versions of CuPy turn None into a wild address
    if namespace(value) is np:
        raise parameter.refusal("a device array", type(value).__name__)
    parameter.check_array(value)
    if value.device.id != device:
        raise parameter.refusal(f"on device {device}", f"on device {value.device.id}")
    return value


@functools.cache
def _parameters(kernel: Kernel) -> tuple[Parameter, ...]:
    return declared(uncommented(source(kernel.file)), kernel.name, kernel.template)


@functools.cache
def _compile(kernel: Kernel, cupy: Backend, device: int) -> Any:
    name, code = str(kernel), uncommented(source(kernel.file))
    return cupy.RawModule(code=code, options=("--std=c++17",), name_expressions=[name]).get_function(name)
