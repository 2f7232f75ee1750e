"""Each stage that tokenizer.json can describe, beside the tokenizers library."""

import random

import pytest
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

import treadle
from support.unicode_samples import every_character, generated_strings

BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def load(theirs, folder):
    theirs.save(str(folder / "tokenizer.json"))
    return treadle.Tokenizer(str(folder))


def check_ids(theirs, folder, texts):
    ours = load(theirs, folder)
    for text in texts:
        assert ours.encode(text) == theirs.encode(text).ids, ascii(text)


def transparent_tokenizer():
    """Its ids spell each word's bytes and mark its end, so they show what the stages did."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = alphabet + [f"{letter}</w>" for letter in alphabet]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], end_of_word_suffix="</w>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return tokenizer


@pytest.fixture(scope="module")
def texts(full_size):
    if full_size:
        return generated_strings(2000) + every_character()
    return generated_strings(200) + every_character(step=50)


@pytest.mark.parametrize(
    "normalizer",
    [
        normalizers.NFC(),
        normalizers.NFD(),
        normalizers.NFKC(),
        normalizers.NFKD(),
        normalizers.Nmt(),
        normalizers.Lowercase(),
        normalizers.StripAccents(),
        normalizers.ByteLevel(),
        normalizers.BertNormalizer(),
        normalizers.BertNormalizer(False, False, strip_accents=True, lowercase=False),
        normalizers.Strip(left=True, right=False),
        normalizers.Replace(Regex(r"\s+|\d$"), "_"),
        normalizers.Sequence(
            [normalizers.Strip(), normalizers.Prepend("^"), normalizers.Replace(" ", "^")]
        ),
    ],
    ids=lambda stage: type(stage).__name__,
)
def test_normalizer_gives_the_same_text(normalizer, texts, tmp_path):
    theirs = transparent_tokenizer()
    theirs.normalizer = normalizer
    check_ids(theirs, tmp_path, texts)


@pytest.mark.parametrize(
    "splitter",
    [
        pre_tokenizers.BertPreTokenizer(),
        pre_tokenizers.ByteLevel(add_prefix_space=True),
        pre_tokenizers.Whitespace(),
        pre_tokenizers.WhitespaceSplit(),
        pre_tokenizers.Digits(individual_digits=True),
        pre_tokenizers.Digits(individual_digits=False),
        pre_tokenizers.Punctuation("contiguous"),
        pre_tokenizers.Split(Regex(LLAMA_3_WORDS), "isolated"),
    ],
    ids=lambda stage: type(stage).__name__,
)
def test_pre_tokenizer_classes_characters_alike(splitter, texts, tmp_path):
    theirs = transparent_tokenizer()
    theirs.pre_tokenizer = pre_tokenizers.Sequence([splitter, theirs.pre_tokenizer])
    check_ids(theirs, tmp_path, texts)


@pytest.mark.parametrize(
    "splitter",
    [
        pre_tokenizers.CharDelimiterSplit("e"),
        *(
            pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
            for scheme in ("always", "first", "never")
            for split in (False, True)
        ),
        *(
            pre_tokenizers.Split(pattern, behavior, invert)
            for pattern in (" ", Regex(r"\s|[a-z]*"))
            for behavior in BEHAVIORS
            for invert in (False, True)
        ),
    ],
    ids=lambda stage: type(stage).__name__,
)
def test_pre_tokenizer_cuts_the_same_words(splitter, tmp_path):
    theirs = transparent_tokenizer()
    theirs.pre_tokenizer = pre_tokenizers.Sequence([splitter, theirs.pre_tokenizer])
    theirs.add_special_tokens(["<s>"])
    check_ids(theirs, tmp_path, generated_strings(300, ["<s>"]))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("flag", ["single_word", "lstrip", "rstrip", "special"])
def test_added_tokens_are_found_alike(flag, normalized, tmp_path):
    words = ["The", "Thehouse", "house", "<Mask>", "<mask>x"]
    theirs = transparent_tokenizer()
    theirs.normalizer = normalizers.Lowercase()
    theirs.add_tokens([AddedToken(word, normalized=normalized, **{flag: True}) for word in words])
    check_ids(theirs, tmp_path, generated_strings(500, words * 3))


def trained(model, trainer, **options):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.train_from_iterator(
        generated_strings(200), trainer(special_tokens=["<unk>"], show_progress=False, **options)
    )
    return tokenizer


def bpe_with_bytes():
    tokens = ["<unk>", *BYTES, "t", "h", "e", "th", "the", "house"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    options = {"unk_token": "<unk>", "byte_fallback": True, "ignore_merges": True}
    return Tokenizer(models.BPE(vocabulary, [("t", "h"), ("th", "e")], **options))


def unigram_with_bytes():
    tokens = ["<unk>", *BYTES, "t", "h", "e", "th", "he", "house"]
    return Tokenizer(models.Unigram([(token, -1.0) for token in tokens], 0, byte_fallback=True))


MODELS = {
    "BPE": lambda: trained(models.BPE(), trainers.BpeTrainer),
    "BPE, fused": lambda: trained(
        models.BPE(unk_token="<unk>", fuse_unk=True), trainers.BpeTrainer
    ),
    "BPE, affixes": lambda: trained(
        models.BPE(unk_token="<unk>"),
        trainers.BpeTrainer,
        continuing_subword_prefix="##",
        end_of_word_suffix="</w>",
    ),
    "BPE, bytes": bpe_with_bytes,
    "Unigram": lambda: trained(models.Unigram(), trainers.UnigramTrainer, unk_token="<unk>"),
    "Unigram, bytes": unigram_with_bytes,
    "WordPiece": lambda: trained(
        models.WordPiece(unk_token="<unk>", max_input_chars_per_word=9), trainers.WordPieceTrainer
    ),
    "WordLevel": lambda: trained(models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer),
}


@pytest.mark.parametrize("name", MODELS)
def test_model_gives_the_same_ids(name, tmp_path):
    check_ids(MODELS[name](), tmp_path, generated_strings(1000, ["<unk>"]))


@pytest.mark.parametrize(
    "processor",
    [
        processors.BertProcessing(("b", 2), ("a", 1)),
        processors.RobertaProcessing(("b", 2), ("a", 1)),
        processors.Sequence(
            [
                processors.ByteLevel(),
                processors.TemplateProcessing("a a $A b", special_tokens=[("a", 1), ("b", 2)]),
            ]
        ),
    ],
    ids=lambda stage: type(stage).__name__,
)
def test_post_processor_adds_the_same_ids(processor, tmp_path):
    theirs = transparent_tokenizer()
    theirs.post_processor = processor
    check_ids(theirs, tmp_path, ["", "some text"])


@pytest.mark.parametrize(
    "stages",
    [
        None,
        [decoders.ByteLevel()],
        [decoders.WordPiece()],
        [decoders.WordPiece("_", cleanup=False)],
        [decoders.BPEDecoder("</w>")],
        [decoders.Metaspace("_")],
        [decoders.Metaspace("_", prepend_scheme="never")],
        [decoders.Strip("_", left=2)],
        [
            decoders.Replace("_", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(left=1),
        ],
        [decoders.Fuse(), decoders.Replace("_a_", "-")],
        [decoders.Fuse(), decoders.Replace(Regex("_+"), "-"), decoders.Strip("a", right=1)],
    ],
    ids=lambda stages: "+".join(type(stage).__name__ for stage in stages or [None]),
)
def test_decoder_gives_the_same_text(stages, tmp_path):
    tokens = ["_", "a", "_a", "__b_", "##c", "d</w>", ".", "n't", "'", "do not", "<0x41>", "<0x20>"]
    tokens += ["\u0120", "\u00e2", "\u0124", "\u00ac", "\u4e2d"]  # A space and a euro sign's bytes.
    theirs = Tokenizer(models.WordLevel({token: i for i, token in enumerate(tokens)}, "a"))
    if stages:
        theirs.decoder = decoders.Sequence(stages)
    ours = load(theirs, tmp_path)
    generator = random.Random(0)
    for index in range(1000):
        ids = generator.choices(range(len(tokens)), k=2 + index % 8)
        assert ours.decode(ids) == theirs.decode(ids), [tokens[id] for id in ids]
