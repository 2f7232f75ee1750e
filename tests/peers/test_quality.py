"""Each compute type beside Treadle's own float32, on real models and public data."""

from functools import cache

import numpy as np
import pytest

import treadle
from support import measures
from support.resources import model_folder, news_lines, speech_clips, wiki_paragraphs
from support.subject import load

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")

# These differ so little from float32 that a few inputs show it.
SIXTEEN_BITS = ["float16", "bfloat16", "int16"]
every_type = pytest.mark.parametrize("compute_type", [*SIXTEEN_BITS, "int8", "int4"])

# How much worse than float32 a compute type may be.
PERPLEXITY_RISE = 0.01
CHRF_DROP, INT4_CHRF_DROP = 0.5, 1.5
WORD_ERROR_POINTS, INT4_WORD_ERROR_POINTS = 0.5, 1.5
LEAST_MEAN_COSINE, INT4_LEAST_MEAN_COSINE = 0.999, 0.95
# A few clips say little about word errors, so these types must also diverge no more than int8 does.
SIXTEEN_BIT_DIVERGENCE = 5e-4

# int4's perplexity may rise as much as it does in llama.cpp's Q4_0, by model and number of
# paragraphs. These are from `benchmarks/run --check-gguf` with llama-cpp-python 0.3.38 on AVX2:
# the same weights through llama_model_quantize's defaults, over Treadle's float32.
Q4_0_PERPLEXITY_RISE = {
    "SmolLM2-135M-Instruct": {30: 0.2092, 60: 0.2044},
    "gpt2": {10: 0.8332, 60: 0.7435},
}

TO_GERMAN = "translate English to German: "


class Subject:
    """A model whose float32 answers are computed once, for all the compute types."""

    def __init__(self, task, name):
        self.name = name
        self.tokenizer = treadle.Tokenizer(str(model_folder(name)))
        self.load = lambda compute_type: load(task, model_folder(name), compute_type)
        self._exact = self.load("float32")
        self.exact = cache(lambda question, *arguments: question(self._exact, *arguments))

    def mean_divergence(self, model, logits_of):
        """The KL divergence from float32. `logits_of(model, tokenizer)` gives the rows."""
        exact = self.exact(logits_of, self.tokenizer)
        return measures.kl_divergences(logits_of(model, self.tokenizer), exact).mean()


@pytest.fixture(scope="module", params=Q4_0_PERPLEXITY_RISE)
def generator(request):
    return Subject("Generator", request.param)


@pytest.fixture(scope="module", params=["t5-small", "flan-t5-small"])
def translator(request, full_size):
    if request.param != "t5-small" and not full_size:
        pytest.skip("left to TREADLE_TEST_SIZE=full")
    return Subject("Translator", request.param)


@pytest.fixture(scope="module", params=["whisper-tiny", "whisper-base"])
def transcriber(request, full_size):
    if request.param != "whisper-tiny" and not full_size:
        pytest.skip("left to TREADLE_TEST_SIZE=full")
    return Subject("Transcriber", request.param)


@pytest.fixture(scope="module")
def encoder():
    return Subject("Encoder", "all-MiniLM-L6-v2")


def paragraph_scores(model, count):
    return [score.log_probs for score in model.score(wiki_paragraphs(count))]


def paragraph_logits(model, tokenizer):
    return np.concatenate([model.logits(tokenizer.encode(text)) for text in wiki_paragraphs(2)])


@every_type
def test_perplexity_keeps_its_limit(generator, full_size, compute_type):
    q4_0_rises = Q4_0_PERPLEXITY_RISE[generator.name]
    most = max(q4_0_rises) if full_size else min(q4_0_rises)
    count = most // 8 + 1 if compute_type in SIXTEEN_BITS else most
    model = generator.load(compute_type)
    before = measures.perplexity(generator.exact(paragraph_scores, most)[:count])
    after = measures.perplexity(paragraph_scores(model, count))
    limit = q4_0_rises[count] if compute_type == "int4" else PERPLEXITY_RISE
    print(
        f"{generator.name}: perplexity {before:.3f} in float32, {after:.3f} in {compute_type} "
        f"({after / before - 1:+.2%}, limit {limit:+.2%}) on {count} paragraphs; "
        f"mean KL divergence {generator.mean_divergence(model, paragraph_logits):.2g}"
    )
    assert after <= before * (1 + limit)


def translations(model, count):
    results = model.translate(news_lines(count), prompt=TO_GERMAN, beam_size=1, max_new_tokens=128)
    return [result.text for result in results]


def translation_logits(model, tokenizer):
    """Given the German lines. T5's decoder starts from token 0."""
    pairs = zip(news_lines(6), news_lines(6, "deu"), strict=True)
    return np.concatenate(
        [
            model.logits(tokenizer.encode(TO_GERMAN + line), [0, *tokenizer.encode(german)[:-1]])
            for line, german in pairs
        ]
    )


@every_type
def test_chrf_keeps_its_limit(translator, compute_type):
    most = 500  # With fewer lines, chance would decide for the 8-bit and 4-bit types.
    count = 100 if compute_type in SIXTEEN_BITS else most
    model, references = translator.load(compute_type), news_lines(count, "deu")
    before = measures.chrf(translator.exact(translations, most)[:count], references)
    after = measures.chrf(translations(model, count), references)
    print(
        f"{translator.name}: chrF {before:.2f} in float32, {after:.2f} in {compute_type}, "
        f"on {count} lines; "
        f"mean KL divergence {translator.mean_divergence(model, translation_logits):.2g}"
    )
    assert after >= before - (INT4_CHRF_DROP if compute_type == "int4" else CHRF_DROP)


def word_errors(model, count):
    return [
        measures.word_errors(model.transcribe(samples, language="en").text, transcript)
        for samples, transcript in speech_clips(count)
    ]


def speech_logits(model, tokenizer):
    """Given the first clip's transcript."""
    [(samples, transcript)] = speech_clips(1)
    text = f"<|startoftranscript|><|en|><|transcribe|><|notimestamps|> {transcript}"
    return model.logits(samples, tokenizer.encode(text, add_special_tokens=False))


@every_type
def test_word_error_rate_keeps_its_limit(transcriber, full_size, compute_type):
    most = 32 if full_size else 8
    count = most // 8 + 1 if compute_type in SIXTEEN_BITS else most
    model = transcriber.load(compute_type)
    words = [len(measures.words_of(transcript)) for _, transcript in speech_clips(count)]
    before, after = transcriber.exact(word_errors, most)[:count], word_errors(model, count)
    divergence = transcriber.mean_divergence(model, speech_logits)
    low, high = measures.rate_interval(np.subtract(after, before), words)
    print(
        f"{transcriber.name}: word error rate {sum(before) / sum(words):.2%} in float32, "
        f"{sum(after) / sum(words):.2%} in {compute_type}, on {sum(words)} words; "
        f"the rise's 95% interval is {low:+.2f} to {high:+.2f} points; "
        f"mean KL divergence {divergence:.2g}"
    )
    # There are so few words that only an interval wholly beyond the limit tells anything.
    assert low <= (INT4_WORD_ERROR_POINTS if compute_type == "int4" else WORD_ERROR_POINTS)
    if compute_type in SIXTEEN_BITS:
        assert divergence <= SIXTEEN_BIT_DIVERGENCE


def embeddings(model, count):
    return model.embed(news_lines(count))


@every_type
def test_embeddings_keep_their_direction(encoder, full_size, compute_type):
    most = 1000 if full_size else 200
    count = most // 5 if compute_type in SIXTEEN_BITS else most
    exact = encoder.exact(embeddings, most)[:count]
    cosines = measures.cosines(embeddings(encoder.load(compute_type), count), exact)
    print(
        f"{encoder.name}: mean cosine {cosines.mean():.5f} in {compute_type}, "
        f"least {cosines.min():.5f}, on {count} lines"
    )
    assert cosines.mean() >= (
        INT4_LEAST_MEAN_COSINE if compute_type == "int4" else LEAST_MEAN_COSINE
    )
