"""The tokenizers of NLLB, M2M-100, mBART and their like, and what their languages do."""

import json
import shutil

import pytest
import sentencepiece
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

import treadle
from support.measures import relative_error, token_log_probs
from support.peer_families import FAMILIES, build_peer_model
from support.resources import news_lines
from support.subject import load

pytestmark = pytest.mark.filterwarnings("error::treadle.Warning", "ignore:.*cut short")

ODD_TEXTS = ["", "  two  spaces ", "tab\tand\nline", "ﬁn Ａ 東京 🙂", "a </s> b <pad>"]
SENTENCE = "The house is old."


def train(path, **options):
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(news_lines(200)),
            model_writer=file,
            vocab_size=400,
            num_threads=1,
            minloglevel=2,
            **options,
        )
    return sentencepiece.SentencePieceProcessor(model_file=str(path))


def write_nllb(folder):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    first = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=first, show_progress=False)
    tokenizer.train_from_iterator(news_lines(200), trainer)
    tokenizer.save(str(folder / "tokenizer.json"))


def write_m2m(folder):
    model = train(folder / "sentencepiece.bpe.model", model_type="bpe")
    pieces = sorted(model.id_to_piece(index) for index in range(3, len(model)) if index % 50)
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *pieces]
    (folder / "vocab.json").write_text(json.dumps({t: index for index, t in enumerate(tokens)}))


def write_pegasus(folder):
    train(folder / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)


def write_unigram(folder):
    train(folder / "sentencepiece.bpe.model")


WRITERS = {
    "Nllb": write_nllb,
    "M2M100": write_m2m,
    "MBart": write_unigram,
    "MBart50": write_unigram,
    "Pegasus": write_pegasus,
    "Camembert": write_unigram,
}


@pytest.fixture(scope="module")
def tokenizer_folders(tmp_path_factory):
    """The folder with a tokenizer's older files, and the one that Transformers saves from it."""
    folders = {}

    def make(name):
        if name not in folders:
            older, saved = (tmp_path_factory.mktemp(name) for _ in range(2))
            WRITERS[name](older)
            settings = {"tokenizer_class": f"{name}Tokenizer"}
            if name == "M2M100":  # Published models list their languages here.
                codes = FAIRSEQ_LANGUAGE_CODES["m2m100"]
                settings["additional_special_tokens"] = [f"__{code}__" for code in codes]
            (older / "tokenizer_config.json").write_text(json.dumps(settings))
            AutoTokenizer.from_pretrained(older).save_pretrained(saved)
            folders[name] = {"older": older, "saved": saved}
        return folders[name]

    return make


@pytest.mark.parametrize(
    ("name", "files"),
    [
        (name, files)
        for name in WRITERS
        for files in ("older", "saved")
        if name + files != "Nllbolder"
    ],
)
def test_the_ids_and_the_text_are_transformers(tokenizer_folders, name, files):
    folder = tokenizer_folders(name)[files]
    ours, theirs = treadle.Tokenizer(folder), AutoTokenizer.from_pretrained(folder)
    for text in news_lines(300)[150:] + news_lines(30, "deu") + ODD_TEXTS:
        ids = theirs.encode(text)
        assert ours.encode(text) == ids, ascii(text)
        assert ours.decode(ids) == theirs.decode(ids, skip_special_tokens=True)
    for token in theirs.all_special_tokens:
        assert ours.token_to_id(token) == theirs.convert_tokens_to_ids(token), token


def write_translator(folder, tokenizer_folder, family, settings):
    shutil.copytree(tokenizer_folder, folder, dirs_exist_ok=True)
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    peer = build_peer_model(FAMILIES[family].configured(vocab_size=700))
    peer.save_pretrained(folder)
    return peer


@pytest.mark.parametrize(
    ("name", "family", "source", "target", "settings"),
    [
        ("Nllb", "m2m_100", "fra_Latn", "zho_Hans", {}),
        ("Nllb", "m2m_100", "fra_Latn", "zho_Hans", {"legacy_behaviour": True}),
        ("M2M100", "m2m_100", "fr", "zh", {}),
        ("MBart50", "mbart", "fr_XX", "zh_CN", {}),
        ("MBart", "mbart", "fr_XX", "zh_CN", {}),
    ],
)
def test_languages_become_the_models_tokens(
    tokenizer_folders, tmp_path, name, family, source, target, settings
):
    peer = write_translator(tmp_path, tokenizer_folders(name)["saved"], family, settings)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path, src_lang=source, tgt_lang=target)
    batch = tokenizer(SENTENCE, text_target="Is it?", return_tensors="pt")
    language = tokenizer.convert_tokens_to_ids(f"__{target}__" if name == "M2M100" else target)
    told = {"decoder_start_token_id" if name == "MBart" else "forced_bos_token_id": language}
    expected = peer.generate(batch.input_ids, num_beams=2, max_new_tokens=8, **told)[0, 1:].tolist()

    model = load("Translator", tmp_path)
    for languages in [(source, target), ("French", "zh")]:
        options = dict(zip(("source_language", "target_language"), languages, strict=True))
        result = model.translate(SENTENCE, beam_size=2, max_new_tokens=8, **options)
        assert result.token_ids == [token for token in expected if token != 2]
        assert tokenizer.convert_ids_to_tokens(language) not in result.text

    labels = [token for token in batch.labels[0].tolist() if token != language]
    read = ([language] if name == "MBart" else [2, language]) + labels
    logits = peer(batch.input_ids, decoder_input_ids=torch.tensor([read[:-1]])).logits[0].numpy()
    score = model.score(SENTENCE, "Is it?", **options)
    assert score.token_ids == read[1:]
    assert relative_error(score.log_probs, token_log_probs(logits, read[1:])) < 1e-4

    # The tokenizer's own settings stand in for languages that aren't given.
    path = tmp_path / "tokenizer_config.json"
    stored = json.loads(path.read_text()) | {"src_lang": source, "tgt_lang": target}
    path.write_text(json.dumps(stored))
    assert load("Translator", tmp_path).translate(SENTENCE, beam_size=2, max_new_tokens=8) == result


@pytest.fixture(scope="module")
def nllb(tokenizer_folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nllb")
    write_translator(folder, tokenizer_folders("Nllb")["saved"], "m2m_100", {})
    return load("Translator", folder), treadle.Tokenizer(folder)


@pytest.mark.parametrize(
    ("language", "token"),
    [
        ("de", "deu_Latn"),
        ("pt-BR", "por_Latn"),
        ("zh-Hant", "zho_Hant"),
        ("Arabic", "arb_Arab"),
        ("fa", "pes_Arab"),
        ("lv", "lvs_Latn"),
        ("no", "nob_Latn"),
        ("sr", "srp_Cyrl"),
        ("sw", "swh_Latn"),
        ("yor", "yor_Latn"),
        ("ace_Arab", "ace_Arab"),
    ],
)
def test_nllb_knows_a_language_by_its_codes_and_its_name(nllb, language, token):
    model, tokenizer = nllb
    result = model.translate(SENTENCE, target_language=language, max_new_tokens=2)
    assert tokenizer.id_to_token(result.token_ids[0]) == token


@pytest.mark.parametrize("language", ["xx", "ace", "</s>"])
def test_a_language_that_is_unknown_or_has_two_scripts_is_refused(nllb, language):
    with pytest.raises(ValueError, match=r"has no language .* ace_Arab ace_Latn"):
        nllb[0].translate(SENTENCE, target_language=language)


def test_nllb_gets_a_sentence_at_a_time_and_needs_a_target(nllb):
    model, options = nllb[0], {"target_language": "de", "max_new_tokens": 5}
    parts = model.translate([SENTENCE, "Is it?"], **options)
    whole = model.translate(f"{SENTENCE} Is it?", **options)
    assert whole.token_ids == parts[0].token_ids + parts[1].token_ids
    with pytest.warns(treadle.Warning, match="no target language"):
        model.translate(SENTENCE, max_new_tokens=2)
