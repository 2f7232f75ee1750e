"""./run and its helpers, on a toy project, with stand-ins for the package managers."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

TOY_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(toy NONE)
add_custom_target(treadle_cli
  COMMAND install -D ${PROJECT_SOURCE_DIR}/src/program bin/treadle
  COMMAND echo built >> ${PROJECT_SOURCE_DIR}/../builds)
file(WRITE ${PROJECT_SOURCE_DIR}/../gpu "${TREADLE_GPU}")
"""
# Each noisily swallows stdin, as real ones may.
STAND_INS = {
    "apt-get": 'echo "apt-get $*" | tee -a "$HOME/calls"; cat',
    "sudo": 'echo sudo >>"$HOME/calls"; case $1 in -n) ;; *) exec "$@" ;; esac',
    "micromamba": 'echo "micromamba $*" | tee -a "$HOME/calls"; cat; mkdir -p "$8"',
    "dpkg-query": 'printf "installed cmake\\nconfig-files ffmpeg\\ninstalled g++-12\\n"',
    "id": 'echo "$USER_ID"',
    "python3": """case $2 in
      venv) mkdir -p "$4/bin"; cp "$0" "$4/bin/python" ;;
      -m) echo installing; cat; cp "$0" "${0%/*}/hf" ;;
    esac""",
}
TOOLS = "bash cat cksum cp cut dirname env find flock grep mkdir mv readlink rm sed tee tr"


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a checkout"
    for name in ("scripts", "requirements"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("run", "CMakePresets.json", "environment.yml"):
        shutil.copy(ROOT / name, folder)
    for name in ("apps", "cmake", "include", "src"):
        (folder / name).mkdir()
    (folder / "CMakeLists.txt").write_text(TOY_PROJECT)
    write_script(folder / "src/program", 'printf "%s|" "$PWD" "$@"; cat; exit 3')
    return folder


def machine(home, stand_ins, **variables):
    """The environment of a machine that has only the basic tools and these stand-ins."""
    programs = home / "bin"
    programs.mkdir()
    for name in [*TOOLS.split(), "cmake", "install", "ninja"]:
        (programs / name).symlink_to(shutil.which(name))
    for name in ["id", *stand_ins]:
        write_script(programs / name, STAND_INS[name])
    return {"HOME": str(home), "PATH": str(programs), "USER_ID": "1000", **variables}


def run(command, environment):
    home = environment["HOME"]
    return subprocess.run(
        command, env=environment, cwd=home, input="stdin", capture_output=True, text=True
    )


def install(checkout, environment):
    script = 'source "$0/scripts/setup.sh"; install_packages run; cat'
    return run(["bash", "-c", script, checkout], environment)


def test_run_builds_once_and_leaves_the_streams_to_the_program(checkout, tmp_path):
    environment = machine(tmp_path, ["python3"], TREADLE_PACKAGES="system")
    command = [checkout / "run", "two words", "*"]
    with ThreadPoolExecutor() as pool:
        first_runs = list(pool.map(run, [command] * 2, [environment] * 2))
    builds = (tmp_path / "builds").read_text()
    later = run(command, environment)
    for result in (*first_runs, later):
        assert (result.returncode, result.stdout) == (3, f"{tmp_path}|two words|*|stdin")
    assert sum(result.stderr.count("installing\n") for result in first_runs) == 1
    assert (later.stderr, (tmp_path / "builds").read_text()) == ("", builds)


def test_run_rebuilds_after_an_edit_and_never_runs_a_stale_program(checkout, tmp_path):
    environment = machine(tmp_path, ["python3"], TREADLE_PACKAGES="system")
    assert run([checkout / "run"], environment).returncode == 3
    write_script(checkout / "src/program", "echo edited")
    assert run([checkout / "run"], environment).stdout == "edited\n"
    (checkout / "src/program").unlink()
    for _ in range(2):
        result = run([checkout / "run"], environment)
        assert (result.returncode, result.stdout) == (1, "")


def test_run_follows_and_remembers_the_choice_of_gpu(checkout, tmp_path):
    environment = machine(tmp_path, ["python3"], TREADLE_PACKAGES="system")

    def configured_after_run(**variables):
        assert run([checkout / "run"], {**environment, **variables}).returncode == 3
        return (tmp_path / "gpu").read_text()

    assert configured_after_run() == ""
    assert configured_after_run(TREADLE_GPU="cuda") == "cuda"
    (checkout / "src/program").touch()
    assert configured_after_run() == "cuda"
    assert configured_after_run(TREADLE_GPU="off") == "off"


@pytest.mark.parametrize(("user_id", "through_sudo"), [("0", False), ("1000", True)])
def test_apt_installs_only_what_running_lacks(checkout, tmp_path, user_id, through_sudo):
    stand_ins = ["apt-get", "dpkg-query", "sudo", "micromamba"]
    result = install(checkout, machine(tmp_path, stand_ins, USER_ID=user_id))
    assert (result.returncode, result.stdout) == (0, "stdin")
    words = set((tmp_path / "calls").read_text().split())
    assert {"update", "install", "ffmpeg", "g++", "libhwy-dev"} <= words
    assert not {"cmake", "libgtest-dev", "micromamba"} & words
    assert ("sudo" in words) == through_sudo


def test_conda_forge_serves_a_user_without_sudo_once(checkout, tmp_path):
    environment = machine(tmp_path, ["apt-get", "dpkg-query", "micromamba"])
    for _ in range(2):
        assert install(checkout, environment).stdout == "stdin"
    (call,) = (tmp_path / "calls").read_text().splitlines()
    assert {"micromamba", "create", "conda-forge", "libhwy", "ffmpeg"} <= set(call.split())


def test_with_no_package_manager_the_missing_packages_are_named(checkout, tmp_path):
    result = run([checkout / "run"], machine(tmp_path, []))
    assert (result.returncode, result.stdout) == (1, "")
    assert "libhwy-dev" in result.stderr
    assert "TREADLE_PACKAGES=system" in result.stderr


def test_a_remembered_clang_tidy_pass_lasts_until_something_changes(checkout, tmp_path):
    write_script(tmp_path / "clang-tidy-19", f'[ $1 = --version ] || echo x >>"{tmp_path}/runs"')
    files = {".clang-tidy": "", "src/a.cpp": '#include "b.h"', "src/b.h": '#include "c.h"'}
    for name, text in {**files, "include/c.h": ""}.items():
        (checkout / name).write_text(text)

    def runs_after_checking(folder, flags=""):
        command = f"c++ {flags} '-I{folder}/include'"
        entry = f'[{{"file": "{folder}/src/a.cpp", "command": "{command}"}}]'
        (folder / "b").mkdir(exist_ok=True)
        (folder / "b/compile_commands.json").write_text(entry)
        tidy = [sys.executable, "scripts/tidy.py", "--build=b", "--passes=../passes", "include/c.h"]
        path = f"{tmp_path}:{os.environ['PATH']}"
        status = subprocess.run(tidy, cwd=folder, env={**os.environ, "PATH": path}).returncode
        return status, (tmp_path / "runs").read_text().count("x")

    assert runs_after_checking(checkout) == (0, 1)
    assert runs_after_checking(shutil.copytree(checkout, tmp_path / "other")) == (0, 1)
    assert runs_after_checking(checkout, "-DFLAG") == (0, 2)
    (checkout / ".clang-tidy").write_text("Checks: '*'")
    assert runs_after_checking(checkout) == (0, 3)
    (checkout / "include/c.h").write_text("int faulty;")
    with (tmp_path / "clang-tidy-19").open("a") as script:
        script.write("[ $1 = --version ]\n")
    assert runs_after_checking(checkout) == (1, 4)
    assert runs_after_checking(checkout) == (1, 5)
