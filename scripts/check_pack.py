"""Checks and times Treadle on this machine's GPU, in under eight minutes.

This is check.py of the folder that `./test gpu pack` makes. The tests run side by side, then again
under compute-sanitizer, and then the benchmark runs alone. Every part has a time limit, and a
failure stops no other part. The output folder gets summary.txt, logs.txt and the benchmark's files.
"""

import argparse
import contextlib
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

PACK = Path(__file__).resolve().parent
GPU_TESTS = str(PACK / "bin/gpu_tests")
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", "tests/gpu"]
# These fill the GPU's memory, so they run while nothing else does.
GREEDY_TESTS, GREEDY_PYTHON_TESTS = "*OutOfMemory*", "out_of_memory"
# These would take a sanitizer's whole time.
LARGE_TESTS = "*RealModels*:*SizesOfModels*:*MoreElements*"
# Seconds. The benchmark gets what the others leave.
TOTAL_LIMIT, GREEDY_LIMIT, TESTS_LIMIT, SANITIZER_LIMIT, BENCHMARK_GRACE = 470, 15, 130, 80, 15
FIELDS_LIMIT = 30
# Each tool runs the C++ tests in this many processes.
SANITIZER_SHARDS = {"memcheck": 3, "racecheck": 3, "synccheck": 1, "initcheck": 1}
# Attention loads whole pages and masks their unwritten positions, which initcheck would report.
TESTS_OF_UNWRITTEN_PAGES = "Decoding.*"
SANITIZER_FINDING = re.compile(r"^========= +(at|Error:|Warning:) ", re.MULTILINE)


@dataclass(frozen=True)
class Part:
    name: str
    command: list[str]
    limit: float
    variables: dict[str, str] = field(default_factory=dict)
    may_stop_early: bool = False  # what it has checked by its limit then counts


@dataclass(frozen=True)
class Outcome:
    passed: bool
    line: str
    log: str


def cuda_library_folders() -> list[Path]:
    """PyTorch's come first, so that a process with both of us has one release of each library."""
    folders = [
        Path(sysconfig.get_path("purelib"), "nvidia/cu13/lib"),
        Path("/usr/local/cuda/lib64"),
    ]
    if nvcc := shutil.which("nvcc"):
        folders.append(Path(nvcc).resolve().parents[1] / "lib64")
    return [folder for folder in folders if folder.is_dir()]


def environment(device: str, scratch: str) -> dict[str, str]:
    libraries = [os.environ.get("LD_LIBRARY_PATH"), *cuda_library_folders()]
    return {
        "TREADLE_BACKEND_PATH": str(PACK / "lib"),
        "TREADLE_TEST_SIZE": "full",
        **os.environ,
        "HF_HUB_OFFLINE": "1",
        "LD_LIBRARY_PATH": ":".join(str(folder) for folder in libraries if folder),
        "PYTHONPATH": ":".join(str(PACK / name) for name in ("python", "tests", "benchmarks")),
        "PYTHONUNBUFFERED": "1",
        "TMPDIR": scratch,
        "TREADLE_PROGRAM": str(PACK / "bin/treadle"),
        "TREADLE_TEST_DEVICE": device,
    }


def run(part: Part, variables: dict[str, str]) -> Outcome:
    start = time.monotonic()
    with tempfile.TemporaryFile() as file:
        process = subprocess.Popen(
            part.command,
            cwd=PACK,
            env=variables | part.variables,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
        status = None
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(part.limit)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        file.seek(0)
        log = file.read().decode(errors="replace")
    passed, verdict = judge(part, status, log)
    line = f"{part.name:<24}{time.monotonic() - start:4.0f} s  {verdict}"
    print(line, flush=True)
    return Outcome(passed, line, log)


def judge(part: Part, status: int | None, log: str) -> tuple[bool, str]:
    """`status` is None if the part was stopped at its limit."""
    tests = log.count("[       OK ]")
    if status == 0 and "Running 0 tests" in log:
        return True, "ran no test, since none of its share matched"
    if status == 0:
        return True, f"passed {tests} tests" if tests else "passed"
    if status is not None:
        return False, f"FAILED with status {status}"
    is_clean = "[  FAILED  ]" not in log and not SANITIZER_FINDING.search(log)
    if part.may_stop_early and is_clean and tests > 0:
        return True, f"passed {tests} tests, and had no time for the rest"
    return False, "FAILED, and stopped at its time limit"


def shards(name: str, prefix: list[str], count: int, limit: float, chosen: str) -> list[Part]:
    """The C++ tests in `count` processes, under a sanitizer if there is a `prefix`."""
    left_out = f"{GREEDY_TESTS}:{LARGE_TESTS}" if prefix else GREEDY_TESTS
    if name == "initcheck":
        left_out += f":{TESTS_OF_UNWRITTEN_PAGES}"
    command = [*prefix, GPU_TESTS, f"--gtest_filter={chosen}-{left_out}"]
    common = {"GTEST_TOTAL_SHARDS": str(count)}
    if prefix:
        # In a seeded random order, the tests that fit the limit are of every family.
        command += ["--gtest_shuffle", "--gtest_random_seed=1"]
        common["TREADLE_GPU_EXACT_MEMORY"] = "1"
    return [
        Part(
            f"{name} {index + 1}/{count}",
            command,
            limit,
            common | {"GTEST_SHARD_INDEX": str(index)},
            may_stop_early=bool(prefix),
        )
        for index in range(count)
    ]


def test_parts(arguments: argparse.Namespace) -> list[Part]:
    chosen = f"({arguments.python_tests or 'test'}) and not {GREEDY_PYTHON_TESTS}"
    pytest = [*PYTEST, "-k", chosen]
    if importlib.util.find_spec("xdist"):
        pytest += ["-n", "5"]
    parts = shards("C++ tests", [], 3, TESTS_LIMIT, arguments.cpp_tests)
    return [*parts, Part("Python tests", pytest, TESTS_LIMIT)]


def sanitizer_parts(program: str, chosen: str) -> list[Part]:
    # The tests make some calls fail on purpose.
    options = ["--error-exitcode=9", "--report-api-errors=no", "--print-limit=20"]
    parts = []
    for tool, count in SANITIZER_SHARDS.items():
        parts += shards(tool, [program, f"--tool={tool}", *options], count, SANITIZER_LIMIT, chosen)
    return parts


def benchmark_part(arguments: argparse.Namespace, limit: float) -> Part:
    command = [sys.executable, "-m", "harness.gpu", "--device", arguments.device]
    command += ["--seconds", str(int(limit - BENCHMARK_GRACE))]
    command += ["--output", str(arguments.output.resolve())]
    return Part("benchmark", command + ["--tiny", "--peers", "none"] * arguments.tiny, limit)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    default_device = "cuda" if (PACK / "lib/libtreadle_cuda.so").exists() else "hip"
    stages = ["tests", "sanitizer", "benchmark"]
    parser.add_argument("output", type=Path, help="the folder for results and logs")
    parser.add_argument("--device", default=default_device, help="such as cuda:1")
    parser.add_argument("--only", nargs="+", choices=stages, default=stages)
    parser.add_argument("--cpp-tests", default="*", help="patterns, as for --gtest_filter")
    parser.add_argument("--python-tests", default="", help="an expression, as for pytest's -k")
    parser.add_argument("--tiny", action="store_true", help="time tiny models, with no peer")
    arguments = parser.parse_args()
    version = (PACK / "packed-for-python").read_text()
    if version != sysconfig.get_python_version():
        parser.error(f"this folder was packed for Python {version}, not {sys.version.split()[0]}")
    return arguments


def main() -> int:
    deadline = time.monotonic() + TOTAL_LIMIT
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    outcomes: list[Outcome] = []

    def run_together(parts: list[Part]) -> None:
        with ThreadPoolExecutor(len(parts)) as pool:
            record(*pool.map(lambda part: run(part, variables), parts))

    def record(*latest: Outcome) -> None:
        outcomes.extend(latest)
        (arguments.output / "summary.txt").write_text("".join(f"{o.line}\n" for o in outcomes))
        logs = "".join(f"######## {outcome.line}\n{outcome.log}\n" for outcome in outcomes)
        (arguments.output / "logs.txt").write_text(logs)

    with tempfile.TemporaryDirectory() as scratch:
        variables = environment(arguments.device, scratch)
        if "tests" in arguments.only:
            greedy = [GPU_TESTS, f"--gtest_filter={GREEDY_TESTS}"]
            run_together([Part("out of memory", greedy, GREEDY_LIMIT)])
            greedy = [*PYTEST, "-k", GREEDY_PYTHON_TESTS]
            run_together([Part("out of memory in Python", greedy, GREEDY_LIMIT)])
            run_together(test_parts(arguments))
        # Processes take turns on a GPU, so these slow ones would hold up the tests.
        if "sanitizer" in arguments.only and arguments.device.startswith("cuda"):
            path = f"{os.environ['PATH']}:/usr/local/cuda/bin"
            if program := shutil.which("compute-sanitizer", path=path):
                run_together(sanitizer_parts(program, arguments.cpp_tests))
            else:
                record(Outcome(False, "sanitizer: FAILED: no compute-sanitizer here", ""))
        if "benchmark" in arguments.only:
            if not arguments.tiny:
                fields = [sys.executable, "-m", "harness.fields", "--gpu"]
                run_together([Part("neural fields", fields, FIELDS_LIMIT)])
                print(outcomes[-1].log)
            run_together([benchmark_part(arguments, deadline - time.monotonic())])
            print(outcomes[-1].log[-6000:])
    failed = [outcome.line for outcome in outcomes if not outcome.passed]
    print(*["These failed:", *failed] if failed else ["Everything that ran passed."], sep="\n")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
