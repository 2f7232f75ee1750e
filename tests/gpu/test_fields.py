"""The CPU's tests of neural fields on the GPU, and that a step there is fused."""

import numpy as np
import test_field_files
import test_field_kernels
import test_field_optimizers

import treadle
from support.field_cases import grid, mlp
from support.shared_tests import those_that_take_a_device

globals().update(
    those_that_take_a_device(test_field_files, test_field_kernels, test_field_optimizers)
)


def test_a_trainer_learns_with_one_kernel_for_each_pass(device):
    config = {"encoding": grid(), "network": mlp(), "loss": {"otype": "L2"}}
    config["optimizer"] = {"learning_rate": 0.03, "epsilon": 1e-15}
    trainer = treadle.fields.Trainer(2, 1, config, device=device)
    x = np.random.default_rng(0).random((256, 2))
    with treadle.Profiler() as profiler:
        losses = [float(trainer.step(x, np.sin(5 * x[:, :1]))) for _ in range(40)]
    assert losses[-1] < losses[0] / 30
    assert "field_backward" in profiler.table()
    assert "matmul" not in profiler.table()
