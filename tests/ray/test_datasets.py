"""The tasks over a Ray Data set give what they give when run directly, and survive bad rows."""

import gc
import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import ray
import ray.data

import treadle
from support.processes import python, run
from support.resources import ROOT

pytestmark = [
    pytest.mark.usefixtures("cluster"),
    pytest.mark.filterwarnings("ignore::treadle.Warning"),
]

TALK = ROOT / "samples/talk.mp3"


def test_importing_treadle_leaves_ray_until_it_is_used():
    script = """
        assert "ray" not in sys.modules
        print(treadle.ray.translate.__name__, "ray" in sys.modules)
    """
    assert run(*python(script)).lines == ["translate True"]


def test_translations_are_those_of_a_translator(t5):
    texts = [f"The {number} cats sleep." for number in range(20)] + ["", None]
    options = {"target_language": "de", "beam_size": 2, "max_new_tokens": 7}
    rows = [{"id": index, "line": text} for index, text in enumerate(texts)]
    found = treadle.ray.translate(
        ray.data.from_items(rows, override_num_blocks=3),
        t5,
        column="line",
        output="german",
        actors=2,
        batch_size=4,
        compute_type="float32",
        suppress_tokens=iter([55]),
        **options,
    ).take_all()

    translator = treadle.Translator(t5, compute_type="float32")
    results = translator.translate(texts[:-1], suppress_tokens=[55], **options)
    expected = [(one.text, one.score, one.finish_reason, None) for one in results]
    expected.append((None, None, None, "ArgumentError: the column 'line' is null"))
    names = ["german", "german_score", "german_finish_reason", "german_error"]
    assert sorted(found, key=lambda row: row["id"]) == [
        row | dict(zip(names, values, strict=True))
        for row, values in zip(rows, expected, strict=True)
    ]


def test_an_actor_loads_once_with_a_thread_for_each_cpu(tiny_model, tmp_path):
    model, report = tiny_model("t5"), tmp_path / "report"

    def remove_the_model_and_report(_):
        if Path(model).exists():
            shutil.rmtree(model)
            loaded = [repr(one) for one in gc.get_objects() if type(one) is treadle.Translator]
            cpus = ray.get_runtime_context().get_assigned_resources()["CPU"]
            report.write_text(json.dumps([loaded, cpus]))

    found = treadle.ray.translate(
        ray.data.from_items([{"text": "A cat."}] * 6, override_num_blocks=3),
        model,
        actors=1,
        cpus_per_actor=3,
        batch_size=2,
        max_new_tokens=2,
        on_token=remove_the_model_and_report,
    ).take_all()
    assert [row["translation_error"] for row in found] == [None] * 6
    assert json.loads(report.read_text()) == [[f"treadle.Translator({model!r}, threads=3)"], 3]


def test_a_text_that_the_model_refuses_spares_its_batch_and_the_column_types(tiny_model, tmp_path):
    model = tiny_model("bert")
    # With no special tokens, an empty text has no tokens at all.
    tokenizer = Path(model, "tokenizer.json")
    tokenizer.write_text(json.dumps(json.loads(tokenizer.read_text()) | {"post_processor": None}))
    Path(model, "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    blocks = [["a cat", "two dogs"], ["", "a bird"], [None, ""]]
    tables = [pa.table({"text": pa.array(block, pa.string())}) for block in blocks]
    dataset = ray.data.from_arrow(tables)
    embedded = treadle.ray.embed(dataset, model, actors=1, batch_size=2).materialize()

    schema = {"text": pa.string(), "embedding": pa.list_(pa.float32())}
    schema |= {"embedding_error": pa.string()}
    assert [block.schema for block in ray.get(embedded.to_arrow_refs())] == [pa.schema(schema)] * 3
    embedded.write_parquet(tmp_path)
    rows = pyarrow.parquet.read_table(tmp_path).to_pylist()
    assert len(rows) == 6
    encoder = treadle.Encoder(model)
    errors = {
        "": "ArgumentError: input 1 has no tokens",
        None: "ArgumentError: the column 'text' is null",
    }
    for row in rows:
        assert row["embedding_error"] == errors.get(row["text"])
        if row["text"]:
            np.testing.assert_array_equal(row["embedding"], encoder.embed(row["text"]))
        else:
            assert row["embedding"] is None


@pytest.mark.parametrize("column", ["bytes", "path"])
def test_bad_files_are_reported_and_the_rest_transcribed(whisper, tmp_path, column):
    shutil.copy(TALK, tmp_path)
    (tmp_path / "cut.wav").write_bytes(b"RIFF\x24\0\0\0WAVEfmt ")
    errors = {"cut.wav": "FormatError: "}
    if column == "bytes":
        files = ray.data.read_binary_files(tmp_path, include_paths=True, override_num_blocks=1)
    else:
        errors["absent.wav"] = "NotFoundError: "
        files = ray.data.from_items([{"path": tmp_path / name} for name in [*errors, "talk.mp3"]])
    options = {"language": "en", "word_timestamps": True, "beam_size": 1}
    found = treadle.ray.transcribe(files, whisper, column=column, actors=1, **options).take_all()

    assert sorted(Path(row["path"]).name for row in found) == sorted([*errors, "talk.mp3"])
    rows = {Path(row["path"]).name: row for row in found}
    for name, start in errors.items():
        assert rows[name]["transcript_error"].startswith(start)
        assert rows[name]["transcript"] is rows[name]["transcript_segments"] is None
    expected = asdict(treadle.Transcriber(whisper, threads=1).transcribe(TALK, **options))
    assert "welcome" in expected["text"] and expected["segments"][0]["words"]
    for segment in expected["segments"]:
        del segment["token_ids"]
    talk = rows["talk.mp3"]
    assert (talk["transcript"], talk["transcript_error"]) == (expected.pop("text"), None)
    assert {name: talk[f"transcript_{name}"] for name in expected} == expected
