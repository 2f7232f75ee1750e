"""A project that adds Treadle as a subdirectory, with every optional component left out."""

import shutil

import pytest

from support.building import (
    RELEASE,
    SENTENCE,
    TRANSLATION,
    attempt,
    output_of,
    program_lines,
    write_project,
)
from support.resources import ROOT

# As deep as the presets' folders, so that ccache sees the same paths.
BUILD = ROOT / "build/subdirectory"
SAMPLES = r"""
#include <treadle/transcriber.h>
#include <cstdio>
int main(int, char** values) {
  const std::vector<float> samples(32000);
  std::printf("%.1f", treadle::Transcriber(values[1]).transcribe(std::span(samples)).duration);
}
"""


@pytest.fixture(scope="module")
def program():
    source = write_project(
        BUILD / "source",
        "CXX",
        f'add_subdirectory("{ROOT}" treadle)',
        *program_lines("translate", ROOT / "examples/translate.cpp"),
        *program_lines("samples", "samples.cpp"),
    )
    (source / "samples.cpp").write_text(SAMPLES)
    options = [f"-DTREADLE_BUILD_{name}=OFF" for name in ("AUDIO", "SERVER", "TRAINING")]
    options += [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Boost", "JPEG", "PNG")]
    options += ["-DTREADLE_BUILD_CLI=ON", "-DTREADLE_INSTALL=ON"]
    options += [f"-DCMAKE_CXX_COMPILER_LAUNCHER={shutil.which('ccache') or ''}"]
    output_of("cmake", "--fresh", "-S", source, "-B", BUILD, *RELEASE, *options)
    output_of("cmake", "--build", BUILD, variables={"CCACHE_BASEDIR": str(ROOT)})
    return BUILD / "treadle/bin/treadle"


def test_it_translates_without_the_components_libraries(program, real_model):
    assert output_of(BUILD / "translate", real_model("t5-small"), SENTENCE) == TRANSLATION + "\n"
    shared = BUILD / "treadle/lib/libtreadle.so"
    for binary in (BUILD / "translate", program, shared):
        listing = output_of("ldd", "--function-relocs", binary)
        assert "libsentencepiece" in listing
        for absent in ("sndfile", "mpg123", "soxr", "libpng", "libjpeg", "undefined symbol"):
            assert absent not in listing


def test_samples_are_transcribed_but_no_files(program, tiny_model):
    model = tiny_model("whisper")
    assert output_of(BUILD / "samples", model) == "2.0"
    done = attempt(program, "transcribe", ROOT / "samples/talk.mp3", "--model", model)
    assert done.returncode == 1
    assert "TREADLE_BUILD_AUDIO off" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "option"), [(["fit", "a.png"], "TRAINING"), (["serve", "--model", "m"], "SERVER")]
)
def test_a_missing_command_names_its_option(program, arguments, option):
    done = attempt(program, *arguments)
    assert done.returncode == 1
    assert f"TREADLE_BUILD_{option} off" in done.stderr


@pytest.mark.usefixtures("program")
def test_its_package_says_what_it_lacks(tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path)
    examples = ["-S", ROOT / "examples", "-B", tmp_path / "build"]
    done = attempt("cmake", *examples, f"-DCMAKE_PREFIX_PATH={tmp_path}")
    assert "built without audio" in done.stderr
