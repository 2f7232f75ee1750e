"""What `cmake --install` gives, used by separate projects."""

import re
from pathlib import Path

import pytest

from support.building import (
    SENTENCE,
    TRANSLATION,
    attempt,
    exported_names,
    output_of,
    program_lines,
    write_project,
)
from support.resources import ROOT

EXAMPLES, TALK = ROOT / "examples", ROOT / "samples/talk.mp3"
GPU_REPORT = """
#include <treadle/info.h>
#include <cstdio>
int main() { for (const auto& line : treadle::system_info().gpus) std::puts(line.c_str()); }
"""


@pytest.fixture(scope="module")
def prefix(program, tmp_path_factory):
    """It has been moved since it was installed."""
    folder = tmp_path_factory.mktemp("prefix")
    build = Path(program).parents[1]
    output_of("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "möved here")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libtreadle.so")).parent


def configure(source, build, prefix):
    return attempt("cmake", "-GNinja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")


def built(source, build, prefix, *targets):
    configured = configure(source, build, prefix)
    assert configured.returncode == 0, configured.stderr
    output_of("cmake", "--build", build, *(["--target", *targets] if targets else []))
    return build


def test_the_program_translates(prefix, real_model):
    command = [prefix / "bin/treadle", "translate", "--model", real_model("t5-small"), "--to", "de"]
    assert output_of(*command, input=SENTENCE) == TRANSLATION + "\n"


def test_no_run_path_leads_to_the_working_folder(prefix, program):
    folders = [prefix, Path(program).parents[1]]
    binaries = [path for top in folders for path in [top / "bin/treadle", *top.glob("lib*/*.so")]]
    paths = re.findall(r"\(R\w*PATH\).*\[(.*)\]", output_of("readelf", "--dynamic", *binaries))
    assert len(paths) >= 2
    assert all(entry.startswith(("/", "$ORIGIN")) for path in paths for entry in path.split(":"))


def test_the_examples_build_against_the_shared_library(prefix, tmp_path, real_model):
    example = built(EXAMPLES, tmp_path, prefix, "translate_example") / "translate_example"
    assert f"=> {prefix}" in output_of("ldd", example)
    assert output_of(example, real_model("t5-small"), SENTENCE) == TRANSLATION + "\n"


def test_a_program_links_statically(prefix, tmp_path, real_model):
    finding = "find_package(treadle 0.1 REQUIRED COMPONENTS static server)"
    write_project(tmp_path, "CXX", finding, *program_lines("main", EXAMPLES / "translate.cpp"))
    example = built(tmp_path, tmp_path / "build", prefix) / "main"
    assert "libtreadle" not in output_of("ldd", example)
    assert output_of(example, real_model("t5-small"), SENTENCE) == TRANSLATION + "\n"


def test_a_project_in_c_alone_builds_with_cmake_or_pkg_config(
    prefix, libraries, tmp_path, real_model
):
    source = EXAMPLES / "subtitles.c"
    write_project(tmp_path, "C", "find_package(treadle REQUIRED)", *program_lines("main", source))
    first, second = built(tmp_path, tmp_path / "build", prefix) / "main", tmp_path / "second"
    (tmp_path / "plain").symlink_to(prefix)  # since a shell would split the flags at spaces
    plain = tmp_path / "plain" / libraries.relative_to(prefix)
    flags = output_of("pkg-config", "--cflags", "--libs", plain / "pkgconfig/treadle.pc").split()
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    output_of("cc", *strict, source, *flags, f"-Wl,-rpath,{plain}", "-o", second)
    subtitles = {
        output_of(example, real_model("whisper-tiny"), TALK) for example in (first, second)
    }
    assert len(subtitles) == 1
    assert subtitles.pop().startswith("1\n00:00:0")


@pytest.mark.parametrize(
    ("languages", "components", "message"),
    [("C", "static", "add CXX"), ("CXX", "video", "built without video")],
)
def test_what_is_missing_is_named(prefix, tmp_path, languages, components, message):
    write_project(tmp_path, languages, f"find_package(treadle REQUIRED COMPONENTS {components})")
    assert message in configure(tmp_path, tmp_path / "build", prefix).stderr


@pytest.mark.parametrize("kind", ["shared", "static"])
def test_a_program_finds_the_libraries_that_are_loaded_on_demand(prefix, libraries, tmp_path, kind):
    (tmp_path / "main.cpp").write_text(GPU_REPORT)
    finding = f"find_package(treadle REQUIRED COMPONENTS {kind})"
    write_project(tmp_path, "CXX", finding, *program_lines("main", tmp_path / "main.cpp"))
    report = built(tmp_path, tmp_path / "build", prefix) / "main"
    (tmp_path / "nvidiactl").touch()
    backend = libraries / "libtreadle_cuda.so"
    backend.write_text("not a library")
    try:
        assert str(backend) in output_of(report, variables={"TREADLE_DEVICE_FILES": str(tmp_path)})
    finally:
        backend.unlink()


def test_only_the_public_names_are_exported(prefix, libraries):
    headers = "".join(path.read_text() for path in (prefix / "include/treadle").iterdir())
    words = set(re.findall(r"\w+", headers))
    names = exported_names(libraries / "libtreadle.so")
    assert "treadle_translate" in names
    assert "typeinfo for treadle::FileError" in names
    for name in names:
        # What is left without arguments, template arguments and any type before it.
        own = re.sub(r"<.*>|\[abi:\w+\]", "", re.sub(r"^.* (?=treadle::\w+<)|\(.*", "", name))
        parts = re.findall(r"\w+", own.split()[-1])
        assert parts[0].startswith("treadle"), name
        assert set(parts) <= words, name


def test_each_header_compiles_alone_and_without_warnings(prefix, full_size):
    headers = sorted((prefix / "include/treadle").glob("*.h" if full_size else "treadle.h"))
    flags = ["-std=c++20", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include"]
    assert headers
    for header in headers:
        source = f"#include <treadle/{header.name}>\n"
        output_of("c++", *flags, "-fsyntax-only", "-xc++", "-", input=source)
