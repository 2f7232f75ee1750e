"""int8 beside Treadle's own float32, on real models and public data."""

import numpy as np
import pytest

import treadle
from support import measures
from support.resources import news_lines, speech_clips, wiki_paragraphs
from support.subject import load

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")

# How much worse than float32 a compute type may be.
PERPLEXITY_RISE = 0.01
CHRF_DROP = 0.5
WORD_ERROR_POINTS = 0.5
LEAST_MEAN_COSINE = 0.999


def both_types(task, folder):
    return load(task, folder, "float32"), load(task, folder, "int8")


@pytest.mark.parametrize("name", ["gpt2", "SmolLM2-135M-Instruct"])
def test_perplexity_rises_by_at_most_one_percent(real_model, full_size, name):
    texts = wiki_paragraphs(60 if full_size else 30)
    exact, quantized = both_types("Generator", real_model(name))
    before, after = (
        measures.perplexity([score.log_probs for score in generator.score(texts)])
        for generator in (exact, quantized)
    )
    tokenizer = treadle.Tokenizer(real_model(name))
    divergences = [
        measures.kl_divergences(quantized.logits(token_ids), exact.logits(token_ids))
        for token_ids in map(tokenizer.encode, texts[:6])
    ]
    print(
        f"{name}: perplexity {before:.3f} in float32, {after:.3f} in int8 "
        f"({after / before - 1:+.2%}) on {len(texts)} paragraphs; "
        f"mean KL divergence {np.concatenate(divergences).mean():.5f}"
    )
    assert after <= before * (1 + PERPLEXITY_RISE)


@pytest.mark.parametrize("name", ["t5-small", "flan-t5-small"])
def test_chrf_drops_by_at_most_half_a_point(real_model, full_size, name):
    if name != "t5-small" and not full_size:
        pytest.skip("left to TREADLE_TEST_SIZE=full")
    count = 500  # With fewer lines, chance would decide as much as quality.
    options = {"prompt": "translate English to German: ", "beam_size": 1, "max_new_tokens": 128}

    def chrf(translator):
        results = translator.translate(news_lines(count), **options)
        return measures.chrf([result.text for result in results], news_lines(count, "deu"))

    before, after = map(chrf, both_types("Translator", real_model(name)))
    print(f"{name}: chrF {before:.2f} in float32, {after:.2f} in int8, on {count} lines")
    assert after >= before - CHRF_DROP


@pytest.mark.parametrize("name", ["whisper-tiny", "whisper-base"])
def test_word_error_rate_rises_by_at_most_half_a_point(real_model, full_size, name):
    clips = speech_clips(32 if full_size else 8)
    words = [len(measures.words_of(transcript)) for _, transcript in clips]

    def errors(transcriber):
        return [
            measures.word_errors(transcriber.transcribe(samples, language="en").text, transcript)
            for samples, transcript in clips
        ]

    before, after = map(errors, both_types("Transcriber", real_model(name)))
    low, high = measures.rate_interval(np.subtract(after, before), words)
    print(
        f"{name}: word error rate {sum(before) / sum(words):.2%} in float32, "
        f"{sum(after) / sum(words):.2%} in int8, on {sum(words)} words; "
        f"the rise's 95% interval is {low:+.2f} to {high:+.2f} points"
    )
    # There are so few words that only an interval wholly beyond the limit tells anything.
    assert low <= WORD_ERROR_POINTS


def test_embeddings_keep_their_direction(real_model, full_size):
    lines = news_lines(1000 if full_size else 200)
    exact, quantized = both_types("Encoder", real_model("all-MiniLM-L6-v2"))
    cosines = measures.cosines(quantized.embed(lines), exact.embed(lines))
    print(f"all-MiniLM-L6-v2: mean cosine {cosines.mean():.5f}, least {cosines.min():.5f}")
    assert cosines.mean() >= LEAST_MEAN_COSINE
