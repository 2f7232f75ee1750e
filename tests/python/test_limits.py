"""Files beyond the limits of docs/limits.md are refused by a program that may allocate 200 MB."""

import gzip
import json
import os
import resource
import shutil
import struct
import zlib

import numpy as np
import pytest

import treadle
from support.jpeg import jpeg_of
from support.png import png
from support.processes import run
from support.pytorch_files import archive, saved, tensor
from support.served_models import write_chat_model
from support.tiny import RECIPES

MEBIBYTE = 2**20
# The allocator reserves a segment for the weights, and touches little of it.
MEMORY = 200_000_000 + 64 * MEBIBYTE
WORDS = {"unk_token": "a", "vocab": {"a": 3}}


def zeros(count):
    return b"[" + b"0," * count + b"0]"


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def tokenizer(**parts):
    return {"tokenizer.json": json.dumps({"model": WORDS} | parts).encode()}


def chained(key, stage, count=64):
    return {"type": "Sequence", key: [stage] * count}


def replacing(content, **pattern):
    return {"type": "Replace", "pattern": pattern, "content": content}


def llama(**sizes):
    config = RECIPES["llama-untied"].config | {"vocab_size": 8} | sizes
    return {"config.json": json.dumps(config).encode()}


def older(name, content):
    """A tokenizer of this file alone."""
    return {"tokenizer.json": None, "tokenizer_config.json": None, name: content}


def pytorch(content):
    return {"model.safetensors": None, "pytorch_model.bin": content}


def pickle(instructions):
    return pytorch(archive({"data.pkl": instructions + b"."}))


def model_bin(content):
    return {"model.safetensors": None, "model.bin": struct.pack("<I", 1) + content}


def template(source):
    return {"chat_template.jinja": source.encode()}


def looping(first, step):
    loop = f"{{% for _ in range(99999) %}}{{% set n.x = {step} %}}{{% endfor %}}"
    return template(f"{{% set n = namespace(x={first}) %}}{loop}")


def shared_data():
    numbers = np.zeros(4 * MEBIBYTE, np.float32)
    transposed = tensor(numbers, (2048, 2048), (1, 2048))
    return pytorch(saved({str(index): transposed for index in range(17)}))


def framed(ids, count):
    single = [{"SpecialToken": {"id": "s"}}] * count + [{"Sequence": {"id": "A"}}]
    special = {"s": {"ids": [3] * ids}}
    return {"type": "TemplateProcessing", "single": single, "special_tokens": special}


def spaces_as(*signs):
    stages = [{"type": "Metaspace", "replacement": sign} for sign in signs]
    return {"type": "Sequence", "pretokenizers": stages}


# A part of the error, and the files that differ from a good model's. None removes a file, and a
# number is the size of one that holds only zeros.
EXCESSES = {
    "JSON bytes": ("the limit is 134217728", lambda: {"config.json": 128 * MEBIBYTE + 1}),
    "JSON values": ("4194304 values", lambda: {"config.json": zeros(16 * MEBIBYTE)}),
    "JSON values after a comment": (
        "4194304 values",
        lambda: {"tokenizer.json": b'/* " */ // "\n' + zeros(4 * MEBIBYTE)},
    ),
    "JSON string": (
        "limit of 16777216 bytes",
        lambda: {"config.json": b'"' + b'\\"a' * (6 * MEBIBYTE) + b'"'},
    ),
    "JSON space": ("no string or number", lambda: {"config.json": b"\n" * 32 * MEBIBYTE + b"x"}),
    "JSON comment": ("no string or number", lambda: {"config.json": b"/*" + b"1\n" * 2**24}),
    "JSON number": ("no string or number", lambda: {"config.json": b"1" * 32 * MEBIBYTE}),
    "JSON depth": ("64 levels", lambda: {"config.json": b"[" * MEBIBYTE}),
    "header bytes": (
        "the limit is 8388608",
        lambda: {"model.safetensors": struct.pack("<Q", 2**40) + b"{}"},
    ),
    "header values": (
        "2097152 values",
        lambda: {"model.safetensors": safetensors(b'{"a":%b}' % zeros(3 * MEBIBYTE))},
    ),
    "tensor bytes": (
        "but the file has",
        lambda: {
            "model.safetensors": safetensors(
                b'{"a":{"dtype":"U8","shape":[%d],"data_offsets":[0,%d]}}' % (2**40, 2**40)
            )
        },
    ),
    "shard": (
        "isn't a file in the model's folder",
        lambda: {
            "model.safetensors": None,
            "model.safetensors.index.json": b'{"weight_map": {"a": "b/../../c"}}',
        },
    ),
    "size in a config": ("between 1 and 16777216", lambda: llama(hidden_size=2**24 + 1)),
    "pickle bytes": ("8388608 bytes", lambda: pickle(b"\x80\x02" * (5 * MEBIBYTE))),
    "pickle values": ("1048576 values", lambda: pickle(b"N" + b"\x85" * (2 * MEBIBYTE))),
    "pickle memo": ("entries in its memo", lambda: pickle(b"Nr\xff\xff\xff\xff")),
    "pickle depth": ("levels of nesting", lambda: pickle(b"(" * MEBIBYTE)),
    "shared data": ("16 times the file's size", shared_data),
    "variables": ("the limit is 65536", lambda: model_bin(b"\xff" * 4)),
    "lines of a vocabulary": ("4194304 lines", lambda: older("vocab.txt", b"a\n" * (2**22 + 1))),
    "bytes of a vocabulary": ("the limit is 134217728", lambda: older("vocab.txt", 2**30)),
    "bytes of all tokens": (
        "33554432 bytes in all",
        lambda: older("vocab.txt", (b"a" * 4096 + b"\n") * 8193),
    ),
    "pieces": ("4194304 pieces", lambda: older("spiece.model", b"\n\x03\n\x01a" * (2**22 + 1))),
    "token": ("the limit is 4096", lambda: tokenizer(model={"vocab": {"a" * 4097: 0}})),
    "token id": ("and 4194303", lambda: tokenizer(model={"vocab": {"a": 2**22}})),
    "stages": ("64 stages", lambda: tokenizer(decoder=chained("decoders", {"type": "Fuse"}, 65))),
    "affix": (
        "longer than 64 bytes",
        lambda: tokenizer(model=WORDS | {"continuing_subword_prefix": "#" * 65}),
    ),
    "frame": ("1024 tokens", lambda: tokenizer(post_processor=framed(1000, 100_000))),
    "expression": (
        "the limit is 65536",
        lambda: tokenizer(normalizer=replacing("", Regex="a?" * 40_000)),
    ),
    "backtracking": (
        "regular expression failed",
        lambda: tokenizer(normalizer=replacing("", Regex=r"(?:.|.)*\d")),
    ),
    "normalizers": (
        "32 times as long",
        lambda: tokenizer(normalizer=chained("normalizers", replacing("aa", String="a"))),
    ),
    "splitters": (
        "32 times as long",
        lambda: tokenizer(pre_tokenizer=spaces_as(*["b b", "c c"] * 32)),
    ),
    "decoders": (
        "32 times as long",
        lambda: tokenizer(decoder=chained("decoders", replacing("aa", Regex=""))),
    ),
    "template": ("the limit is 262144", lambda: template("a" * 2**19)),
    "template's string": ("bytes in a string", lambda: template("{{ 'a' * 9999 * 9999 }}")),
    "template's list": ("bytes made in all", lambda: template("{{ [1] * 10 ** 15 }}")),
    "template's joined lists": ("items in a list", lambda: looping("[1]", "n.x + n.x")),
    "template's held strings": (
        "bytes made in all",
        lambda: looping("[]", "n.x + ['a' * 999 * 9999]"),
    ),
    "template's letters": (
        "bytes made in all",
        lambda: template("{{ ('a' * 999 * 9999) | list }}"),
    ),
    "template's steps": ("steps", lambda: looping("0, r=range(99999)", "-1 in n.r")),
    "template's rounding": ("steps", lambda: looping("0", "1e308 | round(22)")),
    "template's escapes": (
        "steps",
        lambda: template("{{ ('\\n' * 999 * 5000) | tojson | length }}"),
    ),
}


@pytest.fixture(scope="module")
def good_model(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("good"))


def spoiled(good_model, folder, files):
    shutil.copytree(good_model, folder)
    for name, content in files.items():
        if content is None:
            (folder / name).unlink()
        elif isinstance(content, int):
            (folder / name).touch()
            os.truncate(folder / name, content)
        else:
            (folder / name).write_bytes(content)
    return folder


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))


def chat_in_little_memory(program, folder):
    flags = ["--device", "cpu", "--threads", 1, "--max-new-tokens", 2]
    return run(
        program, "chat", "--model", folder, *flags, stdin="a a " * 9, preexec_fn=limit_memory
    )


def test_a_good_model_runs_in_that_memory(program, good_model):
    assert chat_in_little_memory(program, good_model).status == 0


@pytest.mark.parametrize("excess", EXCESSES)
def test_a_models_file_beyond_a_limit_is_refused(program, good_model, tmp_path, excess):
    complaint, files = EXCESSES[excess]
    folder = spoiled(good_model, tmp_path / "model", files())
    errors = chat_in_little_memory(program, folder).errors
    shutil.rmtree(folder)
    assert complaint in errors


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (lambda: gzip.compress(bytes(32 * MEBIBYTE)), "bytes that it may"),
        (lambda: b"\x81\xa1a\xdd" + struct.pack(">I", 2**22) + bytes(2**22), "2097152 values"),
        (lambda: b"\n" * 5 * MEBIBYTE, "no string or number"),
    ],
    ids=["gzip", "MessagePack", "JSON"],
)
def test_a_snapshot_beyond_a_limit_is_refused(tmp_path, content, complaint):
    (tmp_path / "snapshot").write_bytes(content())
    trainer = treadle.fields.Trainer(2, 1, {"encoding": {"otype": "Identity"}})
    with pytest.raises(treadle.FormatError, match=complaint):
        trainer.import_snapshot(tmp_path / "snapshot")


PIXELS = np.zeros((8, 8, 3), np.uint8)
SIDE = 11_000


def huge_jpeg(scans):
    """Only its header is of a huge image."""
    data = jpeg_of(PIXELS, progressive=True)
    data = data.replace(struct.pack(">BHH", 8, 8, 8), struct.pack(">BHH", 8, SIDE, SIDE), 1)
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * (scans - 9) + data[-2:]


def fit_in_little_memory(program, path, content, size=0):
    """Zeros fill the file up to `size`."""
    path.write_bytes(content)
    os.truncate(path, max(size, len(content)))
    flags = ["--device", "cpu", "--threads", 1, "--steps", 1, "--batch-size", 64]
    return run(program, "fit", path, *flags, cwd=path.parent, preexec_fn=limit_memory)


@pytest.mark.parametrize(
    ("content", "size", "complaint"),
    [
        (png(PIXELS), 2**30 + 1, "the limit is 1073741824"),
        (b"a film", 2**30, "neither a PNG nor a JPEG"),
        (png(PIXELS, size=(20_000, 20_000)), 2**30, "the limit is 134217728"),
        (png(PIXELS, size=(SIDE, SIDE)), 0, "truncated"),
        (huge_jpeg(9), 0, "truncated"),
        (huge_jpeg(201), MEBIBYTE, "more than 200 scans"),
    ],
    ids=["bytes", "no image", "pixels", "PNG's header", "JPEG's header", "scans"],
)
def test_an_image_beyond_a_limit_is_refused(program, tmp_path, content, size, complaint):
    assert complaint in fit_in_little_memory(program, tmp_path / "image", content, size).errors


def test_a_pngs_text_is_not_inflated(program, tmp_path):
    text = (b"zTXt", b"key\0\0" + zlib.compress(b"a" * 7 * MEBIBYTE))
    assert (
        fit_in_little_memory(program, tmp_path / "a", png(PIXELS, chunks=[text] * 50)).status == 0
    )


def test_the_config_in_a_saved_field_is_limited_too(tmp_path):
    header = {"version": 1, "input_dims": 2, "output_dims": 1, "legacy_indexing": False}
    metadata = {"field": json.dumps(header), "field.config": zeros(MEBIBYTE).decode()}
    treadle.save(tmp_path / "field", {}, metadata)
    with pytest.raises(treadle.FormatError, match="1048576 values"):
        treadle.fields.Trainer.load(tmp_path / "field")


def test_a_templates_variables_are_limited_in_number(good_model):
    render, chat = treadle.Tokenizer(good_model).render_chat, [{"role": "user", "content": ""}]
    with pytest.raises(treadle.ArgumentError, match="262144 values"):
        render(chat, variables={"x": [0] * 2**18})


def test_a_long_key_is_not_copied_for_each_element(good_model):
    """That would come to two terabytes."""
    render, chat = treadle.Tokenizer(good_model).render_chat, [{"role": "user", "content": ""}]
    variables = {"x": {"k" * (10 * MEBIBYTE): [0] * 200_000}}
    source = "{{ x.values() | first | length }}"
    assert render(chat, chat_template=source, variables=variables) == "200000"
