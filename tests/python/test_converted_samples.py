"""Folders that were converted long ago still open, and give Transformers' float32 logits.

The samples hold random weights; tests/fixtures/record_converted.py made them. A change that fails
these tests needs a new format version beside the old one, never new samples of the old.
"""

import json
import os
import shutil

import pytest

import treadle
from support.checkpoints import name_patterns
from support.measures import relative_error
from support.processes import python, run
from support.resources import ROOT

SAMPLES = ROOT / "tests/fixtures/converted/version-1"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
# A few times the errors that rounding gives. Bytes that are misread give errors near 1.
TOLERANCES = {
    "float32": 2e-6,
    "float16": 2e-3,
    "bfloat16": 1e-2,
    "int16": 2e-3,
    "int8": 5e-2,
    "int4": 0.15,
}
PRINT_LOGITS = """
    import json
    ids = json.loads(sys.argv[1])
    print(json.dumps([treadle.Generator(folder).logits(ids).tolist() for folder in sys.argv[2:]]))
"""


@pytest.mark.parametrize("isa", treadle.info().cpu_isas)
def test_version_1_gives_its_logits_in_every_type(tmp_path, isa):
    folders = [shutil.copytree(SAMPLES, tmp_path / name) for name in TOLERANCES]
    for folder in folders:
        (folder / f"{folder.name}.safetensors").rename(folder / "model.safetensors")
        assert treadle.inspect(folder).converted_to == folder.name
    command = python(PRINT_LOGITS, EXPECTED["token_ids"], *folders)
    (line,) = run(*command, env=os.environ | {"TREADLE_CPU_ISA": isa}).lines
    for name, logits in zip(TOLERANCES, json.loads(line), strict=True):
        error = relative_error(logits, EXPECTED["logits"])
        print(f"{name}: {error:.2g}")
        assert error < TOLERANCES[name], name


@pytest.mark.parametrize("name", EXPECTED["names"])
def test_each_family_stacks_and_names_its_tensors_as_in_version_1(tiny_model, tmp_path, name):
    treadle.convert(tiny_model(name), tmp_path)
    assert name_patterns(tmp_path) == EXPECTED["names"][name]
