"""CTranslate2's model folders, run by the classes and commands that take text or audio."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import treadle
from support import model_bin
from support.measures import relative_error
from support.processes import python, run
from support.resources import data_path
from support.subject import load
from support.tiny import vocabularies

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")

TEXT = "The house is in the north."
IDS = [5, 17, 9, 30, 22, 8, 41]
SAMPLES = ["v1/aren-transliteration", "v1/aren-transliteration-i16"]
SAMPLES += [f"v2/aren-transliteration{suffix}" for suffix in ("", "-i16", "-i8")]


@pytest.fixture
def marian(tmp_path):
    return model_bin.marian(tmp_path / "original")


@pytest.fixture
def llama(tmp_path):
    return model_bin.llama(tmp_path / "original")


def translator_logits(folder, **options):
    return load("Translator", folder, **options).logits(IDS, IDS[::-1])


@pytest.fixture(scope="module")
def letters(tmp_path_factory):
    """A tokenizer for the samples, with a token for each letter and ids of its own."""
    sample = data_path(f"ctranslate2/{SAMPLES[0]}")
    words = " ".join(path.read_text("utf-8") for path in sample.glob("*_vocabulary.txt")).split()
    ids = {token: index for index, token in enumerate(["<unk>", *sorted(set(words))])}
    folder = tmp_path_factory.mktemp("letters")
    model = {"type": "BPE", "vocab": ids, "merges": [], "unk_token": "<unk>"}
    parts = {"model": model, "decoder": {"type": "Fuse"}}
    (folder / "tokenizer.json").write_text(json.dumps(parts))
    return str(folder)


@pytest.mark.parametrize("compute_type", ["float32", "int8"])
@pytest.mark.parametrize("sample", SAMPLES)
def test_each_sample_transliterates(letters, sample, compute_type):
    folder = data_path(f"ctranslate2/{sample}")
    translator = load("Translator", folder, compute_type, tokenizer=letters)
    assert translator.translate("آتزمون").text == "atzmon"


def test_a_sample_gives_ctranslate2s_scores(letters):
    translator = load("Translator", data_path(f"ctranslate2/{SAMPLES[2]}"), tokenizer=letters)
    results = translator.translate(["آزا", "آتشيسون"])
    assert [result.text for result in results] == ["azza", "achison"]
    scores = translator.score(["آتزمون", "آتشيسون"], ["atzmon", "achison"])
    expected = (
        [0.106023, 0.065410, 0.056002, 0.447953, 0.230714, 0.092184, 0.063463],
        [0.072660, 0.300309, 0.181187, 0.395671, 0.025631, 0.123466, 0.002034, 0.012639],
    )
    for score, losses in zip(scores, expected, strict=True):
        np.testing.assert_allclose(score.log_probs, -np.array(losses), rtol=1e-4, atol=2e-6)


def test_a_translator_matches_its_checkpoint(marian, tmp_path):
    original, model = marian
    ours = load("Translator", model.write(tmp_path / "model"), tokenizer=original)
    theirs = load("Translator", original)
    assert relative_error(ours.logits(IDS, IDS), theirs.logits(IDS, IDS)) < 1e-5
    score, expected = (each.score(TEXT, "in the south") for each in (ours, theirs))
    assert score.token_ids == expected.token_ids
    np.testing.assert_allclose(score.log_probs, expected.log_probs, atol=1e-4)


def test_a_generator_matches_its_checkpoint(llama, tmp_path):
    original, model = llama
    folder = model.write(tmp_path / "model")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(f"{original}/{name}", folder)
    ours, theirs = load("Generator", folder), load("Generator", original)
    assert relative_error(ours.logits(IDS), theirs.logits(IDS)) < 1e-5
    result, expected = (each.generate(TEXT, max_new_tokens=20) for each in (ours, theirs))
    assert (result.text, result.token_ids) == (expected.text, expected.token_ids)


def test_a_transcriber_matches_its_checkpoint(tmp_path):
    original, model = model_bin.whisper(tmp_path / "original")
    samples = np.random.default_rng(0).uniform(-0.3, 0.3, 32000).astype(np.float32)
    options = {"temperature": 0, "beam_size": 1, "skip_silence": False, "word_timestamps": True}
    result, expected = (
        load("Transcriber", folder, tokenizer=original).transcribe(samples, **options)
        for folder in (model.write(tmp_path / "model"), original)
    )
    assert expected.segments[0].words
    assert result == expected


def as_version(model, version):
    """The same translator, as the converters of that time would have written it."""
    variables = dict(model.variables)
    variables |= {name: np.int16(v) for name, v in variables.items() if v.dtype == np.int32}
    tokens = model.files["shared_vocabulary.json"]
    files = {"shared_vocabulary.txt": "".join(f"{token}\r\n" for token in tokens)}
    old = replace(model, version=version, variables=variables, files=files)
    old.set("", with_source_eos=True, with_target_bos=False, with_relative_position=False)
    if version <= 4:
        old.revision = 4
        for name in ("pre_norm", "activation"):
            variables[name] = variables.pop(f"encoder/{name}")
            del variables[f"decoder/{name}"]
    if version == 1:
        old.variables = {tensorflow_name(name): value for name, value in variables.items()}
        old.aliases = {tensorflow_name(a): tensorflow_name(b) for a, b in model.aliases.items()}
    return old


def tensorflow_name(name):
    own = "masked_multi_head" if name.startswith("decoder") else "multi_head"
    name = name.replace("embeddings_0", "embeddings").replace("embeddings/weight", "w_embs")
    parts = {"weight": "kernel", "layer_norm": "LayerNorm", "projection": "dense"}
    parts |= {"linear_0": "conv1d", "linear_1": "conv1d_1", "linear_2": "conv1d_2"}
    parts |= {"self_attention": own, "attention": "multi_head"}
    return "/".join(["transformer", *(parts.get(part, part) for part in name.split("/"))]) + ":0"


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_every_version_gives_the_same_model(marian, tmp_path, version):
    original, model = marian
    model.files["config.json"]["decoder_start_token"] = "</s>"
    old, new = (
        load("Translator", each.write(tmp_path / str(each.version)), tokenizer=original)
        for each in (as_version(model, version), model)
    )
    assert old.score(TEXT, "in the south") == new.score(TEXT, "in the south")


@pytest.mark.parametrize("dtype", ["int8", "int16", "float16", "bfloat16"])
@pytest.mark.parametrize("family", ["marian", "whisper"])
def test_stored_types_give_the_values_that_they_stand_for(tmp_path, family, dtype):
    original, model = getattr(model_bin, family)(tmp_path / "original")
    exact = replace(model, variables=model.quantize(dtype))
    task, source = ("Translator", IDS) if family == "marian" else ("Transcriber", np.zeros(800))
    stored, expected = (
        load(task, each.write(tmp_path / name), tokenizer=original).logits(source, IDS)
        for name, each in (("stored", model), ("exact", exact))
    )
    np.testing.assert_array_equal(stored, expected)
    assert dtype in treadle.inspect(tmp_path / "stored").stored_dtypes


def pack_nibbles(levels, order):
    groups = levels.reshape(len(levels), -1, 8)[..., order].astype(np.uint32)
    return (groups << np.arange(0, 32, 4, dtype=np.uint32)).sum(-1, dtype=np.uint32).view(np.int32)


@pytest.mark.parametrize("layout", [1, 2], ids=["gemm", "gemv"])
def test_awq_weights_give_the_values_that_they_stand_for(llama, tmp_path, layout):
    original, model = llama
    random, inner, group = np.random.default_rng(0), 64, 12 if layout == 1 else 8
    for part in ("0", "0_noact"):
        name = f"decoder/layer_1/ffn/linear_{part}/weight"
        model.variables[name] = model.variables[name][:inner]
    # Only the depth of this matrix is packed in one layout, and only its outputs in the other.
    name = "decoder/layer_1/ffn/linear_" + ("0" if layout == 1 else "1") + "/weight"
    model.set(
        "decoder/layer_1/ffn/linear_1", weight=random.normal(0, 0.1, (60, inner)).astype("f4")
    )
    outputs, inputs = model.variables[name].shape
    levels = random.integers(0, 16, (outputs, inputs))
    zeros = random.integers(0, 16, (outputs, inputs // group))
    scales = random.uniform(0.01, 0.03, zeros.shape).astype(np.float16)
    exact = (levels - zeros.repeat(group, 1)) * scales.astype(np.float32).repeat(group, 1)
    expected = replace(model, variables=model.variables | {name: exact.astype(np.float32)})
    expected_folder = expected.write(tmp_path / "exact")

    if layout == 1:
        levels, zeros, scales = levels.T, zeros.T, scales.T.copy()
    order = [0, 2, 4, 6, 1, 3, 5, 7] if layout == 1 else list(range(8))
    model.variables[name] = pack_nibbles(levels, order)
    model.variables |= {f"{name}_zero": pack_nibbles(zeros, order), f"{name}_scale": scales}
    model.files["config.json"] |= {"quantization_type": layout, "quantization_group_size": group}
    stored, expected = (
        load("Generator", folder, tokenizer=original).logits(IDS)
        for folder in (model.write(tmp_path / "awq"), expected_folder)
    )
    assert relative_error(stored, expected) < 1e-6


def test_files_may_be_in_memory(marian, tmp_path):
    original, model = marian
    np.testing.assert_array_equal(
        translator_logits("in memory", files=model.contents(), tokenizer=original),
        translator_logits(model.write(tmp_path / "model"), tokenizer=original),
    )


def shuffled(model):
    """The same translator, with its tokens in another order."""
    tokens = model.files["shared_vocabulary.json"]
    order = np.random.default_rng(0).permutation(len(tokens))
    names = ("decoder/embeddings/weight", "decoder/projection/bias")
    return replace(
        model,
        variables=model.variables | {name: model.variables[name][order] for name in names},
        files=model.files | {"shared_vocabulary.json": [tokens[index] for index in order]},
    )


@pytest.mark.parametrize("kept", [["source.spm", "target.spm"], ["vocab.json", "*.spm"]])
def test_pieces_take_the_models_ids(marian, tmp_path, kept):
    original, model = marian
    expected = load("Translator", model.write(tmp_path / "plain"), tokenizer=original)
    folder = shuffled(model).write(tmp_path / "shuffled")
    for path in (path for pattern in kept for path in (tmp_path / "original").glob(pattern)):
        shutil.copy(path, folder)
    ours = load("Translator", folder)
    result, wanted = (each.translate(TEXT, max_new_tokens=12) for each in (ours, expected))
    assert result.text.strip() == wanted.text != ""
    assert result.token_ids != wanted.token_ids
    scores = [each.score(TEXT, "in the south").log_probs for each in (ours, expected)]
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_the_tokenizer_may_be_a_sentencepiece_file(marian, tmp_path):
    original, model = marian
    folder = model.write(tmp_path / "model")
    result, expected = (
        load("Translator", folder, tokenizer=tokenizer).translate(TEXT, max_new_tokens=12)
        for tokenizer in (f"{original}/source.spm", original)
    )
    assert result.token_ids == expected.token_ids


def test_a_missing_or_foreign_tokenizer_is_named(marian, tmp_path):
    folder = marian[1].write(tmp_path / "model")
    with pytest.raises(FileNotFoundError, match="holds no tokenizer; name one with --tokenizer"):
        treadle.Translator(folder)
    foreign = vocabularies.llama()["tokenizer.json"]
    foreign["model"] |= {"vocab": {f"#{index}": index for index in range(200)}, "merges": []}
    (tmp_path / "tokenizer.json").write_text(json.dumps(foreign))
    with pytest.raises(ValueError, match="isn't the model's tokenizer"):
        treadle.Translator(folder, tokenizer=tmp_path / "tokenizer.json")


def test_bare_pieces_are_refused_for_a_model_with_language_tokens(marian, tmp_path):
    original, model = marian
    model.files["shared_vocabulary.json"][5] = "eng_Latn"
    with pytest.raises(ValueError, match="can't give this model its languages"):
        treadle.Translator(model.write(tmp_path / "model"), tokenizer=f"{original}/source.spm")


def test_a_model_in_the_hubs_cache_goes_by_its_name(llama, tmp_path, monkeypatch):
    original, model = llama
    repository, commit = tmp_path / "hub/models--someone--llama-ct2", "a" * 40
    folder = model.write(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    named, local = (load("Generator", m, tokenizer=original) for m in ("someone/llama-ct2", folder))
    np.testing.assert_array_equal(named.logits(IDS), local.logits(IDS))


def test_inspect_counts_tied_weights_once(llama, tmp_path):
    original, model = llama
    info, expected = treadle.inspect(model.write(tmp_path / "model")), treadle.inspect(original)
    assert (info.family, info.task) == ("TransformerDecoderSpec", "generate")
    for name in ("parameters", "weight_bytes", "width", "heads", "decoder_layers"):
        assert getattr(info, name) == getattr(expected, name)


def test_what_needs_a_checkpoint_says_so(llama, tmp_path):
    original, model = llama
    folder = model.write(tmp_path / "model")
    for attempt in (
        lambda: treadle.convert(folder, tmp_path / "converted"),
        lambda: treadle.LoraModel(folder),
        lambda: treadle.Generator(folder, tokenizer=original, adapter=original),
    ):
        with pytest.raises(treadle.UnsupportedError, match="is a CTranslate2 model, which can't"):
            attempt()
    with pytest.raises(ValueError, match="can't translate; use it to generate"):
        treadle.Translator(folder)


def test_the_program_takes_a_tokenizer(program, llama, tmp_path):
    original, model = llama
    command = [program, "generate", TEXT, "--max-new-tokens", 9, "--compute-type", "float32"]
    outcome = run(*command, "--model", model.write(tmp_path / "model"), "--tokenizer", original)
    assert outcome.lines == run(*command, "--model", original).lines


def test_a_quantized_tied_table_is_packed_once_and_never_whole_in_floats(llama, tmp_path):
    original, model = llama
    script = """
        import re
        treadle.Generator(sys.argv[1], tokenizer=sys.argv[2], compute_type="int8", threads=1)
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    # Only the table is wide, and it takes 32 MB.
    rows, width, tokens = 8192, 4096, model.files["vocabulary.json"]
    small = model.write(tmp_path / "small")
    model.files["vocabulary.json"] = tokens + [f"#{i}" for i in range(rows - len(tokens))]
    table = np.resize(np.arange(-125, 126, dtype=np.int8), (rows, width))
    model.set("decoder/embeddings", weight=table, weight_scale=np.full(rows, 100, np.float32))
    model.set("decoder/project_in", weight=np.ones((60, width), np.float32))
    model.set("decoder/project_out", weight=np.ones((width, 60), np.float32))
    before, after = (
        int(run(*python(script, folder, original)).lines[0]) / 1024
        for folder in (small, model.write(tmp_path / "large"))
    )
    assert 32 < after - before < 80  # packing it twice, or a copy in floats, would pass that
