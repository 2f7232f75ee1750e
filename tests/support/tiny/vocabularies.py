"""Small tokenizers of each family's kind. Each function gives the files' contents by name.

Those that take a `size` fill their vocabulary up to it with tokens that no text is split into.
"""

import string
import struct
from typing import Any

Json = dict[str, Any]
Files = dict[str, Any]  # bytes, or a value to save as JSON

# "_" stands for the mark of a word's start.
_MERGES = [
    pair.split("+")
    for line in (
        "_+t _+a h+e i+n r+e o+n _t+he e+r _+s a+t _+w _+o e+n _+c i+t i+s a+n o+r e+s _+b",
        "e+d _+f in+g _+p o+u _a+n a+l a+r _t+o _+m _o+f _+in _+d _+h _an+d i+c a+s l+e",
    )
    for pair in line.split()
]
_CHARACTERS = string.ascii_letters + string.digits + ".,:;!?'-"
_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}

WHISPER_LANGUAGES = ["<|en|>", "<|zh|>", "<|de|>", "<|es|>", "<|ru|>"]
_WHISPER_CONTROLS = "translate transcribe startoflm startofprev nospeech notimestamps"


def _fillers(count: int) -> list[str]:
    return [f"#{index}" for index in range(count)]


def _byte_tokens() -> list[str]:
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    return [chr(code) for code in (*visible, *range(256, 512 - len(visible)))]


def _ids(tokens: list[str]) -> dict[str, int]:
    return {token: index for index, token in enumerate(tokens)}


BYTE_PAIRS = _byte_tokens() + ["".join(pair).replace("_", "Ġ") for pair in _MERGES]
_PIECES = ["▁", *_CHARACTERS, *("".join(pair).replace("_", "▁") for pair in _MERGES)]
# Longer pieces win, and no two ways to split a word tie.
_SCORES = {piece: -5 - (index * 0.618034) % 1 for index, piece in enumerate(_PIECES)}


def whisper_tokens(size: int = 0) -> dict[str, int]:
    added = ["<|endoftext|>", "<|startoftranscript|>", *WHISPER_LANGUAGES]
    added += [f"<|{name}|>" for name in _WHISPER_CONTROLS.split()]
    added += [f"<|{step * 0.02:.2f}|>" for step in range(1501)]
    return _ids([*BYTE_PAIRS, *_fillers(size - len(BYTE_PAIRS) - len(added)), *added])


def _template(before: list[str], after: list[str], ids: dict[str, int]) -> Json:
    def sequence(name: str) -> list[Json]:
        marks = [{"SpecialToken": {"id": token, "type_id": 0}} for token in before + after]
        marks.insert(len(before), {"Sequence": {"id": name, "type_id": 0}})
        return marks

    return {
        "type": "TemplateProcessing",
        "single": sequence("A"),
        "pair": sequence("A") + sequence("B"),
        "special_tokens": {
            token: {"id": token, "ids": [ids[token]], "tokens": [token]} for token in before + after
        },
    }


def _files(
    name: str, ids: dict[str, int], roles: dict[str, str], around: tuple[str, str], **parts: Any
) -> Files:
    """`around` holds the special tokens that go before and after a text, with spaces between."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [
        {"id": index, "content": token, "special": not token[2].isdigit(), **flags}
        for token, index in ids.items()
        if len(token) > 2 and token[0] in "<["
    ]
    post_processor = _template(around[0].split(), around[1].split(), ids)
    settings = {f"{role}_token": token for role, token in roles.items()}
    return {
        "tokenizer.json": {"added_tokens": added, "post_processor": post_processor, **parts},
        "tokenizer_config.json": {"tokenizer_class": name, **settings},
    }


def _byte_pairs(
    name: str, tokens: list[str], roles: dict[str, str], around: tuple[str, str]
) -> Files:
    ids = _ids(tokens)
    # Whisper's tokens after the end token are added ones only.
    vocabulary = _ids(tokens[: ids.get("<|startoftranscript|>")])
    merges = [" ".join(pair).replace("_", "Ġ") for pair in _MERGES]
    model = {"type": "BPE", "vocab": vocabulary, "merges": merges}
    return _files(
        name, ids, roles, around, model=model, pre_tokenizer=_BYTE_LEVEL, decoder=_BYTE_LEVEL
    )


def _unigram(name: str, tokens: list[str], roles: dict[str, str], around: tuple[str, str]) -> Files:
    scored = [[token, _SCORES.get(token, 0.0)] for token in tokens]
    model = {"type": "Unigram", "unk_id": tokens.index("<unk>"), "vocab": scored}
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    splitter = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, spaces]}
    return _files(
        name, _ids(tokens), roles, around, model=model, pre_tokenizer=splitter, decoder=spaces
    )


_GPT2_ROLES = dict.fromkeys(["bos", "eos", "unk"], "<|endoftext|>")
_ROBERTA_ROLES = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>", "mask": "<mask>"}
_ROBERTA_FIRST = ["<s>", "<pad>", "</s>", "<unk>"]


def gpt2() -> Files:
    return _byte_pairs("GPT2Tokenizer", [*BYTE_PAIRS, "<|endoftext|>"], _GPT2_ROLES, ("", ""))


def llama(size: int = 0) -> Files:
    tokens = ["<unk>", "<s>", "</s>", *BYTE_PAIRS]
    tokens += _fillers(size - len(tokens))
    roles = {"unk": "<unk>", "bos": "<s>", "eos": "</s>"}
    return _byte_pairs("PreTrainedTokenizerFast", tokens, roles, ("<s>", ""))


def gpt_neox() -> Files:
    tokens = ["<|endoftext|>", "<|padding|>", *BYTE_PAIRS]
    return _byte_pairs("GPTNeoXTokenizer", tokens, _GPT2_ROLES | {"pad": "<|padding|>"}, ("", ""))


def roberta(size: int = 0) -> Files:
    tokens = [*_ROBERTA_FIRST, *BYTE_PAIRS, "<mask>"]
    tokens += _fillers(size - len(tokens))
    return _byte_pairs("RobertaTokenizer", tokens, _ROBERTA_ROLES, ("<s>", "</s>"))


def whisper(size: int = 0) -> Files:
    around = ("<|startoftranscript|> <|notimestamps|>", "<|endoftext|>")
    return _byte_pairs("WhisperTokenizer", list(whisper_tokens(size)), _GPT2_ROLES, around)


def t5(size: int = 0) -> Files:
    roles = {"pad": "<pad>", "eos": "</s>", "unk": "<unk>"}
    tokens = [*roles.values(), *_PIECES]
    files = _unigram("T5Tokenizer", tokens + _fillers(size - len(tokens)), roles, ("", "</s>"))
    files["tokenizer_config.json"]["extra_ids"] = 0
    return files


def xlm_roberta() -> Files:
    tokens = [*_ROBERTA_FIRST, *_PIECES, "<mask>"]
    return _unigram("XLMRobertaTokenizer", tokens, _ROBERTA_ROLES, ("<s>", "</s>"))


def bert() -> Files:
    roles = {role: f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
    pieces = [piece for piece in _PIECES[1:] if piece == piece.lower()]
    words = dict.fromkeys(piece.lstrip("▁") for piece in pieces)
    ids = _ids([*roles.values(), *words, *(f"##{piece}" for piece in pieces if piece[0] != "▁")])
    model: Json = {"type": "WordPiece", "vocab": ids, "unk_token": "[UNK]"}
    model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    steps = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True)
    return _files(
        "BertTokenizer",
        ids,
        roles,
        ("[CLS]", "[SEP]"),
        model=model,
        normalizer={"type": "BertNormalizer", "strip_accents": None, **steps},
        pre_tokenizer={"type": "BertPreTokenizer"},
        decoder={"type": "WordPiece", "prefix": "##", "cleanup": True},
    )


def _sentencepiece(pieces: list[str]) -> bytes:
    """A Unigram model in SentencePiece's protocol buffer, whose fields are all under 128 bytes."""

    def field(number: int, data: bytes) -> bytes:
        return bytes([number << 3 | 2, len(data)]) + data

    def piece(text: str, score: float, kind: int) -> bytes:
        return field(1, field(1, text.encode()) + struct.pack("<BfBB", 0x15, score, 0x18, kind))

    normal, unknown, control = 1, 2, 3
    return (
        piece("<unk>", 0, unknown)
        + piece("<s>", 0, control)
        + piece("</s>", 0, control)
        + b"".join(piece(text, _SCORES[text], normal) for text in pieces)
        + field(3, field(1, b"identity"))
    )


# As in real Marian models, the ids aren't SentencePiece's, and the two sides split differently.
MARIAN_TOKENS = _ids(["</s>", "<unk>", *reversed(_PIECES), "<pad>"])


def marian() -> Files:
    return {
        "source.spm": _sentencepiece(_PIECES),
        "target.spm": _sentencepiece(_PIECES[:-20]),
        "vocab.json": MARIAN_TOKENS,
        "tokenizer_config.json": {"source_lang": "en", "target_lang": "de"},
    }
