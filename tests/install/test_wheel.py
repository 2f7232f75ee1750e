"""A wheel, and `pip install git+…`, each in a new environment away from the checkout."""

import re
import sys
import zipfile
from pathlib import Path

import pytest

from support.building import SENTENCE, TRANSLATION, exported_names, output_of
from support.resources import ROOT

# What any Linux has.
RUNTIME = re.compile(r"(ld-linux.*|lib(c|dl|gcc_s|m|mvec|pthread|rt|stdc\+\+))\.so")
SCRIPT = """
import sys, numpy
def mapped():
    return {line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps") if ".so" in line}
before = mapped()
import treadle, treadle.array as xp
print(treadle.Translator(sys.argv[1]).translate(sys.argv[2], target_language="de").text)
print(float(xp.linalg.det(xp.eye(3) * 2)))
print(*(path for path in mapped() - before if "lib-dynload" not in path), sep="\\n")
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # With this environment's nanobind, ccache has the extension's objects too.
    options = ["--no-deps", "--no-build-isolation"]
    output_of(sys.executable, "-m", "pip", "wheel", *options, "-w", folder, ROOT)
    return next(folder.glob("treadle-*.whl"))


def environment_with(folder, *arguments, **options):
    output_of(sys.executable, "-m", "venv", folder)
    output_of(folder / "bin/python", "-m", "pip", "install", *arguments, **options)
    return folder


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("environment") / "with spaces", wheel)


def check_main_job(environment, real_model):
    """Returns the libraries that the program and the package loaded."""
    model, program = real_model("t5-small"), environment / "bin/treadle"
    assert program.read_bytes().startswith(b"\x7fELF")
    translated = output_of(program, "translate", "--model", model, "--to", "de", input=SENTENCE)
    assert translated == TRANSLATION + "\n"
    talk = [ROOT / "samples/talk.mp3", "--model", real_model("whisper-tiny"), "--format", "srt"]
    assert " --> " in output_of(program, "transcribe", *talk)
    lines = output_of(environment / "bin/python", "-c", SCRIPT, model, SENTENCE).splitlines()
    assert lines[:2] == [TRANSLATION, "8.0"]
    linked = output_of("ldd", program, environment / "lib/libwarprnnt.so")
    return [Path(path) for path in lines[2:] + re.findall(r"=> (.*) \(0x", linked)]


def test_the_wheel_runs_on_its_own_libraries(environment, real_model):
    libraries = check_main_job(environment, real_model)
    assert "libtreadle_lapack.so" in [path.name for path in libraries]
    foreign = [path for path in libraries if not path.resolve().is_relative_to(environment)]
    assert [path for path in foreign if not RUNTIME.match(path.name)] == []


def test_each_library_in_the_wheel_has_its_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        (listing,) = (name for name in names if name.endswith("licenses/third-party/README.md"))
        rows = re.findall(r"^\| (.+) \| (.+) \| (\S+) .+ \|$", archive.read(listing).decode(), re.M)
    carried = {Path(name).name for name in names if name.startswith("treadle/lib/")}
    assert carried - {code for code, _, _ in rows} <= {"libtreadle_mpi.so"}
    assert len(rows) > 20
    for code, licence, package in rows:
        assert licence != "see its text", code
        assert any(f"/third-party/{package}/" in name for name in names), code


def test_the_extension_exports_only_its_entry(environment):
    (extension,) = environment.rglob("treadle/_native*.so")
    assert exported_names(extension) == ["PyInit__native"]


def test_pip_installs_the_last_commit_from_git(tmp_path, real_model, full_size):
    if not full_size:
        pytest.skip("it compiles the extension again; TREADLE_TEST_SIZE=full runs it")
    check_main_job(environment_with(tmp_path / "new", f"git+{ROOT.as_uri()}"), real_model)
