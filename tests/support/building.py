"""Runs compilers and installers as a user would, away from the checkout's own environment."""

import os
import subprocess
from pathlib import Path
from typing import Any

from support.resources import ROOT

# As the presets compile, so that ccache has most of the objects.
RELEASE = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG"]
SENTENCE, TRANSLATION = "The house is wonderful.", "Das Haus ist wunderbar."


def attempt(*command: object, **options: Any) -> subprocess.CompletedProcess[str]:
    """`variables` adds to the environment, which leads to none of the checkout's builds."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(
        [str(part) for part in command],
        env=environment | {"TREADLE_GPU": "off"} | options.pop("variables", {}),
        cwd=options.pop("cwd", ROOT.anchor),
        capture_output=True,
        text=True,
        **options,
    )


def output_of(*command: object, **options: Any) -> str:
    done = attempt(*command, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout


def write_project(folder: Path, languages: str, *lines: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    start = ["cmake_minimum_required(VERSION 3.25)", f"project(consumer LANGUAGES {languages})"]
    (folder / "CMakeLists.txt").write_text("\n".join([*start, *lines]))
    return folder


def program_lines(name: str, source: Path) -> list[str]:
    return [
        f'add_executable({name} "{source}")',
        f"target_link_libraries({name} PRIVATE treadle::treadle)",
    ]


def exported_names(library: Path) -> list[str]:
    listing = output_of("nm", "--dynamic", "--defined-only", "--demangle", library)
    return [line.split(maxsplit=2)[2] for line in listing.splitlines()]
