"""Each method of `treadle.compat.ctranslate2` gives what CTranslate2's does, in float32."""

import asyncio
import hashlib
from pathlib import Path

import ctranslate2 as theirs
import numpy as np
import pytest
import torch
from faster_whisper.feature_extractor import FeatureExtractor

import treadle.compat.ctranslate2 as ours
from support.conversions import ctranslate2_folder
from support.resources import data_path, model_folder, speech_clips

pytestmark = pytest.mark.filterwarnings("ignore:.*was cut to max_input_length")

WORDS = [list("آتزمون"), [], list("آتشيسون"), ["?", *"آزا"]]
TARGETS = [list("atzmon"), list("at"), [], ["a", "?", "z"]]


def plain(value):
    """As lists, dictionaries and numbers."""
    if isinstance(value, ours.StorageView | theirs.StorageView):
        return np.array(value)
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if "ctranslate2" in type(value).__module__:
        return {name: plain(getattr(value, name)) for name in dir(value) if name[0] != "_"}
    return value


def assert_same(actual, expected, place="result"):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), place
        for key in expected:
            assert_same(actual[key], expected[key], f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{place}: {actual} != {expected}"
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"{place}[{index}]")
    elif isinstance(expected, float | np.ndarray):
        # CTranslate2 bans a token with the lowest float.
        both = (np.maximum(side, -1e30) for side in (actual, expected))
        np.testing.assert_allclose(*both, rtol=1e-3, atol=1e-3, err_msg=place, strict=True)
    else:
        assert actual == expected, place


class Pair:
    """`pair(action)` does `action(module, model)` on both sides, and compares."""

    def __init__(self, class_of, folder):
        self.sides = [(module, class_of(module)(str(folder))) for module in (ours, theirs)]

    def __call__(self, action):
        actual, expected = (plain(action(*side)) for side in self.sides)
        assert_same(actual, expected)
        return expected


def converted(folder):
    digest = hashlib.sha256()
    for path in sorted(Path(folder).iterdir()):
        digest.update(path.read_bytes())
    named = Path(folder).rename(Path(folder).with_name(f"tiny-{digest.hexdigest()[:16]}"))
    return ctranslate2_folder(named, "float32")


@pytest.fixture(scope="module")
def translator():
    return Pair(lambda module: module.Translator, data_path("ctranslate2/v2/aren-transliteration"))


@pytest.fixture(scope="module")
def generator(tiny_model):
    return Pair(lambda module: module.Generator, converted(tiny_model("llama")))


@pytest.fixture(scope="module")
def prompts(generator):
    """Two that are equally long, of which one begins with the start token."""
    [result] = generator.sides[1][1].generate_batch(
        [["a"]], max_length=8, min_length=8, no_repeat_ngram_size=1
    )
    return [result.sequences[0][:4], ["<s>", *result.sequences[0][5:8]]]


@pytest.fixture(scope="module")
def whisper():
    folder = ctranslate2_folder(model_folder("whisper-tiny"), "float32")
    return Pair(lambda module: module.models.Whisper, folder)


@pytest.fixture(scope="module")
def features():
    """Two windows of eight seconds."""
    clips = [np.resize(samples, 128_000) for samples, _ in speech_clips(2)]
    return np.ascontiguousarray([FeatureExtractor()(clip)[:, :800] for clip in clips])


@pytest.mark.parametrize(
    "options",
    [
        {"return_scores": True, "num_hypotheses": 2},
        {"beam_size": 1, "return_attention": True, "return_end_token": True, "max_input_length": 4},
        {"beam_size": 1, "return_logits_vocab": True, "replace_unknowns": True},
        {"end_token": [], "max_decoding_length": 12, "beam_size": 1},
        {"end_token": ["m", "s"], "return_end_token": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("prefixes", [None, [["a", "t"], ["x", "?"], None, ["<unk>"]]])
def test_translations(translator, prefixes, options):
    translator(lambda _, model: model.translate_batch(WORDS, prefixes, **options))


def test_attention_with_beams_is_that_of_each_source_alone(translator):
    options = {"return_attention": True, "num_hypotheses": 2}
    (_, our_model), (_, their_model) = translator.sides
    alone = [their_model.translate_batch([word], **options)[0] for word in WORDS]
    assert_same(plain(our_model.translate_batch(WORDS, **options)), plain(alone))


@pytest.mark.parametrize("options", [{}, {"max_input_length": 3}, {"offset": 1}], ids=str)
def test_scores_of_translations(translator, options):
    kept = slice(2, None) if "offset" in options else slice(None)  # see docs/ctranslate2.md
    translator(lambda _, model: model.score_batch(WORDS[kept], TARGETS[kept], **options))


def test_the_items_of_a_translation(translator):
    with pytest.warns(DeprecationWarning, match="deprecated"):
        translator(lambda _, model: list(model.translate_batch(WORDS[:1], return_scores=True)[0]))


def test_iterables_and_asynchronous_results(translator):
    translator(lambda _, model: list(model.translate_iterable(iter(WORDS * 9), max_batch_size=2)))
    translator(lambda _, model: list(model.score_iterable(WORDS, iter(TARGETS), 1, "tokens")))
    translator(
        lambda _, model: [each.result() for each in model.translate_batch(WORDS, asynchronous=True)]
    )


def test_the_steps_of_a_translation(translator):
    translator(lambda _, model: list(model.generate_tokens(WORDS[0], ["a"], return_log_prob=True)))

    def stopped_early(_, model):
        steps = []
        results = model.translate_batch(
            [WORDS[0], WORDS[2]],
            beam_size=1,
            return_scores=True,
            callback=lambda step: steps.append(step) or step.token == "z",
        )
        return results, sorted(steps, key=lambda step: (step.batch_id, step.step))

    assert translator(stopped_early)[0][0]["hypotheses"] == [list("atz")]


@pytest.mark.parametrize("tokenizes", [False, True])
def test_files(translator, tmp_path, tokenizes):
    names = ["source_tokenize_fn", "target_tokenize_fn", "target_detokenize_fn"]
    functions = dict(zip(names, [list, list, "".join], strict=True)) if tokenizes else {}
    source, target, output = (str(tmp_path / name) for name in ("source", "target", "output"))
    for path, lines in ((source, WORDS), (target, TARGETS)):
        Path(path).write_text("".join(("" if tokenizes else " ").join(x) + "\n" for x in lines))

    def written(stats):
        lines = [line.split(" ") for line in Path(output).read_text().splitlines()]
        fields = [[float(x) if x[-1:].isdigit() else x for x in line] for line in lines]
        assert stats.total_time_in_ms > 0
        return fields, stats.num_tokens, stats.num_examples

    options = functions | {"num_hypotheses": 2, "with_scores": True}
    translator(lambda _, model: written(model.translate_file(source, output, target, **options)))
    translator(lambda _, model: written(model.translate_file(source, output, **functions)))
    options = functions | {"with_tokens_score": True}
    translator(lambda _, model: written(model.score_file(source, target, output, **options)))


@pytest.mark.parametrize("includes", [True, False])
@pytest.mark.parametrize("static", [False, True])
def test_generations(generator, prompts, includes, static):
    options = {"max_length": 9, "include_prompt_in_result": includes, "return_scores": True}
    options["static_prompt"] = prompts[0][::-1] if static else None
    generator(lambda _, model: model.generate_batch(prompts, **options))
    generator(lambda _, model: list(model.generate_iterable(prompts, beam_size=3, **options)))


def test_the_steps_of_a_generation(generator, prompts):
    options = {"max_length": 5, "return_log_prob": True}

    async def gathered(model):
        return [step async for step in model.async_generate_tokens(prompts[0], **options)]

    def by_prompt(_, model):
        return sorted(model.generate_tokens(prompts, **options), key=lambda step: step.batch_id)

    assert len(generator(lambda _, model: asyncio.run(gathered(model)))) == 5
    assert len(generator(by_prompt)) == 10


def test_scores_of_texts(generator, prompts):
    texts = [*prompts, [], prompts[0][:1], prompts[0] * 3]
    generator(lambda _, model: model.score_batch(texts, max_input_length=7))


@pytest.mark.parametrize("normalizes", [False, True])
def test_forward_passes(generator, prompts, normalizes):
    ids = np.array([[5, 9, 7, 0], [3, 4, 0, 0]], "i")

    def of_views(module, model):
        views = map(module.StorageView.from_array, (ids, np.array([3, 2], "i")))
        logits = np.array(model.forward_batch(*views, return_log_probs=normalizes))
        return logits.shape, logits[0, :3], logits[1, :2]

    generator(of_views)
    generator(lambda _, model: model.forward_batch(prompts, return_log_probs=normalizes))
    generator(lambda _, model: model.forward_batch(ids.tolist(), return_log_probs=normalizes))


def test_encodings(tiny_model):
    def encoded(model, types):
        output = model.forward_batch([[2, 9, 7, 3], [2, 3]], token_type_ids=types)
        states = np.array(output.last_hidden_state)
        return states.shape, states[0], states[1, :2], output.pooler_output

    folder = tiny_model("bert", config={"architectures": ["BertModel"]})
    torch.manual_seed(0)  # for the pooler, which the checkpoint lacks
    encoder = Pair(lambda module: module.Encoder, converted(folder))
    encoder(lambda _, model: [encoded(model, None), encoded(model, [[0, 0, 1, 1], [0, 1]])])
    with pytest.raises(ValueError, match="input 2 has the token type 9"):
        encoded(encoder.sides[0][1], [[0, 0, 0, 0], [0, 9]])


def test_whisper_encodes_and_detects_languages(whisper, features):
    def heard(module, model):
        view = module.StorageView.from_array(features)
        states = model.encode(view)
        languages = [each[:2] for each in model.detect_language(states)]
        sizes = model.is_multilingual, model.n_mels, model.num_languages
        return sizes, languages, dict(model.detect_language(view)[1]), np.array(states) / 100

    assert whisper(heard)[1][0][0][0] == "<|en|>"


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("<|en|> <|transcribe|>", {"max_length": 30, "num_hypotheses": 2}),
        ("<|en|> <|transcribe|> <|notimestamps|> ĠIn", {"max_length": 16, "beam_size": 1}),
        (
            "<|en|> <|transcribe|>",
            {"max_length": 8, "beam_size": 1, "num_hypotheses": 2}
            | {"sampling_topk": 0, "sampling_temperature": 1e-3},
        ),
        ("", {"max_length": 12, "suppress_tokens": None, "suppress_blank": False}),
    ],
)
def test_whisper_generates(whisper, features, task, options):
    prompts = [["<|startofprev|>", "ĠType", "<|startoftranscript|>", *task.split()]] * 2
    options = options | {"return_scores": True, "return_no_speech_prob": True}
    whisper(
        lambda module, model: model.generate(
            module.StorageView.from_array(features), prompts, **options
        )
    )


@pytest.mark.parametrize("width", [7, 3])
def test_whisper_aligns(whisper, features, width):
    start = [50258, 50259, 50359]

    def aligned(module, model):
        states = model.encode(module.StorageView.from_array(features))
        results = model.generate(states, [[*start, 50363]] * 2, max_length=24, beam_size=1)
        texts = [result.sequences_ids[0] for result in results]
        return model.align(states, start, texts, [601, 400], median_filter_width=width)

    assert whisper(aligned)[1]["alignments"][-1][1] == 199


def test_whisper_hears_changes_to_an_encoders_output(whisper, features):
    def after_a_change(module, model):
        states = model.encode(module.StorageView.from_array(features))
        before = model.detect_language(states)[0][0]
        np.asarray(states)[:] *= 0.05
        return before, model.detect_language(states)[0][0]

    before, after = whisper(after_a_change)
    assert abs(before[1] - after[1]) > 0.05
