"""Compiling the kernels with NVRTC, which needs no GPU, and reading what they would use of one."""

import itertools
import json
import re
from dataclasses import dataclass
from importlib import resources

from tests.gpu_stand_in.cache import cached

ARCHITECTURES = ("sm_80", "sm_90")
# The launcher's option, those that CuPy adds to it, and one that makes the assembler report.
_OPTIONS = ("--std=c++17", "-ftz=true", "--device-as-default-execution-space", "--ptxas-options=-v")
_DECLARATION = re.compile(
    r"(?P<comments>(?:^[ \t]*//.*\n)*)"
    r"^[ \t]*(?:template\s*<(?P<parameters>[^;{]*?)>\s*)?(?:extern \"C\"\s+|static\s+)?"
    r"__global__[^;{]*?\b(?P<name>\w+)\s*\([^()]*\)\s*{",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Usage:
    registers: int
    spill_bytes: int
    stack_bytes: int
    shared_bytes: int


class CompileError(Exception):
    """NVRTC's report."""


def kernel_files():
    """The names, without ".cu", of the files in `kernels/`."""
    names = (path.name for path in (resources.files("cuss") / "kernels").iterdir())
    return sorted(name.removesuffix(".cu") for name in names if name.endswith(".cu"))


def instances(code):
    """Each kernel's instantiations, such as {"scale": ["scale<float, 1>", "scale<double, 1>"]}.

    A template lists them in the comment above it, as a product with one set for each parameter. Several such
    lines add up:

        // instances: {float, double} x {1}
    """
    kernels = {match["name"]: _expand(**match.groupdict()) for match in _DECLARATION.finditer(code)}
    if len(kernels) != re.sub(r"//.*", "", code).count("__global__"):
        raise ValueError(f"some __global__ declaration is not understood; found only {list(kernels)}")
    return kernels


def compile_kernels(code, names, architecture):
    """The `Usage` of each of the instantiations `names`."""
    from cupy_backends.cuda.libs import nvrtc

    options = (*_OPTIONS, f"-arch={architecture}")

    def build(directory):
        (directory / "report.json").write_text(json.dumps(_compile(nvrtc, code, names, options)))

    directory = cached((code, *names, *options, str(nvrtc.getVersion())), build)
    log, mangled = json.loads((directory / "report.json").read_text())
    return {name: _usage(log, mangled[name]) for name in names}


def _expand(name, parameters, comments):
    if parameters is None:
        return [name]
    names = []
    for line in re.findall(r"// instances:(.*)", comments):
        sets = [[item.strip() for item in items.split(",")] for items in re.findall(r"{(.*?)}", line)]
        if len(sets) != len(parameters.split(",")):
            raise ValueError(f"{name}: 'instances:{line}' needs one set for each of <{parameters}>")
        names += [f"{name}<{', '.join(arguments)}>" for arguments in itertools.product(*sets)]
    if not names:
        raise ValueError(f"{name} is a template, and has no '// instances:' line above it")
    return list(dict.fromkeys(names))


def _compile(nvrtc, code, names, options):
    program = nvrtc.createProgram(code, "kernel.cu", (), ())
    try:
        for name in names:
            nvrtc.addNameExpression(program, name)
        nvrtc.compileProgram(program, options)
        return nvrtc.getProgramLog(program), {name: nvrtc.getLoweredName(program, name) for name in names}
    except nvrtc.NVRTCError:
        raise CompileError(nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)


def _usage(log, mangled):
    # The section covers the functions that the kernel calls without inlining them, too.
    section = log.partition(f"Compiling entry function '{mangled}'")[2].partition("Compiling entry")[0]

    def numbers(label):
        return [int(number) for number in re.findall(rf"(\d+) {label}", section)]

    return Usage(
        registers=max(numbers("registers")),
        spill_bytes=sum(numbers("bytes spill stores")),
        stack_bytes=max(numbers("bytes stack frame")),
        shared_bytes=sum(numbers("bytes smem")),
    )
