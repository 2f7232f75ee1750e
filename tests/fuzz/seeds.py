"""Writes the fuzzers' first inputs and dictionaries: python -m fuzz.seeds FOLDER."""

import gzip
import io
import json
import re
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fuzz import model_seeds, text_seeds
from fuzz.bundles import ROOT, Files, bundle, files_in
from support import pytorch_files
from support.served_models import siren_file, write_chat_model
from support.tiny import RECIPES, write_model
from support.tiny.weights import write_checkpoint

FIXTURES = ROOT / "tests/fixtures"


def safetensors() -> Iterator[Files]:
    for path in sorted(FIXTURES.rglob("*.safetensors")):
        yield {"model.safetensors": path.read_bytes()}
    tensors = {"a": np.ones((2, 3), "f4"), "b": np.ones((), "f4"), "c": np.ones((0, 4), "f4")}
    for dtype, shards in (("float32", 1), ("bfloat16", 1), ("float16", 2)):
        with tempfile.TemporaryDirectory() as folder:
            write_checkpoint(Path(folder), tensors, dtype, shards)
            yield files_in(Path(folder))


def pickle() -> Iterator[Files]:
    tensor, numbers = pytorch_files.tensor, np.arange(6, dtype=np.float32)
    wrapper = pytorch_files.named("torch._utils", "_rebuild_parameter")
    untyped = pytorch_files.named("torch._utils", "_rebuild_tensor_v3")
    arguments = (*tensor(numbers).arguments, pytorch_files.named("torch", "uint16"))
    states: list[dict[str, Any]] = [
        {"a": tensor(numbers, (2, 3)), "step": [1.5, None, 2**70, b"x", True, -300]},
        {"a": tensor(numbers, (3, 2), (1, 3)), "b": tensor(numbers, (2, 2), (0, 1), 3)},
        {"a": pytorch_files.Call(wrapper, (tensor(np.array([7])), True, {}))},
        {"a": pytorch_files.Call(untyped, arguments)},
    ]
    for state in states:
        for protocol in (2, 4):
            yield {"pytorch_model.bin": pytorch_files.saved(state, "legacy", protocol)}
            members = pytorch_files.members_of(state, protocol)
            archive = pytorch_files.archive(members | {"byteorder": b"big"})
            # A checksum of zero isn't checked, which lets changes to the pickle through.
            unchecked = re.sub(rb"(?s)(PK\x01\x02.{12}).{4}", rb"\1" + bytes(4), archive)
            yield {"pytorch_model.bin": unchecked}
            yield {"pytorch_model.bin": _as_zip64(unchecked)}


def _as_zip64(archive: bytes) -> bytes:
    body, end = archive[:-22], archive[-22:]
    count, size, offset = struct.unpack("<HII", end[10:20])
    record = struct.pack("<4s28xQQQ", b"PK\x06\x06", count, size, offset)
    return body + record + struct.pack("<4s4xQ4x", b"PK\x06\x07", len(body)) + end


def npy() -> Iterator[Files]:
    for dtype in ("?", "i1", ">i2", "<u4", "<f2", ">f8"):
        for array in (np.ones((2, 3), dtype), np.ones((3, 2), dtype).T, np.ones((0, 2), dtype)):
            for version in ((1, 0), (3, 0)):
                file = io.BytesIO()
                np.lib.format.write_array(file, array, version)
                yield {"array.npy": file.getvalue()}


def idx() -> Iterator[Files]:
    for code, width in ((8, 1), (11, 2), (13, 4), (14, 8)):
        plain = struct.pack(">HBBII", 0, code, 2, 2, 3) + bytes(range(6 * width))
        joined = gzip.compress(plain[:5], mtime=0) + gzip.compress(plain[5:], mtime=0)
        for content in (plain, gzip.compress(plain, 0, mtime=0), joined):
            yield {"array.idx": content}


def request() -> Iterator[Files]:
    decoding = {"max_tokens": 2, "temperature": 0.5, "top_p": 0.9, "top_k": 3, "seed": 1}
    decoding |= {"min_tokens": 1, "repetition_penalty": 1.1, "presence_penalty": 0.5}
    common = decoding | {"stop": ["x"], "logit_bias": {"5": 2}}
    parts = [{"type": "text", "text": "Hi"}]
    chat = {"messages": [{"role": "system", "content": "é"}, {"role": "user", "content": parts}]}
    stream = {"stream": True, "stream_options": {"include_usage": True}}
    bodies: list[tuple[str, dict[str, Any]]] = [
        ("chat/completions", chat | common | {"model": "chat", "n": 2}),
        ("chat/completions", chat | stream | {"logprobs": True, "top_logprobs": 2}),
        ("chat/completions", chat | {"chat_template_kwargs": {"mood": [1.5, {"a": None}]}}),
        ("completions", common | {"prompt": ["a", "b"], "logprobs": 2}),
        ("completions", stream | {"prompt": [[5, 6]], "echo": True, "beam_size": 2}),
        ("embeddings", {"input": ["a", "the b"], "encoding_format": "base64"}),
        ("translate", common | {"input": "A b. C d.", "target_language": "de", "prompt": ""}),
    ]
    for route, body in bodies:
        yield {"head": f"POST /v1/{route} HTTP/1.1\r\nHost: localhost:80\r\n", "body": body}
    chunked = "POST /v1/embeddings HTTP/1.1\r\nTransfer-Encoding: chunked\r\n"
    yield {"head": chunked + "Expect: 100-continue\r\n", "body": 'd\r\n{"input":"a"}\r\n0\r\n\r\n'}
    for line in ("GET /v1/models/ch%61t?a", "GET /v1/models", "HEAD /health", "GET /metrics"):
        yield {"head": f"{line} HTTP/1.0\r\nAuthorization: Bearer a\r\n"}
    yield from _forms()


def _forms() -> Iterator[Files]:
    kind = 'Content-Type: multipart/form-data; boundary="b"\r\n'
    for route, fields in (
        (
            "transcriptions",
            {"response_format": "verbose_json", "timestamp_granularities[]": "word"},
        ),
        ("transcriptions", {"response_format": "srt", "language": "en", "temperature": "0.2"}),
        ("translations", {"stream": "true", "prompt": "a", "model": "transcribe"}),
    ):
        values = {name: value.encode() for name, value in fields.items()}
        body = b"".join(
            b'--b\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
            % (name.encode(), data)
            for name, data in (values | {"file": siren_file(0.002)}).items()
        )
        yield {"head": f"POST /v1/audio/{route} HTTP/1.1\r\n{kind}", "body": body + b"--b--\r\n"}


# For each target, its seeds and the sources whose strings make its dictionary.
TARGETS: dict[str, tuple[Callable[[], Iterator[Files]], list[str]]] = {
    "safetensors": (safetensors, ["src/formats/safetensors.cpp", "src/formats/converted.cpp"]),
    "pickle": (pickle, ["src/formats/pytorch/*.cpp"]),
    "npy": (npy, ["src/formats/npy.cpp"]),
    "idx": (idx, []),
    "model_bin": (model_seeds.model_bin, ["src/*/ctranslate2/*.cpp"]),
    "config": (
        model_seeds.config,
        ["src/models/*.cpp", "src/models/families/*.cpp", "src/fields/*.cpp", "src/*/*config*.cpp"],
    ),
    "tokenizer": (text_seeds.tokenizer, ["src/text/tokenizers/*.cpp"]),
    "chat_template": (text_seeds.chat_template, ["src/text/jinja/*.cpp"]),
    "request": (request, ["apps/server/*.cpp"]),
}


def dictionary(patterns: list[str]) -> str:
    sources = [path.read_text("utf-8") for pattern in patterns for path in ROOT.glob(pattern)]
    words = {word for text in sources for word in re.findall(r'"([A-Za-z_][\w-]{1,40})"', text)}
    return "".join(f"{json.dumps(word)}\n" for word in sorted(words | {"a"}) if word.isascii())


def write_served_models(folder: Path) -> None:
    write_chat_model(folder / "chat", context=64)
    write_model(folder / "translate", "marian")
    write_model(folder / "embed", "bert")
    whisper = RECIPES["whisper"].configured(**model_seeds.NARROW_SEQUENCE_TO_SEQUENCE)
    write_model(folder / "transcribe", whisper)


def main(folder: Path) -> None:
    write_served_models(folder / "models")
    for name, (seeds, patterns) in TARGETS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.dict").write_text(dictionary(patterns))
        for index, files in enumerate(seeds()):
            (folder / name / str(index)).write_bytes(bundle(files))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
