"""Damaged and hostile CTranslate2 models, and those that ask for what Treadle can't do."""

import copy
import re
import struct

import numpy as np
import pytest

import treadle
from support import model_bin

ATTENTION = "decoder/layer_1/self_attention"
LONG_TABLE = np.zeros((131075, 1), "f4")
MATRIX = "decoder/layer_0/ffn/linear_1"


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    names = ("marian", "llama", "whisper")
    return {name: getattr(model_bin, name)(tmp_path_factory.mktemp(name)) for name in names}


@pytest.fixture
def attempt(converted):
    """`attempt(family, edit, **files)` loads a model that `edit` changed, with other files."""

    def load(family, edit=None, files=None):
        original, model = copy.deepcopy(converted[family])
        if edit:
            edit(model)
        task = {"marian": "Translator", "llama": "Generator", "whisper": "Transcriber"}[family]
        contents = model.contents() | (files or {})
        contents = {name: content for name, content in contents.items() if content is not None}
        return getattr(treadle, task)("m", files=contents, tokenizer=original)

    return load


def header(*parts):
    return struct.pack("<IH", 6, 16) + b"TransformerSpec\0" + struct.pack("<I", 7) + b"".join(parts)


def variable(shape, dtype, size):
    sizes = struct.pack(f"<B{len(shape)}IBI", len(shape), *shape, dtype, size)
    return header(struct.pack("<IH", 1, 2), b"w\0", sizes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the version needs bytes up to 4 but the file has 0"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"lmgg" + bytes(100), "not a CTranslate2 model"),
        (struct.pack("<IH", 6, 3) + b"abc", "the spec's name, at byte 4, is not a name"),
        (header(b"\xff\xff\xff\xff"), "the number of variables is 4294967295"),
        (variable([1] * 200, 0, 4), '"w" has 200 axes'),
        (variable([2], 9, 8), "unknown dtype 9"),
        (variable([2**32 - 1] * 3, 0, 4), "impossible shape"),
        (variable([2**16, 2**14], 0, 0), "has 0 bytes, but float32 of shape"),
        (variable([2**15, 2**14], 0, 2**31), "needs bytes up to 2147483"),
        (header(bytes(8), b"more"), "4 bytes follow the model's end"),
        (header(bytes(8)), "the encoder has 0 layers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named(attempt, content, message):
    with pytest.raises(treadle.FormatError, match=rf"m/model\.bin: .*{re.escape(message)}"):
        attempt("marian", files={"model.bin": content})


def test_a_file_that_is_cut_anywhere_is_incomplete(converted):
    content = converted["llama"][1].serialized()
    for size in [*range(120), *range(120, len(content), 4999), len(content) - 1]:
        with pytest.raises(treadle.FormatError, match="the download may be incomplete"):
            treadle.Generator("m", files={"model.bin": content[:size]})


def test_damage_outside_the_weights_ends_in_an_error_or_a_model_that_runs(converted):
    original, model = converted["llama"]
    contents, random = model.contents(), np.random.default_rng(0)
    content = contents["model.bin"]
    # The bytes after each name are its sizes, and an attribute's value.
    ends = [match.end() for match in re.finditer(rb"decoder/[\w/]+\0", content)]
    refused = 0
    for _ in range(150):
        damaged = bytearray(content)
        position = min(random.choice(ends) + random.integers(-3, 14), len(content) - 1)
        damaged[position] = random.choice([0, 1, 2, 127, 128, 255])
        files = contents | {"model.bin": bytes(damaged)}
        try:
            treadle.Generator("m", files=files, tokenizer=original).logits([3, 4, 5])
        except treadle.Error:
            refused += 1
    assert 75 < refused < 150


def setting(scope, **values):
    return lambda model: model.set(scope, **values)


def in_config(**values):
    return lambda model: model.files["config.json"].update(values)


def int8_with_scale(scale):
    def edit(model):
        model.quantize("int8")
        del model.variables[f"{MATRIX}/weight_scale"]
        if scale is not None:
            model.set(MATRIX, weight_scale=np.array(scale, np.float32))

    return edit


def many_copies(model):
    """Pairs of a few matrices, each of which would have to be packed anew."""
    model.variables |= {f"stock/{i}/weight": np.full((4000, 60), i, "f4") for i in range(8)}
    model.variables["stock/down/weight"] = np.ones((60, 4000), "f4")
    first = [name for name in model.variables if name.startswith("decoder/layer_0/")]
    for index in range(2, 66):
        model.aliases |= {name.replace("layer_0", f"layer_{index}"): name for name in first}
        parts = {"0": index % 8, "0_noact": index // 8 % 8, "1": "down"}
        for part, stock in parts.items():
            alias = f"decoder/layer_{index}/ffn/linear_{part}/weight"
            model.aliases[alias] = f"stock/{stock}/weight"


@pytest.mark.parametrize(
    ("family", "edit", "message"),
    [
        ("llama", lambda m: m.variables.pop(f"{MATRIX}/weight"), 'linear_1/weight" is missing'),
        ("llama", setting(MATRIX, weight=np.ones((60, 82), "f4")), "calls for [60, 83]"),
        ("llama", setting(MATRIX, bias=np.ones(3, "f4")), "has shape [3]"),
        ("llama", setting(MATRIX, weight=np.ones((60, 83), "i4")), "config.json says is AWQ"),
        ("llama", int8_with_scale(None), 'weight_scale" is missing'),
        ("llama", int8_with_scale([1, 2]), "must hold 1 or 60 real numbers"),
        ("llama", int8_with_scale(0), "must be above 0"),
        ("llama", setting("decoder", num_heads=0), "is 0, but must be 1 to"),
        ("llama", setting("decoder", num_heads=8), "100 rows, which aren't 12 heads of one size"),
        ("llama", setting("decoder", num_heads=6.0), "must be a whole number"),
        ("llama", setting(ATTENTION, num_heads_kv=4), "must divide the 6 heads"),
        ("llama", setting(ATTENTION, head_dim=2**31 - 1), "10 heads of the stated size"),
        ("llama", setting(ATTENTION, rotary_dim=12), "an even part of a head of 10"),
        ("llama", setting(ATTENTION, queries_scale=float("nan")), "must be finite"),
        ("llama", setting(ATTENTION, relative_position_keys=LONG_TABLE), "rows, up to 131073"),
        ("llama", in_config(layer_norm_epsilon="small"), "layer_norm_epsilon"),
        ("llama", lambda m: m.aliases.update(a="b"), '"a" is an alias of "b", which is missing'),
        ("llama", lambda m: m.aliases.update({f"{MATRIX}/weight": "decoder/activation"}), "twice"),
        ("llama", many_copies, "many times the weights that it holds"),
        ("llama", lambda m: m.files["vocabulary.json"].pop(), "but model.bin has weights for"),
        ("llama", lambda m: m.files["vocabulary.json"].append(3), "vocabulary.json"),
        ("marian", setting("decoder", alignment_layer=3), "one of the decoder's 3 layers"),
        ("marian", setting("decoder", alignment_heads=3), "must be 0 to 2"),
        ("marian", lambda m: m.files.update({"vmap.txt": "a\tb\nc d\n"}), "vmap.txt: line 2"),
        ("whisper", in_config(suppress_ids=[10**6]), '"suppress_ids" holds 1000000'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_contradicts_itself_is_refused(attempt, family, edit, message):
    with pytest.raises(treadle.FormatError, match=re.escape(message)):
        attempt(family, edit)


def with_two_factors(model):
    model.aliases["encoder/embeddings_1/weight"] = "decoder/embeddings/weight"


@pytest.mark.parametrize(
    ("family", "edit", "message"),
    [
        ("llama", lambda m: setattr(m, "version", 7), "binary version 7 is too new"),
        ("llama", lambda m: setattr(m, "revision", 9), "revision 9 of TransformerDecoderSpec"),
        ("llama", lambda m: setattr(m, "spec", "SileroSpec"), '"SileroSpec" is not supported'),
        ("llama", setting(ATTENTION, output_gate=True), 'output_gate" is a variable that'),
        ("llama", setting("decoder", activation=7), "is 7, an unknown activation"),
        ("llama", setting(ATTENTION, rotary_scaling_type=3), "an unknown scaling"),
        ("llama", setting(ATTENTION, rotary_dim=-1), "all layers must rotate, or none"),
        ("marian", with_two_factors, "needs factors with each source token"),
        ("marian", in_config(decoder_start_token=None), "the token that each output starts from"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_refused(attempt, family, edit, message):
    with pytest.raises(treadle.UnsupportedError, match=re.escape(message)):
        attempt(family, edit)


@pytest.mark.parametrize(
    ("name", "message"),
    [("model.bin", "no model.bin"), ("config.json", "no config"), ("vocabulary.json", "no vocab")],
)
def test_a_missing_file_is_named(attempt, name, message):
    with pytest.raises(FileNotFoundError, match=message):
        attempt("llama", files={name: None})
