"""Tokenizers with every kind of stage and file, and templates with every construct."""

import ast
import base64
import struct
from collections.abc import Iterator
from typing import Any

from fuzz.bundles import ROOT, Files
from support.chats import STYLES
from support.tiny import vocabularies

_TEXT = "Ab ab. é<s> 12 日本 <x>a\u0301 \ufdfa It 's>>de<<"
_TOKENS = ["<unk>", "<s>", "</s>", "<pad>", "<mask>", "a", "b", "ab", "▁", "Ġ", "##b", "<0xC3>"]
_TOKENS += ["[UNK]", "[CLS]", "[SEP]", "<|startoftranscript|>", "<|notimestamps|>", "eng_Latn"]
_IDS = {token: index for index, token in enumerate(_TOKENS)}
_MODELS: list[dict[str, Any]] = [
    {"type": "BPE", "vocab": _IDS, "merges": ["a b"], "unk_token": "<unk>", "fuse_unk": True},
    {"vocab": _IDS, "merges": [["a", "b"]], "byte_fallback": True, "end_of_word_suffix": ""},
    {"type": "Unigram", "unk_id": 0, "vocab": [[token, -1.5] for token in _TOKENS]},
    {"type": "WordPiece", "vocab": _IDS, "unk_token": "[UNK]", "continuing_subword_prefix": "##"},
    {"type": "WordLevel", "vocab": _IDS, "unk_token": "<unk>"},
]
# A trie whose root leads from "a" to the first replacement.
_UNITS = [0x60 << 10, ord("a") | 1 << 8 | 3 << 10, 1 << 31]
_CHARACTER_MAP = base64.b64encode(struct.pack("<4I", 12, *_UNITS) + b"b\0").decode()
_METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}
_REPLACE = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}


def _plain(names: str) -> list[dict[str, Any]]:
    return [{"type": name} for name in names.split()]


_NORMALIZERS = [
    *_plain("NFC NFKD BertNormalizer StripAccents Lowercase ByteLevel Nmt"),
    {"type": "Strip", "strip_left": True, "strip_right": True},
    {"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"Regex": " {2,}|(?<=a)b*"}, "content": "▁"},
    {"type": "Precompiled", "precompiled_charsmap": _CHARACTER_MAP},
]
_SPLITTERS = [
    *_plain("ByteLevel Whitespace Punctuation Digits WhitespaceSplit BertPreTokenizer"),
    {"type": "Split", "pattern": {"Regex": r"\p{L}+|\s+(?!\S)"}, "behavior": "MergedWithNext"},
    {"type": "CharDelimiterSplit", "delimiter": "."},
    _METASPACE,
]
_DECODERS = [
    *_plain("ByteLevel ByteFallback Fuse"),
    _REPLACE,
    {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    {"type": "BPEDecoder", "suffix": "b"},
    {"type": "WordPiece"},
    _METASPACE,
]
_FRAMES = [
    vocabularies.llama()["tokenizer.json"]["post_processor"],
    {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
    {"type": "Sequence", "processors": _plain("ByteLevel")},
]
_CLASSES = "Marian GPT2 Roberta Whisper Bert T5 XLMRoberta Llama Pegasus Camembert MBart M2M100"
_SETTINGS = {"clean_up_tokenization_spaces": True, "extra_ids": 2, "offset": 3}
_TEMPLATE = {"chat_template": "{{ bos_token }}<x>{{ messages[1].content }}"}


def _described(index: int) -> dict[str, Any]:
    def sequence(key: str, stages: list[dict[str, Any]]) -> dict[str, Any]:
        return {"type": "Sequence", key: [stages[(index + step) % len(stages)] for step in (0, 1)]}

    flags = {"lstrip": True, "rstrip": True, "single_word": index % 2 == 0, "normalized": True}
    return {
        "model": _MODELS[index % len(_MODELS)],
        "normalizer": sequence("normalizers", _NORMALIZERS),
        "pre_tokenizer": sequence("pretokenizers", _SPLITTERS),
        "decoder": sequence("decoders", _DECODERS),
        "post_processor": _FRAMES[index % len(_FRAMES)],
        "added_tokens": [{"id": 30, "content": "<x>", **flags}, {"id": 1, "content": "<s>"}],
    }


def tokenizer() -> Iterator[Files]:
    for index in range(len(_NORMALIZERS)):
        yield {"text": _TEXT, "tokenizer.json": _described(index), "chat_template.json": _TEMPLATE}
    pieces = vocabularies.marian()["target.spm"]
    older: dict[str, Files] = {
        "Marian": {"source.spm": pieces, "target.spm": pieces, "vocab.json": _IDS},
        "GPT2 Roberta Whisper": {"vocab.json": _IDS, "merges.txt": "#version\na b\n"},
        "Bert": {"vocab.txt": "\r\n".join(_TOKENS), "added_tokens.json": {"<x>": 30}},
        "T5 Pegasus": {"spiece.model": pieces, "special_tokens_map.json": {"pad_token": "<pad>"}},
        "XLMRoberta Camembert MBart": {"sentencepiece.bpe.model": pieces},
        "M2M100": {"sentencepiece.bpe.model": pieces, "vocab.json": _IDS},
        "Llama": {"tokenizer.model": pieces},
    }
    for name in (*_CLASSES.split(), "Nllb"):
        settings = _SETTINGS | _TEMPLATE | {"tokenizer_class": f"{name}Tokenizer"}
        common = {"text": _TEXT, "tokenizer_config.json": settings}
        yield from (common | files for names, files in older.items() if name in names.split())
        yield from (common | {"tokenizer.json": _described(index)} for index in (0, 2, 3))
    numbered = {"added_tokens_decoder": {"30": {"content": "<x>", "special": True}}}
    wide = "\n".join(_TOKENS).encode("utf-16")
    yield {"text": _TEXT, "vocab.txt": wide, "tokenizer_config.json": numbered}


def chat_template() -> Iterator[Files]:
    people = [{"name": "bo", "age": 7}, {"name": "Al", "age": 3}]
    variables = {"s": " Éß t🙂\n", "n": [3, 1, 2], "d": {"b": 0.5, "A": [None]}, "people": people}
    # The samples that are compared with Jinja2: whole templates, and a text of expressions.
    tests = ast.parse((ROOT / "tests/python/test_chat_templates.py").read_text("utf-8"))
    texts = [str(node.value) for node in ast.walk(tests) if isinstance(node, ast.Constant)]
    samples = [text for text in texts if text.startswith(("{%", "{{"))]
    samples += [f"{{{{ {line} }}}}" for line in max(texts, key=len).strip().splitlines()]
    for template in (*STYLES.values(), *samples):
        yield {"template": template, "variables.json": variables}
