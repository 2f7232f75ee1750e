"""The emulator and the building blocks of kernels, through the cases of emulator/checks.cu."""

import os
import subprocess
from pathlib import Path

import pytest

CARD = os.environ.get("TREADLE_EMULATOR")
pytestmark = pytest.mark.skipif(CARD is None, reason="the device is real")

# Tiles by shuffles alone are checked along with either card.
CARDS = [CARD, "plain"]
LIMITS = "beyond the kernel's limits"


def run_case(name, card=CARD, **variables):
    program = Path(os.environ["TREADLE_BACKEND_PATH"]).parent / card / "checks"
    return subprocess.run(
        [program, name], capture_output=True, text=True, env=os.environ | variables, check=False
    )


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("name", ["float16_tiles", "bfloat16_tiles", "reductions"])
def test_building_blocks_agree_with_plain_loops(name, card):
    result = run_case(name, card)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    "name", ["float16_rounding", "bfloat16_rounding", "stream_that_waits", "finished_copy"]
)
def test_sound_cases_pass(name):
    result = run_case(name)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("stream_that_does_not_wait", "wrong result"),
        ("pinned_memory_reused_early", "wrong result"),
        ("unfinished_copy", "wrong result"),
        ("race_with_an_earlier_lane", "wrong result"),
        ("race_with_a_later_lane", "wrong result"),
        ("race_with_an_earlier_warp", "wrong result"),
        ("fresh_device_memory", "wrong result"),
        ("barrier_that_a_warp_misses", "kernel checked, block (0, 0, 0): deadlock: thread 0 is at"),
        ("two_barriers", "is at __syncthreads on line"),
        ("shuffle_that_a_lane_misses", "is at a shuffle, but thread"),
        ("write_past_the_end", "use-after-poison"),
        ("write_before_the_start", "use-after-poison"),
        ("freed_memory", "use-after-poison"),
        ("write_past_a_shared_variable", "heap-buffer-overflow"),
        ("write_past_dynamic_shared_memory", "heap-buffer-overflow"),
        ("misaligned_load", "requires 16 byte alignment"),
        ("host_touches_device_memory", "device 0 was touched by the host"),
        ("memory_of_another_device", "device 0 was touched by the host or by another"),
        ("host_address_in_arguments", "kernel checked: byte 0 of its arguments is a host address"),
        ("copy_of_unpinned_memory", "neither pinned nor device 0's"),
        ("grid_too_high", LIMITS),
        ("block_beyond_its_bounds", LIMITS),
        ("shared_memory_without_opting_in", LIMITS),
        ("shared_variables_too_large", "49153 bytes of shared variables"),
        ("allocation_while_capturing", "while a stream is capturing"),
    ],
)
def test_planted_faults_come_out(name, report):
    result = run_case(name, ASAN_OPTIONS="detect_leaks=0:symbolize=0", UBSAN_OPTIONS="")
    assert result.returncode != 0
    assert report in result.stderr


def test_turing_has_no_bfloat16_tiles():
    assert run_case("float16_tiles", "32", TREADLE_EMULATOR_TURING="1").returncode == 0
    result = run_case("bfloat16_tiles", "32", TREADLE_EMULATOR_TURING="1")
    assert "this card has no bfloat16 tiles" in result.stderr
