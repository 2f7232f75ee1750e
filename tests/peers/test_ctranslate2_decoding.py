"""Random combinations of options give the tokens and scores that CTranslate2 gives.

Its results depend on the batch, so it takes each input alone, and Treadle takes them together.
"""

import collections
import random
from pathlib import Path

import ctranslate2
import numpy as np
import pytest

from support import model_bin
from support.tiny.weights import noise
from treadle.compat import ctranslate2 as compat

SPECIAL = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
# CTranslate2 fills up its hypotheses with some that have such scores, and bans logits with one.
VOID = -1e6

pytestmark = pytest.mark.filterwarnings("ignore:.*max_input_length:treadle.Warning")


class Pair:
    """One model in both engines. It favours a few `tokens`, so that options about them matter."""

    def __init__(self, kind, folder, tokens):
        self.kind, self.folder = kind, str(folder)
        self.ours, self.theirs = self.load(compat), self.load(ctranslate2)
        self.tokens = tokens
        self.source_tokens = tokens
        self.has_map = Path(folder, "vmap.txt").exists()

    def load(self, module):
        return getattr(module, self.kind)(self.folder, compute_type="float32", intra_threads=1)


def tiny_pair(kind, folder, model, vocabulary):
    tokens = model.files[vocabulary]
    favoured = tokens[40:48]
    bias = np.zeros(len(tokens), np.float32)
    bias[[tokens.index(token) for token in (*favoured, "<unk>", "</s>")]] = 5
    model.set("decoder/projection", bias=bias)
    model.files["config.json"] |= SPECIAL
    return Pair(kind, model.write(folder), favoured)


@pytest.fixture(scope="module", params=["tiny", "sample"])
def translators(request, tmp_path_factory):
    if request.param == "sample":
        folder = request.getfixturevalue("shared_data") / "ctranslate2/v2/aren-transliteration"
        pair = Pair("Translator", folder, list("atzmonsu"))
        pair.source_tokens = list("آتزمونشيس")
        return pair
    folder = tmp_path_factory.mktemp("marian")
    _, model = model_bin.marian(folder / "original")
    tokens = model.files["shared_vocabulary.json"]
    model.files["config.json"]["add_source_bos"] = False
    model.files["vmap.txt"] = f"\t{' '.join(tokens[40:70])}\n{tokens[41]}\t{tokens[80]}\n"
    return tiny_pair("Translator", folder / "converted", model, "shared_vocabulary.json")


@pytest.fixture(scope="module")
def generators(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    _, model = model_bin.llama(folder / "original")
    return tiny_pair("Generator", folder / "converted", model, "vocabulary.json")


class Dice(random.Random):
    def some(self, **choices):
        """Each option is set a third of the time."""
        return {name: self.choice(each) for name, each in choices.items() if self.random() < 1 / 3}

    def tokens(self, tokens, least, most):
        return self.choices(tokens, k=self.randint(least, most))

    def search(self, tokens):
        options = {"beam_size": self.choice([1, 1, 2, 3, 5]), "return_scores": True} | self.some(
            patience=[1.5, 2, 0.7],
            length_penalty=[0, 0, 0.6, 2, -0.5],
            repetition_penalty=[1.3, 0.8],
            no_repeat_ngram_size=[1, 2, 3],
            disable_unk=[True],
            suppress_sequences=[[self.tokens(tokens, 1, 3) for _ in range(3)]],
            end_token=[tokens[0], ["</s>", tokens[1]]],
            return_end_token=[True],
        )
        most = int(options["beam_size"] * options.get("patience", 1) + 0.5)
        options["num_hypotheses"] = self.randint(1, most)
        if self.random() < 0.2:
            options |= {"return_alternatives": True, "num_hypotheses": self.randint(1, 5)}
            options |= self.some(min_alternative_expansion_prob=[0.01, 0.05])
        return options


def assert_same(ours, theirs, field, context):
    count = sum(score > VOID for score in theirs.scores)
    assert getattr(ours, field) == getattr(theirs, field)[:count], context
    assert ours.scores == pytest.approx(theirs.scores[:count], abs=1e-3), context


def draw_translation(dice, pair):
    options = dice.search(pair.tokens) | {"max_decoding_length": dice.choice([3, 8, 14])}
    options |= dice.some(
        min_decoding_length=[0, 3],
        coverage_penalty=[0.1, 0.6],
        replace_unknowns=[True],
        return_attention=[True],
        max_input_length=[3],
    )
    if "return_alternatives" in options and options["beam_size"] > 1:
        # They form a batch, in which CTranslate2 mixes up the first step's attention.
        for name in ("coverage_penalty", "replace_unknowns", "return_attention"):
            options.pop(name, None)
    if "coverage_penalty" in options:
        options["return_attention"] = True  # or CTranslate2's greedy search crashes
    if "return_alternatives" not in options:
        options |= dice.some(prefix_bias_beta=[0.05, 0.3, 0.9])
    if pair.has_map:
        options |= dice.some(use_vmap=[True])
    count = 1 if "use_vmap" in options else 3  # a batch shares its candidates
    sources = [dice.tokens(pair.source_tokens, 1, 8) for _ in range(count)]
    prefixes = [dice.choice([None, dice.tokens(pair.tokens, 1, 4)]) for _ in sources]
    return sources, prefixes, options


def test_translations_agree(translators, full_size):
    for seed in range(600 if full_size else 100):
        sources, prefixes, options = draw_translation(Dice(seed), translators)
        results = translators.ours.translate_batch(sources, prefixes, **options)
        if "use_vmap" in options:  # CTranslate2 keeps some ids from its last list of candidates
            translators.theirs = translators.load(ctranslate2)
        for source, prefix, ours in zip(sources, prefixes, results, strict=True):
            (theirs,) = translators.theirs.translate_batch([source], prefix and [prefix], **options)
            context = (seed, source, prefix, options)
            assert_same(ours, theirs, "hypotheses", context)
            for own, other in zip(ours.attention, theirs.attention, strict=False):
                np.testing.assert_allclose(own, other, atol=1e-4, err_msg=str(context))


def test_generations_agree(generators, full_size):
    for seed in range(600 if full_size else 100):
        dice = Dice(seed)
        options = dice.search(generators.tokens) | {"max_length": dice.choice([4, 9, 20])}
        options |= dice.some(
            min_length=[2, 4],
            include_prompt_in_result=[False],
            static_prompt=[generators.tokens[:3], generators.tokens * 3],
            cache_static_prompt=[False],
        )
        if "return_alternatives" in options and "static_prompt" in options:
            # CTranslate2 can crash if the two prompts together reach its limit.
            options["max_length"] = max(options["max_length"], 9)
        prompts = [dice.tokens(["<s>", *generators.tokens], 1, 6) for _ in range(3)]
        results = generators.ours.generate_batch(prompts, **options)
        for prompt, ours in zip(prompts, results, strict=True):
            adjusted = dict(options)
            if "return_alternatives" in options:  # whose limits count all that came before
                before = len(options.get("static_prompt", []))
                before += len(prompt) - 1 if "include_prompt_in_result" in options else 0
                adjusted["max_length"] += before
                adjusted["min_length"] = options.get("min_length", 0) + before
            (theirs,) = generators.theirs.generate_batch([prompt], **adjusted)
            assert_same(ours, theirs, "sequences", (seed, prompt, options))


def test_llama_3s_scaling_agrees_where_the_file_lacks_its_original_context(tmp_path):
    _, model = model_bin.llama(tmp_path / "original")
    for name in [name for name in model.variables if name.endswith("/rotary_dim")]:
        scaling = {"rotary_scaling_type": 2, "rotary_scaling_factor": 8.0}
        scaling |= {"rotary_low_freq_factor": 1.0, "rotary_high_freq_factor": 4.0}
        model.set(name.removesuffix("/rotary_dim"), **scaling)
    pair = tiny_pair("Generator", tmp_path / "converted", model, "vocabulary.json")
    (ours,), (theirs,) = (each.score_batch([pair.tokens * 2]) for each in (pair.ours, pair.theirs))
    assert ours.log_probs == pytest.approx(theirs.log_probs, abs=1e-4)


def test_callbacks_and_logits_agree(generators):
    prompt = ["<s>", *generators.tokens[:2]]
    options = {"return_scores": True, "return_logits_vocab": True, "min_length": 9}
    options |= {"repetition_penalty": 1.3}

    def run(generator):
        steps = []

        def callback(step):
            steps.append(step)
            return step.step == 6

        (result,) = generator.generate_batch([prompt], callback=callback, **options)
        logits = np.maximum([np.array(row) for row in result.logits[0]], VOID)
        return result, logits, [(s.step, s.token, s.is_last) for s in steps]

    (ours, own_logits, own_steps), (theirs, logits, steps) = map(
        run, (generators.ours, generators.theirs)
    )
    assert_same(ours, theirs, "sequences", options)
    assert own_steps == steps
    np.testing.assert_allclose(own_logits, logits, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 1, "sampling_topk": 0},
        {"beam_size": 1, "sampling_topk": 4, "sampling_temperature": 2},
        {"beam_size": 1, "sampling_topk": 0, "sampling_topp": 0.6, "sampling_temperature": 1.5},
        {"beam_size": 1, "sampling_topk": 5, "num_hypotheses": 3, "repetition_penalty": 1.5},
        {"beam_size": 2, "sampling_topk": 6, "sampling_temperature": 2},
        {"beam_size": 2, "sampling_topk": 0, "sampling_topp": 0.7},
    ],
    ids=str,
)
def test_samples_have_the_same_distribution(generators, options, full_size):
    count = 3000 if full_size else 1000

    def counts(module, generator):
        module.set_random_seed(1)
        results = generator.generate_batch([["<s>"]] * count, max_length=2, **options)
        return collections.Counter(tuple(result.sequences[0]) for result in results)

    ours, theirs = counts(compat, generators.ours), counts(ctranslate2, generators.theirs)
    common = [key for key, total in (ours + theirs).items() if total >= 10]
    table = np.array([[each[key] for key in common] for each in (ours, theirs)], float)
    table = np.column_stack([table, count - table.sum(1)])
    # For two samples of one distribution this is chi-squared, whose mean is len(common).
    statistic = ((table[0] - table[1]) ** 2 / np.maximum(table.sum(0), 1)).sum()
    assert len(common) > 2
    assert statistic < len(common) + 5 * (2 * len(common)) ** 0.5 + 5


def test_whispers_rules_agree(tmp_path, full_size):
    _, model = model_bin.whisper(tmp_path / "original")
    tokens = model.files["vocabulary.txt"].split("\n")[:-1]
    # Text, the end token and timestamps must all come up.
    bias = np.zeros(len(tokens), np.float32)
    bias[40:48] = bias[tokens.index("<|endoftext|>")] = 7
    model.set("decoder/projection", bias=bias)
    folder = model.write(tmp_path / "converted")
    features = noise("features", 1, 80, 3000)
    engines = []
    for module in (compat, ctranslate2):
        whisper = module.models.Whisper(folder, compute_type="float32", intra_threads=1)
        engines.append((whisper, whisper.encode(module.StorageView.from_array(features))))
    for seed in range(150 if full_size else 25):
        dice = Dice(seed)
        options = {"beam_size": dice.choice([1, 3, 5]), "return_scores": True, "max_length": 30}
        options |= dice.some(
            patience=[2],
            length_penalty=[0, 0.6],
            repetition_penalty=[1.3],
            no_repeat_ngram_size=[2],
            max_initial_timestamp_index=[0, 200],
            suppress_tokens=[[], [-1, 41]],
        )
        prompt = dice.choice([[], ["<|startofprev|>", *tokens[40:43]]])
        prompt += ["<|startoftranscript|>", "<|en|>", "<|transcribe|>"]
        prompt += dice.choice([[], [], ["<|notimestamps|>"], ["<|0.20|>", *tokens[44:46]]])
        ours, theirs = (each.generate(encoded, [prompt], **options)[0] for each, encoded in engines)
        assert_same(ours, theirs, "sequences_ids", (seed, prompt, options))
