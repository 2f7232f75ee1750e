"""A trainer's own files, and tiny-cuda-nn's snapshots."""

import gzip
import json
import struct

import numpy as np
import pytest

import treadle
from support.field_cases import grid, mlp
from support.processes import run
from support.resources import ROOT
from treadle import fields

CONFIG = {
    "encoding": grid(),
    "network": mlp(),
    "optimizer": {"otype": "EMA", "decay": 0.5, "nested": {"learning_rate": 0.01}},
}
POINTS = np.random.default_rng(0).random((200, 3), dtype=np.float32)
SAMPLES = ROOT / "tests/fixtures/fields"


def trained(trainer, steps):
    for _ in range(steps):
        trainer.step(POINTS, POINTS[:, :2])
    return trainer


def new_trainer(steps=0, config=CONFIG, **options):
    return trained(fields.Trainer(3, 2, config, **options), steps)


def test_a_file_holds_the_config_and_the_inference_parameters(tmp_path, device):
    trainer = new_trainer(3, legacy_indexing=True, precision="float32", device=device)
    trainer.save(tmp_path / "field.safetensors", metadata={"by": "a test"})
    loaded = fields.Trainer.load(tmp_path / "field.safetensors", precision="float32", device=device)
    assert loaded.config == CONFIG
    assert np.array_equal(loaded(POINTS).to_device("cpu"), trainer(POINTS).to_device("cpu"))
    assert list(treadle.load(tmp_path / "field.safetensors")) == ["params"]
    metadata = treadle.load_metadata(tmp_path / "field.safetensors")
    assert (json.loads(metadata["field"])["legacy_indexing"], metadata["by"]) == (True, "a test")


def test_with_the_optimizer_training_goes_on_exactly(tmp_path):
    new_trainer(3).save(tmp_path / "field.safetensors", with_optimizer=True)
    resumed, straight = (
        trained(fields.Trainer.load(tmp_path / "field.safetensors"), 3),
        new_trainer(6),
    )
    assert resumed.update_count() == 6
    assert np.array_equal(resumed.params, straight.params)
    assert np.array_equal(resumed.inference_params, straight.inference_params)


def test_a_file_of_version_1_opens_whole():
    """tests/fixtures/record_field.py wrote it, with what it gave then and a step later."""
    trainer = fields.Trainer.load(SAMPLES / "version-1.safetensors")
    expected = json.loads(treadle.load_metadata(SAMPLES / "version-1.safetensors")["outputs"])
    points = np.array(expected["points"])
    np.testing.assert_allclose(trainer(points), expected["now"], atol=1e-6)
    trainer.step(points, points[:, :2])
    np.testing.assert_allclose(trainer(points), expected["next"], atol=1e-5)


def test_a_fitted_image_of_version_1_is_drawn_as_it_was(program, tmp_path):
    """It has no optimizer, and says how large the image was."""
    sample = SAMPLES / "version-1-fitted.safetensors"
    assert run(program, "render", sample, "--output", tmp_path / "now.png").status == 0
    now, then = (fields.read_image(at) for at in (tmp_path / "now.png", sample.with_suffix(".png")))
    assert now.shape == (8, 12, 3)
    np.testing.assert_allclose(now, then, atol=1.5 / 255)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"version": 2}, treadle.UnsupportedError, "format version is 2"),
        ({"input_dims": 2}, treadle.FormatError, r'"params" is \[\d+\], but the config needs'),
        (None, treadle.FormatError, "it holds no field"),
    ],
)
def test_other_files_are_refused(tmp_path, change, error, message):
    path = tmp_path / "field.safetensors"
    new_trainer().save(path)
    metadata = treadle.load_metadata(path)
    metadata["field"] = json.dumps(json.loads(metadata["field"]) | (change or {}))
    treadle.save(path, treadle.load(path), metadata if change else {})
    with pytest.raises(error, match=message):
        fields.Trainer.load(path)


def message_pack(value):
    if isinstance(value, dict):
        members = b"".join(message_pack(key) + message_pack(item) for key, item in value.items())
        return bytes([0x80 + len(value)]) + members
    if isinstance(value, str):
        return bytes([0xD9, len(value)]) + value.encode()
    if isinstance(value, bytes):
        return b"\xc6" + struct.pack(">I", len(value)) + value
    return b"\xce" + struct.pack(">I", value)


def as_text(value):
    return json.dumps(value, default=lambda blob: {"bytes": list(blob), "subtype": None}).encode()


def snapshot_of(params):
    name = {"float16": "__half", "float32": "float"}[params.dtype.name]
    return {"n_params": params.size, "params_type": name, "params_binary": params.tobytes()}


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "encode", [as_text, message_pack, lambda x: gzip.compress(message_pack({"snapshot": x}))]
)
def test_a_snapshot_gives_its_parameters(tmp_path, dtype, encode):
    trainer = new_trainer(2)
    params = np.random.default_rng(1).normal(size=trainer.params.shape).astype(dtype)
    (tmp_path / "snapshot").write_bytes(encode(snapshot_of(params)))
    trainer.import_snapshot(tmp_path / "snapshot")
    assert np.array_equal(trainer.params, params)
    assert np.array_equal(trainer.inference_params, params)
    assert trainer.update_count() == 0


@pytest.mark.parametrize(
    "optimizer",
    [
        CONFIG["optimizer"],
        {"otype": "Average"},
        {"otype": "Average", "n_samples": 4},
        {"otype": "EMA", "nested": {"otype": "EMA"}},
    ],
)
def test_a_snapshot_gives_adams_state(tmp_path, optimizer):
    config = CONFIG | {"optimizer": optimizer}
    source = new_trainer(4, config)
    source.save(tmp_path / "own", with_optimizer=True)
    state = treadle.load(tmp_path / "own")

    def blob(name, dtype):
        pieces = [np.ravel(state[f"training.optimizer.{leaf}.{name}"]) for leaf in range(3)]
        return {f"{name}_binary": np.concatenate(pieces).astype(dtype).tobytes()}

    adam = blob("first_moments", "f4") | blob("second_moments", "f4") | blob("param_steps", "u4")
    optimizer = {"optimizer": {"nested": adam | {"current_step": 4}}}
    (tmp_path / "snapshot").write_bytes(
        message_pack(snapshot_of(np.array(source.params)) | optimizer)
    )
    trainer = new_trainer(0, config)
    trainer.import_snapshot(tmp_path / "snapshot")
    assert np.array_equal(trainer.inference_params, source.params)
    assert np.array_equal(trained(trainer, 2).params, trained(source, 2).params)
    assert trainer.update_count() == 6


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: message_pack(good | {"n_params": 5}), r"is 5, but this config has \d+"),
        (lambda good: message_pack(good | {"params_binary": b"abcd"}), "has 4 bytes, not"),
        (lambda good: message_pack(good | {"params_type": "double"}), 'must be "__half" or'),
        (lambda good: message_pack(good)[:-9], "not valid MessagePack"),
        (lambda good: gzip.compress(message_pack(good))[:-30], "truncated"),
        (lambda good: as_text(good | {"params_binary": {"bytes": [256]}}), "256, which is no byte"),
        (lambda _: b"\x81\xa1a" * 100_000, "nested more than 64"),
        (lambda _: b"", "not valid JSON"),
    ],
)
def test_a_faulty_snapshot_is_refused_and_changes_nothing(tmp_path, spoil, message):
    trainer = new_trainer(1)
    before = np.array(trainer.params)
    (tmp_path / "snapshot").write_bytes(spoil(snapshot_of(2 * before)))
    with pytest.raises(treadle.FormatError, match=message):
        trainer.import_snapshot(tmp_path / "snapshot")
    assert np.array_equal(trainer.params, before)
