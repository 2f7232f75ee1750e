"""Choosing a device on a machine that has no GPU backend."""

import json
import os

import pytest

from support.processes import python, run


@pytest.fixture
def environment(tmp_path):
    """There is no backend, and a device file only if the test makes one in `tmp_path`."""
    folders = dict.fromkeys(["TREADLE_BACKEND_PATH", "TREADLE_DEVICE_FILES", "HF_HOME"], tmp_path)
    return os.environ | folders | {"HF_HUB_OFFLINE": "1"}


@pytest.mark.parametrize(("device", "backend"), [("cuda", "CUDA"), ("hip:1", "HIP")])
def test_a_missing_backend_is_refused_before_the_model_is_looked_for(
    program, environment, device, backend
):
    command = [program, "generate", "Hi", "--model", "owner/absent", "--device", device]
    outcome = run(*command, env=environment)
    assert outcome.status == 1
    assert f"no {backend} backend" in outcome.errors
    assert f"in {environment['TREADLE_BACKEND_PATH']}, which TREADLE_BACKEND_PATH" in outcome.errors
    assert f"TREADLE_GPU={device.split(':')[0]}" in outcome.errors


def test_every_task_refuses_a_device_that_it_cannot_use(environment):
    script = """
        import pytest
        for name in ("Translator", "Generator", "Transcriber", "Encoder", "LoraModel"):
            with pytest.raises(treadle.UnsupportedError, match="cuda:0 is not available"):
                getattr(treadle, name)("owner/absent", device="cuda")
            with pytest.raises(treadle.ArgumentError, match="auto, cpu, cuda"):
                getattr(treadle, name)("owner/absent", device="cuda:x")
            print(name)
    """
    assert len(run(*python(script), env=environment).lines) == 5


def test_info_says_why_each_backend_cannot_be_used(program, environment):
    facts = json.loads(run(program, "info", "--json", env=environment).output)
    assert facts["devices"] == ["cpu"]
    cuda, hip = facts["gpus"]
    assert "no CUDA backend" in cuda
    assert "no HIP backend" in hip
    assert run(program, "info", env=environment).lines[-1].strip() == hip


def warnings_of_loading(model, device, environment):
    script = """
        import warnings
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *rest: print(message)
        treadle.convert(sys.argv[1], sys.argv[3])
        for _ in range(2):
            treadle.Generator(sys.argv[1], device=sys.argv[2])
    """
    converted = environment["HF_HOME"] / device
    return run(*python(script, model, device, converted), env=environment).lines


@pytest.mark.parametrize(
    ("file", "maker", "name"), [("nvidiactl", "NVIDIA", "cuda"), ("kfd", "AMD", "hip")]
)
def test_auto_warns_once_when_it_passes_over_a_gpu(
    tiny_model, environment, tmp_path, file, maker, name
):
    model = tiny_model("gpt2")
    (tmp_path / file).touch()
    [warning] = warnings_of_loading(model, "auto", environment)
    assert f"{maker} GPU" in warning
    assert "only on an emulator" in warning
    assert f"choose the device {name}" in warning
    assert warnings_of_loading(model, "cpu", environment) == []


def test_auto_is_silent_without_a_gpu(tiny_model, environment):
    assert warnings_of_loading(tiny_model("gpt2"), "auto", environment) == []
