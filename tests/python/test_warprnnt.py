"""libwarprnnt on the CPU: its header, its symbols, and warp-transducer's quirks."""

import ctypes
import math
import os

import numpy as np
import pytest

from support import warprnnt
from support.processes import run
from support.resources import ROOT
from support.transducer import Reference, small_batch

PROGRAM = """
#include <rnnt.h>
#include <stdio.h>

int main(void) {
  float activations[2 * 2 * 3] = {0}, cost = 0;
  int label = 1, labels = 1, frames = 2;
  size_t bytes = 0;
  struct rnntOptions options = {RNNT_CPU, 1, NULL, 0, 2, 2, true};
  rnntStatus_t status = get_workspace_size(2, 2, 1, false, &bytes, sizeof(float));
  if (status == RNNT_STATUS_SUCCESS)
    status = compute_rnnt_loss(activations, NULL, &label, &labels, &frames, 3, 1, &cost, &bytes,
                               options);
  printf("%d %s %d %.4f %d %d\\n", get_warprnnt_version(), rnntGetStatusString(status), (int)bytes,
         cost, (int)sizeof options, (int)offsetof(rnntOptions, batch_first));
  return 0;
}
"""


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]], ids=str)
def test_a_program_builds_with_the_header_and_runs(program, tmp_path, language):
    folder = warprnnt.library_beside(program).parent
    built = run(
        *(os.environ.get("CXX", "c++"), *language, "-pedantic", "-Wall", "-Wextra", "-Werror", "-"),
        *(f"-I{ROOT}/apps/warprnnt/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lwarprnnt"),
        *("-o", tmp_path / "program"),
        stdin=PROGRAM,
    )
    assert built.lines == []
    assert run(tmp_path / "program").lines == [f"1 no error 64 {-math.log(2):.4f} 32 28"]


def test_only_the_interface_is_exported(program):
    listed = run("nm", "--dynamic", "--defined-only", warprnnt.library_beside(program)).lines
    assert sorted(line.split()[-1] for line in listed) == [
        "compute_rnnt_loss",
        "compute_rnnt_loss_fp64",
        "get_warprnnt_version",
        "get_workspace_size",
        "rnntGetStatusString",
    ]


def compute(program, activations, lists, gradients=None, **changes):
    """The status and the costs."""
    lists = [np.ascontiguousarray(each, np.int32) for each in lists]
    lists[0] = np.pad(lists[0], [(0, 0), (0, 1)])
    costs = np.zeros(len(lists[1]), activations.dtype)
    options = {"blank_label": 3, "maxT": 6, "maxU": 5, "batch_first": True} | changes
    arrays = [activations, gradients, lists[0], lists[2], lists[1]]
    status = warprnnt.loss_function(program, activations.dtype == np.float64)(
        *(None if each is None else each.ctypes.data for each in arrays),
        *(activations.shape[-1], len(costs), costs.ctypes.data, costs.ctypes.data),
        warprnnt.Options(**options),
    )
    return status, costs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_cpu_takes_log_probabilities_and_clears_the_gradients(program, dtype):
    scores, lists = small_batch()
    losses, expected = Reference(3, fused_log_softmax=False).of_batch(scores, *lists)
    gradients = np.full(scores.shape, 7, dtype)
    for given in (gradients, None):
        status, costs = compute(program, scores.astype(dtype), lists, given)
        assert status == warprnnt.SUCCESS
        np.testing.assert_allclose(costs, losses, atol=1e-5)
    np.testing.assert_allclose(gradients, expected, atol=1e-6)


def test_without_batch_first_the_batch_is_inside_and_other_gradients_stay(program):
    scores, lists = small_batch()
    losses, expected = Reference(3, fused_log_softmax=False).of_batch(scores, *lists)
    turned = scores.transpose(1, 2, 0, 3).copy()
    gradients = np.full(turned.shape, 7.0)
    status, costs = compute(program, turned, lists, gradients, batch_first=False)
    assert status == warprnnt.SUCCESS
    np.testing.assert_allclose(costs, losses)
    np.testing.assert_allclose(gradients.transpose(2, 0, 1, 3), np.where(expected, expected, 7))


@pytest.mark.parametrize(
    "change",
    [{"maxT": 0}, {"maxT": 4}, {"loc": 2}, {"blank_label": -1}, {"blank_label": 1}],
    ids=str,
)
def test_what_is_out_of_range_is_an_invalid_value(program, change):
    assert compute(program, *small_batch(), **change)[0] == warprnnt.INVALID_VALUE


def test_a_gpu_that_is_not_there_is_a_failure_and_no_loss_of_zero(program, monkeypatch, tmp_path):
    monkeypatch.setenv("TREADLE_BACKEND_PATH", str(tmp_path))
    assert compute(program, *small_batch(), loc=warprnnt.GPU)[0] == warprnnt.EXECUTION_FAILED


def test_the_workspace_has_warp_transducers_size(program):
    function = ctypes.CDLL(str(warprnnt.library_beside(program))).get_workspace_size
    size = ctypes.c_size_t()

    def ask(*sizes, gpu):
        status = function(*sizes, ctypes.c_bool(gpu), ctypes.byref(size), ctypes.c_size_t(8))
        return size.value if status == warprnnt.SUCCESS else None

    assert ask(7, 5, 3, gpu=False) == 8 * 4 * 3 * 7 * 5
    assert ask(7, 5, 3, gpu=True) == 8 * 3 * (3 * 7 * 5 + 2)
    assert ask(7, 0, 3, gpu=False) is None
    assert ask(*[2**31 - 1] * 3, gpu=False) is None
