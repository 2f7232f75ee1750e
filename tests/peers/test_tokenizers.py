"""Token ids and decoded text beside Transformers' AutoTokenizer, on real and trained tokenizers."""

import io
import json
import random
import shutil
from pathlib import Path

import pytest
import sentencepiece
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

import treadle
from support.resources import MissingResourceError, data_path
from support.unicode_samples import every_character, generated_strings

MODELS = [
    "google-t5/t5-small",
    "google/flan-t5-small",
    "openai-community/gpt2",
    "openai/whisper-tiny",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "facebook/bart-large-cnn",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
    "spiece.model",
    "sentencepiece.bpe.model",
]


def copy_tokenizer(model, folder, files):
    try:
        source = Path(snapshot_download(model, allow_patterns=FILES))
    except Exception as error:  # Each HTTP library under the hub's client has its own types.
        raise MissingResourceError(f"{model} can't be downloaded: {error}") from error
    for name in files:
        if (source / name).exists():
            shutil.copyfile(source / name, folder / name)


@pytest.fixture(scope="module")
def public_lines(full_size):
    files = sorted(data_path("text").glob("*.txt"))
    lines = [line for file in files for line in file.read_text("utf-8").splitlines(keepends=True)]
    assert len(lines) > 3000
    return lines if full_size else lines[::10]


class Pair:
    """One folder, loaded by both sides."""

    def __init__(self, folder):
        self.ours = treadle.Tokenizer(str(folder))
        self.theirs = AutoTokenizer.from_pretrained(folder)

    def check_texts(self, texts, target=False):
        expected = self.theirs(**{"text_target" if target else "text": texts})["input_ids"]
        for text, ids in zip(texts, expected, strict=True):
            assert self.ours.encode(text, target=target) == ids, ascii(text)
            # Marian's spacing after a special token differs before pieces of the target side only.
            self.check_decoding(ids, skips=[True] if target else [True, False])

    def check_decoding(self, ids, skips=(True, False)):
        for skip in skips:
            expected = self.theirs.decode(ids, skip_special_tokens=skip)
            assert self.ours.decode(ids, skip_special_tokens=skip) == expected, ids

    def strings(self, full_size, words=()):
        added = sorted(self.theirs.get_added_vocab())
        return generated_strings(2000 if full_size else 200, [*added[:4], *added[-4:], *words])


@pytest.fixture(
    scope="module",
    params=[(model, files) for model in MODELS for files in ("all files", "older files")],
    ids=lambda param: f"{param[0].split('/')[1]}, {param[1]}",
)
def real(request, tmp_path_factory):
    model, files = request.param
    folder = tmp_path_factory.mktemp("tokenizer")
    left_out = {"tokenizer.json"} if files == "older files" else set()
    copy_tokenizer(model, folder, set(FILES) - left_out)
    return Pair(folder)


def test_public_text_gives_the_same_ids_and_text(real, public_lines):
    real.check_texts(public_lines)


def test_generated_strings_give_the_same_ids_and_text(real, full_size):
    real.check_texts(real.strings(full_size))


def test_random_ids_give_the_same_text(real):
    size = len(real.theirs)
    assert real.ours.vocabulary_size == size
    generator = random.Random(0)
    # The lowest ids are bytes, punctuation and special tokens, and the highest are added ones.
    ranges = [range(300), range(size), range(size - 1700, size)]
    for _ in range(300):
        real.check_decoding([generator.choice(generator.choice(ranges)) for _ in range(12)])


def test_truncation_keeps_the_special_tokens(real):
    text = "The house is wonderful, and so is the garden behind it."
    expected = real.theirs.encode(text, truncation=True, max_length=6)
    assert real.ours.encode(text, max_tokens=6) == expected


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2], MODELS[4]])
def test_each_character_gives_the_same_ids(model, tmp_path, full_size):
    copy_tokenizer(model, tmp_path, FILES)
    Pair(tmp_path).check_texts(every_character(step=1 if full_size else 10))


@pytest.mark.parametrize("model_type", ["gpt_bigcode", "mistral", "phi3"])
def test_a_class_that_some_models_name_wrongly_is_ignored(model_type, tmp_path):
    # This file splits digits, which the class that it names, GPT-2's, does not.
    files = ["tokenizer.json", "tokenizer_config.json"]
    copy_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path, files)
    text = "In   2024 it cost  1234."
    as_named = treadle.Tokenizer(str(tmp_path)).encode(text)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    pair = Pair(tmp_path)
    pair.check_texts([text])
    assert pair.ours.encode(text) != as_named


def train_pieces(path, lines, **options):
    """Writes a SentencePiece model, and returns its pieces."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, num_threads=1, minloglevel=2, **options
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(index) for index in range(len(processor))]


def write_marian_vocabulary(path, pieces):
    pieces = sorted(set(pieces) - {"<unk>", "<s>", "</s>"})
    del pieces[::50]  # Published vocabularies lack some of their models' pieces too.
    tokens = ["</s>", "<unk>", ">>fra<<", *pieces, "<pad>"]
    path.write_text(json.dumps({token: index for index, token in enumerate(tokens)}))


@pytest.mark.parametrize("separate", [False, True], ids=["one vocabulary", "two vocabularies"])
def test_marian_gives_the_same_ids_and_text(separate, tmp_path, public_lines, full_size):
    source = train_pieces(tmp_path / "source.spm", public_lines[100:300], vocab_size=500)
    target = train_pieces(
        tmp_path / "target.spm", public_lines[:200], vocab_size=500, model_type="bpe"
    )
    if separate:
        write_marian_vocabulary(tmp_path / "vocab.json", source)
        write_marian_vocabulary(tmp_path / "target_vocab.json", target)
    else:
        write_marian_vocabulary(tmp_path / "vocab.json", source + target)
    config = {"tokenizer_class": "MarianTokenizer", "separate_vocabs": separate}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))

    pair = Pair(tmp_path)
    texts = public_lines + pair.strings(full_size, [">>fra<<", ">>xx<<", ">>"])
    pair.check_texts(texts)
    pair.check_texts(texts, target=True)


@pytest.mark.parametrize("saved", [False, True], ids=["tokenizer.model", "tokenizer.json"])
@pytest.mark.parametrize("settings", [{}, {"legacy": True}, {"add_prefix_space": False}], ids=str)
def test_llama_gives_the_same_ids_and_text(settings, saved, tmp_path, public_lines, full_size):
    train_pieces(
        tmp_path / "tokenizer.model",
        public_lines[::4],
        model_type="bpe",
        vocab_size=1500,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        user_defined_symbols=["<tool>"],
    )
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, **settings}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    folder = tmp_path
    if saved:
        folder = tmp_path / "saved"
        AutoTokenizer.from_pretrained(tmp_path).save_pretrained(folder)

    pair = Pair(folder)
    pair.check_texts(public_lines + pair.strings(full_size))
