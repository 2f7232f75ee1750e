"""Copies the GPU tests and the benchmark into a folder for a machine with no network.

Run it with the Python that the extension was built for. See docs/gpu-testing.md.
"""

import argparse
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from libraries import libraries_of

ROOT = Path(__file__).resolve().parents[1]
MAX_BYTES = 50_000_000
MARK = "packed-for-python"
SOURCES = [
    "LICENSE",
    "benchmarks/harness",
    "pytest.ini",
    "tests/conftest.py",
    "tests/fixtures",
    "tests/gpu",
    "tests/python",
    "tests/support",
]
LEFT_OUT = shutil.ignore_patterns("__pycache__", "emulator", "*.cpp", "*.h", "*.so", "CMake*")


def copy_sources(folder: Path) -> None:
    for name in SOURCES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=LEFT_OUT)
        else:
            shutil.copy(ROOT / name, folder / name)
    shutil.copytree(ROOT / "python/treadle", folder / "python/treadle", ignore=LEFT_OUT)
    shutil.copy(ROOT / "scripts/check_pack.py", folder / "check.py")


def copy_binaries(build: Path, folder: Path) -> None:
    """The programs and the extension find lib/ through their run paths."""
    extension = "python/treadle/_native" + sysconfig.get_config_var("EXT_SUFFIX")
    own = ["bin/gpu_tests", "bin/treadle", "lib/libwarprnnt.so", extension]
    for name in ("bin", "lib"):
        (folder / name).mkdir()
    for name in own:
        subprocess.run(["strip", "--strip-unneeded", "-o", folder / name, build / name], check=True)
    backends = list(build.glob("lib/libtreadle_*.so"))  # without the vendors' libraries
    for library in set(backends).union(*(libraries_of(build / name) for name in own)):
        shutil.copy(library, folder / "lib")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="made with the preset `pack`")
    parser.add_argument("folder", type=Path, help="new, empty, or an earlier pack to replace")
    arguments = parser.parse_args()
    folder = arguments.folder
    if (folder / MARK).exists():
        shutil.rmtree(folder)
    elif folder.exists() and (folder.is_file() or any(folder.iterdir())):
        parser.error(f"{folder} is neither an empty folder nor an earlier pack")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK).write_text(sysconfig.get_python_version())
    copy_sources(folder)
    copy_binaries(arguments.build, folder)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    print(f"{folder} holds {size / 1e6:.1f} MB. On the GPU's machine, run: python3 check.py OUTPUT")
    if size >= MAX_BYTES:
        print(f"That is over {MAX_BYTES / 1e6:.0f} MB; name one in TREADLE_GPU_ARCHITECTURES.")
    return int(size >= MAX_BYTES)


if __name__ == "__main__":
    sys.exit(main())
