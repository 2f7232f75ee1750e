"""What nvcc, hipcc, NVRTC and hipRTC make of the kernels. See `./test gpu toolkits`."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

import treadle
from support.field_cases import SAMPLE

BUILD = Path(__file__).resolve().parents[2] / "build/gpu"
KINDS = [kind for kind in ("cuda", "hip") if (BUILD / f"lib/libtreadle_{kind}.so").exists()]
# What a thread may spill. AMD's scalar registers spill to vector ones, which costs no memory.
ALLOWED_SPILL_BYTES = 64
# RDNA 2 has no tile instructions, and a head of 256 takes 192 of its 256 registers to hold.
LARGER_ALLOWANCES = {("tiled_attention<16>", "AMD"): 192}
SAMPLED_SOURCES = {"small": 24, "full": 400}
TRIVIAL_SOURCE = 'extern "C" __global__ void kernel(float* x) { *x = 1; }'

NVCC_KERNEL = re.compile(
    r"entry function '(?P<name>\w+)' for '(?P<target>\w+)'"
    r".*?(?P<stack>\d+) bytes stack frame, (?P<spilled>\d+) bytes spill stores"
    r".*?Used (?P<registers>\d+) registers",
    re.DOTALL,
)
HIPCC_KERNEL = re.compile(
    r"Function Name: (?P<name>\w+).*? VGPRs: (?P<registers>\d+)"
    r".*?ScratchSize \[bytes/lane\]: (?P<stack>\d+).*?VGPRs Spill: (?P<spilled>\d+)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Usage:
    name: str
    target: str
    registers: int
    stack_bytes: int
    spilled_bytes: int


def usages_in(report):
    for match in NVCC_KERNEL.finditer(report):
        numbers = map(int, match.group("registers", "stack", "spilled"))
        yield Usage(match["name"], match["target"], *numbers)
    for match in HIPCC_KERNEL.finditer(report):  # which doesn't name the target
        registers, stack, spilled = map(int, match.group("registers", "stack", "spilled"))
        yield Usage(match["name"], "AMD", registers, stack, 4 * spilled)


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def readable_names(usages):
    names = sorted({usage.name for usage in usages})
    demangled = output_of("c++filt", "--no-params", input="\n".join(names))
    demangled = re.sub(r"treadle::(gpu::)?|\(anonymous namespace\)::", "", demangled)
    return dict(zip(names, demangled.splitlines(), strict=True))


def print_table(usages, names):
    targets = sorted({usage.target for usage in usages})
    kernels = {}
    for usage in usages:
        kernels.setdefault(names[usage.name].split("<")[0], []).append(usage)
    print("The most of any variant: registers / bytes of stack / bytes spilled")
    print(f"{'kernel':<40}{'variants':>8}", *(f"{target:>13}" for target in targets))
    for kernel, own in sorted(kernels.items()):
        cells = []
        for target in targets:
            rows = [
                (u.registers, u.stack_bytes, u.spilled_bytes) for u in own if u.target == target
            ]
            cells.append("/".join(str(max(column)) for column in zip(*rows, strict=True)))
        variants = len({usage.name for usage in own})
        print(f"{kernel:<40}{variants:>8}", *(f"{cell:>13}" for cell in cells))


def compile_at_run_time(kind, architecture, folders):
    command = [BUILD / f"bin/compile_{kind}", architecture, *folders]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_backend_was_built():
    assert KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_kernels_keep_to_their_registers(kind):
    usages = []
    for path in (BUILD / f"{kind}_reports.txt").read_text().splitlines():
        found = list(usages_in(Path(path).read_text()))
        assert found, f"{path} tells of no kernel"
        usages += found
    names = readable_names(usages)
    print_table(usages, names)
    spills = [
        f"{names[usage.name]} on {usage.target}: {usage.spilled_bytes} bytes"
        for usage in usages
        if usage.spilled_bytes
        > LARGER_ALLOWANCES.get((names[usage.name], usage.target), ALLOWED_SPILL_BYTES)
    ]
    assert not spills, "\n".join(spills)


def test_spills_are_read_from_both_compilers_reports():
    report = """
        ptxas info    : Compiling entry function 'first' for 'sm_90'
        ptxas info    : Function properties for first
            72 bytes stack frame, 68 bytes spill stores, 96 bytes spill loads
        ptxas info    : Used 255 registers, used 1 barriers
        a.cu:7:1: remark: Function Name: second
        a.cu:7:1: remark:     SGPRs: 22
        a.cu:7:1: remark:     VGPRs: 128
        a.cu:7:1: remark:     ScratchSize [bytes/lane]: 84
        a.cu:7:1: remark:     SGPRs Spill: 3
        a.cu:7:1: remark:     VGPRs Spill: 20
    """
    expected = [Usage("first", "sm_90", 255, 72, 68), Usage("second", "AMD", 128, 84, 80)]
    assert list(usages_in(report)) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_a_library_exports_one_symbol_and_loads_without_a_driver(kind):
    library = BUILD / f"lib/libtreadle_{kind}.so"
    symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    assert symbols.split() == ["treadle_gpu_open"]
    assert not re.search(r"not found|libcuda\.so", output_of("ldd", library))


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_gpu_is_a_clear_error(kind, program, tiny_model):
    reasons = {"cuda": "no NVIDIA driver|CUDA finds no GPU|update the driver", "hip": "no AMD GPU"}
    hidden = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
    result = subprocess.run(
        [program, "generate", "the house", "--model", tiny_model("llama"), "--device", kind],
        env={**os.environ, **hidden, "TREADLE_BACKEND_PATH": str(BUILD / "lib")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode > 0, result.stdout) == (True, "")
    assert re.search(f"device {kind}.* is not available: .*({reasons[kind]})", result.stderr)


@pytest.mark.parametrize("kind", KINDS)
def test_generated_sources_compile(kind, full_size):
    """These are the sources that the tests on the emulator generated, or a sample of them."""
    sources = sorted(Path(os.environ["TREADLE_EMULATOR_SOURCES"]).glob("*/main.cu"))
    assert sources, "run ./test gpu emulator first"
    sources.sort(key=lambda source: -source.stat().st_size)
    step = -(-len(sources) // SAMPLED_SOURCES["full" if full_size else "small"])
    folders = [source.parent for source in sources[::step]]
    targets = {"cuda": ["sm_90", "sm_75"], "hip": ["gfx90a", "gfx1030"]}[kind]
    shares = {target: folders[index::2] for index, target in enumerate(targets)}
    with ThreadPoolExecutor() as pool:
        for result in pool.map(lambda share: compile_at_run_time(kind, *share), shares.items()):
            assert result.returncode == 0, result.stderr
    for target, share in shares.items():
        assert all(Path(f"{folder}.{target}").read_bytes()[:4] == b"\x7fELF" for folder in share)
    print(f"compiled {len(folders)} of {len(sources)} generated sources, for {targets} in turn")


@pytest.mark.parametrize("kind", KINDS)
def test_a_fields_device_function_compiles_in_a_users_kernel(kind, tmp_path):
    field = treadle.fields.Field(2, 3, SAMPLE)
    kernel = """extern "C" __global__ void kernel(const float* x, const float* params, float* y) {
      if (threadIdx.x % 3 == 0) shade(x + 2 * threadIdx.x, params, y + 3 * threadIdx.x);
    }"""
    (tmp_path / "main.cu").write_text(field.device_function("shade") + kernel)
    result = compile_at_run_time(kind, {"cuda": "sm_90", "hip": "gfx90a"}[kind], [tmp_path])
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_a_faulty_source_is_an_error_with_the_compilers_message(kind, tmp_path):
    (tmp_path / "main.cu").write_text(TRIVIAL_SOURCE.replace("1", "undeclared_name"))
    result = compile_at_run_time(kind, {"cuda": "sm_90", "hip": "gfx90a"}[kind], [tmp_path])
    assert result.returncode == 1
    assert re.search("can't compile main.cu.*undeclared_name", result.stderr, re.DOTALL)


@pytest.mark.skipif("cuda" not in KINDS, reason="there is no nvcc")
def test_a_gpu_newer_than_nvrtc_gets_ptx(tmp_path):
    (tmp_path / "main.cu").write_text(TRIVIAL_SOURCE)
    assert compile_at_run_time("cuda", "sm_990", [tmp_path]).returncode == 0
    assert ".entry kernel" in Path(f"{tmp_path}.sm_990").read_text()
