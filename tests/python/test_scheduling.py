"""Reused prefixes, preemption, drafts and adapters change what is computed, and not the output."""

import numpy as np
import pytest

import treadle
from support.served_models import write_chat_adapter, write_chat_model
from support.subject import load
from support.subject import search as decode
from treadle._watch import Watch

WORDS = [
    "the",
    "old",
    "miller",
    "counted",
    "seven",
    "sacks",
    "of",
    "grain",
    "before",
    "the",
    "rain",
    "came",
    "down",
    "on",
    "his",
    "roof",
]
PROMPTS = [" ".join((WORDS * 9)[:count]) + " and" for count in (40, 7, 41, 90, 23)]
SEARCHES = {
    "greedy": {},
    "penalties": {"repetition_penalty": 1.1, "presence_penalty": 0.2, "no_repeat_ngram_size": 9},
    "sampling": {"temperature": 0.3, "seed": 7},
    "beam": {"beam_size": 3},
}
LONG = {"max_position_embeddings": 2048}
FAMILIES = {
    "llama": LONG,
    "gpt2": {"n_positions": 2048},
    "gemma2": LONG,
    "gemma4": LONG,
    "mamba": {},
}


def exactly(count):
    return {"max_new_tokens": count, "min_new_tokens": count}


def total(results, field):
    return sum(getattr(result.usage, field) for result in results)


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, tiny_model):
    return tiny_model(request.param, config=FAMILIES[request.param])


@pytest.fixture(params=SEARCHES)
def search(request):
    return SEARCHES[request.param]


@pytest.mark.parametrize("compute_type", ["float32", "int8"])
def test_a_reused_prefix_gives_the_same_result(folder, search, compute_type):
    model = load("Generator", folder, compute_type)
    options = search | exactly(9)
    prompts = [PROMPTS[0], *(PROMPTS[0] + " " + prompt for prompt in PROMPTS)]
    expected = model.generate(prompts, **options)
    results = [model.generate(prompt, reuse_prefix=True, **options) for prompt in prompts]
    assert results == expected
    assert total(expected, "cached_tokens") == results[0].usage.cached_tokens == 0
    if "mamba" not in folder:  # its state can't be cut back to where two sequences part
        assert results[1].usage.cached_tokens == results[0].usage.prompt_tokens


def assert_preemption_changes_nothing(task, folder, options):
    """Tries ever larger caches, until one lets in more requests than it can see through."""

    def run(**limit):
        return decode(load(task, folder, **limit), PROMPTS[:3], **options | exactly(900))

    expected = run()
    for size in (int(2 ** (half / 2)) for half in range(38, 48)):
        results = run(cache_bytes=size)
        assert results == expected
        if total(results, "preemptions") > 0:
            return
    pytest.fail("no request was preempted")


@pytest.mark.parametrize(
    ("name", "kind"), [*(("llama", kind) for kind in SEARCHES), ("gemma2", "greedy")]
)
def test_a_full_cache_preempts_and_resumes(tiny_model, name, kind):
    assert_preemption_changes_nothing("Generator", tiny_model(name, config=LONG), SEARCHES[kind])


@pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")
def test_a_preempted_translation_keeps_its_source(tiny_model):
    assert_preemption_changes_nothing(
        "Translator", tiny_model("marian", config=LONG), {"beam_size": 2}
    )


def test_prompt_lookup_gives_the_same_result(folder, search):
    model = load("Generator", folder)
    options = search | exactly(60) | {"return_log_probs": True, "allowed_tokens": [7, 8, 9]}
    results = model.generate(PROMPTS, prompt_lookup=True, **options)
    assert results == model.generate(PROMPTS, **options)
    if "mamba" not in folder and "beam_size" not in search:
        assert 0 < total(results, "accepted_tokens") <= total(results, "drafted_tokens")


@pytest.mark.parametrize("compute_type", ["float32", "int8"])
def test_a_draft_model_gives_the_same_result(tmp_path, search, compute_type):
    main, other = write_chat_model(tmp_path / "main"), write_chat_model(tmp_path / "other", seed=1)
    options = search | exactly(40)
    expected = load("Generator", main, compute_type).generate(PROMPTS, **options)
    itself, stranger = (
        load("Generator", main, compute_type, draft_model=draft).generate(PROMPTS, **options)
        for draft in (main, other)
    )
    assert itself == stranger == expected
    if not search:
        assert total(itself, "accepted_tokens") > 0.9 * total(itself, "drafted_tokens") > 0
        assert total(stranger, "accepted_tokens") < total(stranger, "drafted_tokens") / 4


def test_a_stop_string_inside_a_draft_ends_the_output_there(tmp_path):
    model = load("Generator", write_chat_model(tmp_path), draft_model=tmp_path)
    text = model.generate(PROMPTS[1], **exactly(30)).text
    for start in range(5, 30, 3):
        options = {"stop": text[start : start + 4], **exactly(30)}
        assert model.generate(PROMPTS[1], **options) == model.generate(
            PROMPTS[1], draft_tokens=0, **options
        )
        assert "".join(model.stream(PROMPTS[1], **options)) == text[: text.index(options["stop"])]


def test_adapters_share_a_batch_and_match_merged_ones(tmp_path):
    base = write_chat_model(tmp_path / "base")
    adapters = {
        name: write_chat_adapter(tmp_path / name, f"self_attn.{name}_proj") for name in "qo"
    }
    model = load("Generator", base, adapters=adapters)
    options = exactly(20) | {"reuse_prefix": True}
    streams = {name: model.stream(PROMPTS[0], adapter=name, **options) for name in ("q", None, "o")}
    texts = {name: "".join(stream) for name, stream in streams.items()}
    assert len(set(texts.values())) == 3
    for name, stream in streams.items():
        merged = load("Generator", base, adapter=adapters.get(name)).generate(PROMPTS[0], **options)
        assert stream.result.token_ids == merged.token_ids
        assert stream.result.score == pytest.approx(merged.score, rel=1e-4)
        assert model.generate(PROMPTS[0], adapter=name, **options) == stream.result


def test_biases_penalties_and_the_likeliest_follow_their_formulas(tmp_path, device):
    model = load("Generator", write_chat_model(tmp_path), device=device)
    biases = {290: 3.0, 17: -100.0, 2: -100.0}
    result = model.generate(
        PROMPTS[1], logit_bias=biases, presence_penalty=-2, top_log_probs=4, max_new_tokens=12
    )
    prompt = treadle.Tokenizer(tmp_path).encode(PROMPTS[1])
    logits = model.logits(prompt + result.token_ids)[len(prompt) - 1 : -1].astype(np.float64)
    for place, (row, top) in enumerate(zip(logits, result.top_log_probs, strict=True)):
        row[list(biases)] += list(biases.values())
        row[list(set(result.token_ids[:place]))] += 2
        best = np.argsort(-row)[:4]
        assert [token for token, _ in top] == list(best)
        assert best[0] == result.token_ids[place]
        expected = row[best] - np.log(np.exp(row).sum())
        np.testing.assert_allclose([value for _, value in top], expected, atol=1e-3)


def test_what_cant_work_is_refused(tiny_model):
    llama, gpt2 = tiny_model("llama"), tiny_model("gpt2")
    with pytest.raises(treadle.ArgumentError, match="another vocabulary"):
        treadle.Generator(llama, draft_model=gpt2)
    with pytest.raises(TypeError, match="draft_model"):
        treadle.Translator(tiny_model("t5"), draft_model=llama)
    with pytest.raises(treadle.ArgumentError, match="draft_model is for models that generate"):
        object.__new__(treadle.Translator)._open(tiny_model("t5"), Watch(), draft_model=llama)
    with pytest.raises(treadle.ArgumentTypeError, match="unknown keyword 'prompt_lookup'"):
        treadle.Translator(tiny_model("marian")).translate("a", prompt_lookup=True)
    for options, cause in [
        ({"adapter": "absent"}, "was not loaded"),
        ({"draft_tokens": 33}, "between 0 and 32"),
        ({"top_log_probs": 21}, "between 0 and 20"),
        ({"logit_bias": {99999: 1}}, "logit_bias"),
        ({"logit_bias": {1: float("nan")}}, "logit_bias"),
    ]:
        with pytest.raises(treadle.ArgumentError, match=cause):
            treadle.Generator(llama).generate("a", **options)
