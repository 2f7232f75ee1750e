"""Real models in float32, beside Transformers and Sentence Transformers."""

import json

import pytest

from support.measures import relative_error
from support.reference import CachedReference
from support.resources import model_folder, news_lines, news_prompts, speech_clips, wiki_paragraphs
from support.subject import load, search

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")

TOLERANCE = 1e-4
AGREEMENT = 0.98
T5_PROMPT = "translate English to German: "

TRANSLATORS = ["t5-small", "flan-t5-small"]
GENERATORS = ["gpt2", "SmolLM2-135M-Instruct"]
TRANSCRIBERS = ["whisper-tiny", "whisper-base"]
both_searches = pytest.mark.parametrize("beams", [1, 4])


def assert_close(label, actual, expected):
    errors = [relative_error(*pair) for pair in zip(actual, expected, strict=True)]
    print(f"{label}: largest relative error {max(errors):.1e} over {len(errors)} inputs")
    assert max(errors) <= TOLERANCE


def assert_same_tokens(label, results, answers):
    pairs = enumerate(zip(results, answers, strict=True))
    differing = [i for i, (ours, theirs) in pairs if ours.token_ids != theirs["token_ids"].tolist()]
    same = len(answers) - len(differing)
    print(f"{label}: the same tokens on {same} of {len(answers)} inputs")
    assert same >= AGREEMENT * len(answers), f"inputs {differing} differ"


def values_of(answers):
    return [answer["values"] for answer in answers]


def assert_same_translation_logits(name, translator, pairs):
    answers = CachedReference(name).ask("forward_pairs", pairs)
    config = json.loads((model_folder(name) / "config.json").read_text())
    start = config["decoder_start_token_id"]
    logits = [
        translator.logits(answer["source_ids"], [start, *answer["token_ids"][:-1].tolist()])
        for answer in answers
    ]
    assert_close(f"{name} logits", logits, values_of(answers))


@pytest.fixture
def only_at_full_size(full_size):
    if not full_size:
        pytest.skip("a large download, left to TREADLE_TEST_SIZE=full")


@pytest.mark.parametrize("name", TRANSLATORS)
def test_translation_logits_agree(real_model, name):
    pairs = list(
        zip([T5_PROMPT + line for line in news_lines(8)], news_lines(8, "deu"), strict=True)
    )
    assert_same_translation_logits(name, load("Translator", real_model(name)), pairs)


@both_searches
@pytest.mark.parametrize("name", TRANSLATORS)
def test_translations_agree(real_model, full_size, name, beams):
    sources = [T5_PROMPT + line for line in news_lines(100 if full_size else 8)]
    answers = CachedReference(name).ask("generate", sources, num_beams=beams, max_new_tokens=64)
    translator = load("Translator", real_model(name))
    results = search(translator, sources, beam_size=beams, max_new_tokens=64)
    assert_same_tokens(f"{name}, beam {beams}", results, answers)


@pytest.mark.usefixtures("only_at_full_size")
def test_bart_summaries_agree_under_its_own_generation_config(real_model):
    name, articles = "bart-large-cnn", wiki_paragraphs(3)
    translator = load("Translator", real_model(name))
    pairs = list(zip(articles, news_lines(3), strict=True))
    assert_same_translation_logits(name, translator, pairs)
    answers = CachedReference(name).ask("generate", articles)
    assert_same_tokens(name, search(translator, articles), answers)


@pytest.mark.parametrize("name", GENERATORS)
def test_language_model_logits_agree(real_model, name):
    answers = CachedReference(name).ask("forward", news_lines(8))
    generator = load("Generator", real_model(name))
    logits = [generator.logits(answer["token_ids"].tolist()) for answer in answers]
    assert_close(f"{name} logits", logits, values_of(answers))


@both_searches
@pytest.mark.parametrize("name", GENERATORS)
def test_continuations_agree(real_model, full_size, name, beams):
    prompts = news_prompts(100 if full_size else 8)
    answers = CachedReference(name).ask("generate", prompts, num_beams=beams, max_new_tokens=24)
    generator = load("Generator", real_model(name))
    results = search(generator, prompts, beam_size=beams, max_new_tokens=24)
    assert_same_tokens(f"{name}, beam {beams}", results, answers)


@pytest.mark.usefixtures("only_at_full_size")
def test_pythias_logits_and_continuations_agree(real_model):
    name, prompts = "pythia-70m", news_prompts(8)
    generator, reference = load("Generator", real_model(name)), CachedReference(name)
    answers = reference.ask("forward", news_lines(8))
    logits = [generator.logits(answer["token_ids"].tolist()) for answer in answers]
    assert_close(f"{name} logits", logits, values_of(answers))
    answers = [reference.ask("generate", [prompt], max_new_tokens=16)[0] for prompt in prompts]
    assert_same_tokens(name, search(generator, prompts, max_new_tokens=16), answers)


@pytest.mark.parametrize("name", TRANSCRIBERS)
def test_speech_logits_agree(real_model, full_size, name):
    clips = speech_clips(4 if full_size else 1)
    answers = CachedReference(name).ask("forward_speech", clips)
    transcriber = load("Transcriber", real_model(name))
    logits = [
        transcriber.logits(samples, answer["token_ids"].tolist())
        for (samples, _), answer in zip(clips, answers, strict=True)
    ]
    assert_close(f"{name} logits", logits, values_of(answers))


@both_searches
@pytest.mark.parametrize("name", TRANSCRIBERS)
def test_transcripts_agree(real_model, full_size, name, beams):
    clips = [samples for samples, _ in speech_clips(32 if full_size else 2)]
    answers = CachedReference(name).ask("transcribe", clips, num_beams=beams, max_new_tokens=96)
    transcriber = load("Transcriber", real_model(name))
    segments = search(transcriber, clips, beam_size=beams, max_new_tokens=96)
    assert_same_tokens(f"{name}, beam {beams}", segments, answers)


def assert_same_hidden_states(name, encoder, lines):
    answers = CachedReference(name).ask("forward", lines)
    states = [encoder.hidden_states(answer["token_ids"].tolist()) for answer in answers]
    assert_close(f"{name} hidden states", states, values_of(answers))


@pytest.mark.parametrize("name", ["bert-base-uncased", "all-MiniLM-L6-v2"])
def test_hidden_states_agree(real_model, full_size, name):
    lines = news_lines(100 if full_size else 8)
    assert_same_hidden_states(name, load("Encoder", real_model(name)), lines)


@pytest.mark.usefixtures("only_at_full_size")
@pytest.mark.parametrize("name", ["distilbert-base-uncased", "roberta-base", "xlm-roberta-base"])
def test_hidden_states_of_berts_relatives_agree(real_model, name):
    assert_same_hidden_states(name, load("Encoder", real_model(name)), news_lines(8))


@pytest.mark.filterwarnings("ignore:.*are embedded:treadle.Warning")
def test_embeddings_agree_with_sentence_transformers(real_model):
    # Some of the paragraphs are longer than the model takes.
    name, texts = "all-MiniLM-L6-v2", news_lines(100) + wiki_paragraphs(20)
    answers = CachedReference(name).ask("embed", texts)
    embeddings = load("Encoder", real_model(name)).embed(texts)
    assert_close(f"{name} embeddings", embeddings, values_of(answers))
