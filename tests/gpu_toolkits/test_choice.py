"""Which backends cmake/gpu.cmake builds, with a stand-in for nvidia-smi."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROJECT = f"""
cmake_minimum_required(VERSION 3.25)
project(toy CXX)
include("{ROOT}/cmake/gpu.cmake")
message(STATUS "chosen: <${{cuda_architectures}}>")
"""

pytestmark = pytest.mark.skipif(
    not (ROOT / "build/gpu/lib/libtreadle_cuda.so").exists(), reason="there is no nvcc"
)


@pytest.fixture(scope="module")
def configure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    (folder / "CMakeLists.txt").write_text(PROJECT)
    (folder / "nvidia-smi").write_text('#!/bin/sh\nprintf "%s\\n" ${CAPABILITIES:?}\n')
    (folder / "nvidia-smi").chmod(0o755)

    def run(capabilities, setting, architectures=""):
        variables = {
            "CAPABILITIES": capabilities,
            "PATH": f"{folder}:{os.environ['PATH']}",
            "TREADLE_GPU": setting,
            "TREADLE_GPU_ARCHITECTURES": architectures,
        }
        command = ["cmake", "-GNinja", "-UTREADLE_GPU*", "-S", folder, "-B", folder / "build"]
        environment = {**os.environ, **variables}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    ("capabilities", "setting", "architectures", "expected"),
    [
        ("", "", "", ""),
        ("9.0", "off", "", ""),
        ("9.0", "", "", "sm_90"),
        ("12.0 6.1 8.6 8.6", "auto", "", "sm_86;sm_120"),
        ("9.5", "auto", "", "sm_90"),
        ("", "cuda", "", "sm_75;sm_80;sm_86;sm_89;sm_90"),
        ("9.0", "cuda", "sm_89,gfx90a sm_80", "sm_80;sm_89"),
    ],
)
def test_architectures_follow_the_setting_then_the_gpus(
    configure, capabilities, setting, architectures, expected
):
    assert f"chosen: <{expected}>" in configure(capabilities, setting, architectures).stdout


def test_a_gpu_that_is_too_old_is_a_warning_unless_it_was_asked_for(configure):
    for setting, status in (("auto", 0), ("cuda", 1)):
        result = configure("6.1", setting)
        assert (result.returncode, "Turing" in result.stderr) == (status, True)


@pytest.mark.parametrize(("setting", "architectures"), [("yes", ""), ("cuda", "90")])
def test_an_unknown_value_is_named(configure, setting, architectures):
    result = configure("", setting, architectures)
    assert result.returncode == 1
    assert f'"{architectures or setting}"' in result.stderr
