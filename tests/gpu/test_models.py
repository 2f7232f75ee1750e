"""Tiny models of each family on the GPU, against the same on the CPU."""

import functools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support import model_bin
from support.adapters import randomize, read_floats, write_adapter
from support.measures import relative_error
from support.processes import python, run
from support.recordings import siren
from support.tiny import RECIPES
from support.tiny.weights import write_safetensors

# Of the relative error against the CPU in the same type. Both read the same weights, but they round
# activations differently: the CPU to 8 bits in int8 and int4, and a GPU to 16 in large products.
TOLERANCES = {
    "float32": 2e-5,
    "float16": 6e-3,
    "bfloat16": 3e-2,
    "int16": 6e-3,
    "int8": 8e-2,
    "int4": 8e-2,
}
FAMILIES = ["t5", "bart", "marian", "whisper", "gpt2", "llama", "mamba", "bert", "distilbert"]
VARIANTS = ["flan-t5", "llama-biases", "llama-head-dim", "mamba-biases", "roberta"]
VARIANTS += ["gemma2", "gemma4", "qwen3", "gptj", "bloom"]
# More than a page of the cache.
TOKENS = [5, 77, 9, 20, 33, 5, 64, 8, 3, 70, 90, 14, 6, 41, 12, 55, 31, 7, 18]
TEXTS = ["The house is on the hill, and it is red.", "No.", "It rains in the west"]
LENGTH = {"min_new_tokens": 6, "max_new_tokens": 6}

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")


@pytest.fixture(scope="module")
def folder(tiny_model):
    return functools.cache(tiny_model)


@pytest.fixture(scope="module")
def load(folder):
    def loaded(name, device, compute_type="float32", **options):
        task = getattr(treadle, RECIPES[name].task)
        return task(folder(name), device=device, compute_type=compute_type, **options)

    return loaded


@pytest.fixture(scope="module")
def pair(load, device):
    """On the GPU, and on the CPU."""
    return lambda name, *rest, **options: [
        load(name, place, *rest, **options) for place in (device, "cpu")
    ]


def outputs_of(model):
    if isinstance(model, treadle.Encoder):
        return model.hidden_states(TOKENS)
    if isinstance(model, treadle.Translator):
        return model.logits(TOKENS[::-1], TOKENS)
    if isinstance(model, treadle.Transcriber):
        return model.logits(siren(2), TOKENS)
    return model.logits(TOKENS)


def decode(model, texts, **options):
    method = model.translate if isinstance(model, treadle.Translator) else model.generate
    return method(texts, **LENGTH | options)


def assert_same_results(results, expected):
    assert [result.token_ids for result in results] == [result.token_ids for result in expected]
    scores = [result.score for result in expected]
    assert [result.score for result in results] == pytest.approx(scores, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("compute_type", TOLERANCES)
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_agrees_in_each_compute_type(pair, name, compute_type, full_size):
    if name == "whisper" and compute_type not in ("float16", "int4") and not full_size:
        pytest.skip("an encoder of 1,500 positions takes the emulator seconds")
    on_gpu, on_cpu = map(outputs_of, pair(name, compute_type))
    assert relative_error(on_gpu, on_cpu) < TOLERANCES[compute_type]


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_agree(pair, name):
    assert relative_error(*map(outputs_of, pair(name))) < TOLERANCES["float32"]


def test_the_weights_lie_on_the_gpu_in_float16_unless_another_type_is_chosen(load, folder, device):
    before = treadle.memory_usage(device).in_use
    model = load("llama", device, "auto")
    stored = Path(folder("llama"), "model.safetensors").stat().st_size  # in float32
    assert treadle.memory_usage(device).in_use - before > 0.45 * stored
    assert np.array_equal(outputs_of(model), outputs_of(load("llama", device, "float16")))


@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 1, "repetition_penalty": 1.3},
        {"beam_size": 3, "no_repeat_ngram_size": 2},
        {"beam_size": 1, "temperature": 0.8, "top_k": 20, "top_p": 0.9, "seed": 7},
    ],
    ids=["greedy", "beams", "sampling"],
)
@pytest.mark.parametrize("name", ["t5", "marian", "llama", "gemma4", "mamba"])
def test_a_batch_gives_the_same_tokens(pair, name, options):
    assert_same_results(*(decode(model, TEXTS, **options) for model in pair(name)))


def test_attention_logits_and_a_bias_agree(pair):
    options = {"beam_size": 2, "target_prefix": "a bed", "prefix_bias": 0.3}
    options |= {"return_attention": True, "return_logits": True, "coverage_penalty": 0.2}
    options |= {"allowed_tokens": [*range(5, 30, 2), *range(40, 60)]}
    results, expected = (decode(model, TEXTS[1:], **options) for model in pair("marian"))
    assert_same_results(results, expected)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result.attention, wanted.attention, atol=1e-4)
        np.testing.assert_allclose(result.logits, wanted.logits, atol=1e-3)


def test_samples_share_a_static_prompt(pair):
    options = {"static_prompt": TEXTS[0], "temperature": 0.8, "seed": 7, "num_hypotheses": 3}
    results, expected = (decode(model, TEXTS[1:], **options) for model in pair("llama"))
    for result, wanted in zip(results, expected, strict=True):
        assert_same_results([result, *result.others], [wanted, *wanted.others])


@pytest.mark.parametrize(
    "config",
    [
        {"max_position_embeddings": 16, "rope_scaling": {"type": "dynamic", "factor": 4.0}},
        {
            "original_max_position_embeddings": 16,
            "rope_scaling": {"type": "longrope", "short_factor": [1] * 5, "long_factor": [3] * 5},
        },
    ],
    ids=["dynamic", "longrope"],
)
def test_sequences_grow_past_the_original_context(tiny_model, device, config):
    folder, options = tiny_model("llama", config=config), dict.fromkeys(LENGTH, 10)
    models = [treadle.Generator(folder, device=d, compute_type="float32") for d in (device, "cpu")]
    assert_same_results(*(decode(model, TEXTS, beam_size=2, **options) for model in models))


def test_beams_fork_across_the_end_of_a_page(pair):
    options = {"beam_size": 4, "min_new_tokens": 20, "max_new_tokens": 20}
    assert_same_results(*(decode(model, TEXTS[1:2], **options) for model in pair("gpt2")))


@pytest.mark.parametrize(("name", "texts"), [("llama", [TEXTS]), ("bart", [TEXTS, TEXTS[::-1]])])
def test_scores_agree(pair, name, texts):
    for score, expected in zip(*(model.score(*texts) for model in pair(name)), strict=True):
        assert score.log_probs == pytest.approx(expected.log_probs, abs=1e-3)


@pytest.mark.parametrize("name", ["sentence-joined", "sentence-dense", "sentence-weightedmean"])
def test_embeddings_agree(pair, name):
    assert relative_error(*(model.embed(TEXTS) for model in pair(name))) < TOLERANCES["float32"]


def test_a_transcript_has_the_same_language_and_word_times(pair):
    options = {"word_timestamps": True, "skip_silence": False, "beam_size": 2, "temperature": 0}
    options |= {"timestamps": False, "min_new_tokens": 10, "max_new_tokens": 10}
    on_gpu, on_cpu = (model.transcribe(siren(3), **options) for model in pair("whisper"))
    assert (on_gpu.language, on_gpu.text) == (on_cpu.language, on_cpu.text)
    words, expected = (
        [word for segment in transcript.segments for word in segment.words]
        for transcript in (on_gpu, on_cpu)
    )
    assert words
    for word, wanted in zip(words, expected, strict=True):
        assert (word.start, word.end) == pytest.approx((wanted.start, wanted.end), abs=0.021)
        assert word.probability == pytest.approx(wanted.probability, rel=1e-2)


@pytest.mark.parametrize("compute_type", ["float16", "int4"])
def test_a_converted_folder_gives_what_its_original_does(
    load, folder, device, tmp_path, compute_type
):
    treadle.convert(folder("llama"), tmp_path / "converted", compute_type=compute_type)
    converted = treadle.Generator(tmp_path / "converted", device=device)
    assert np.array_equal(outputs_of(converted), outputs_of(load("llama", device, compute_type)))


def test_an_adapter_is_merged(load, pair, tmp_path):
    adapter = write_adapter(tmp_path, {"model.layers.1.mlp.up_proj": (83, 60, 3)})
    on_gpu, on_cpu = map(outputs_of, pair("llama", adapter=adapter))
    assert relative_error(on_gpu, on_cpu) < TOLERANCES["float32"]
    assert relative_error(on_gpu, outputs_of(load("llama", "cpu"))) > 1e-2


def on_host(array):
    return np.asarray(array.to_device("cpu"))


@pytest.mark.parametrize(
    ("name", "compute_type"), [("gpt2", "float32"), ("llama", "int8"), ("mamba", "float32")]
)
def test_lora_has_the_same_loss_and_gradients(folder, device, name, compute_type):
    def loss_and_gradient(place):
        options = {"rank": 3, "targets": "all-linear", "compute_type": compute_type}
        model = randomize(treadle.LoraModel(folder(name), device=place, **options))
        loss = model.loss([TOKENS[:7], TOKENS[7:10]], [[1] * 7, [0, 2, 1]])
        assert str(loss.device) == place
        loss.backward()
        return float(loss), np.concatenate([on_host(p.grad).ravel() for p in model.parameters()])

    (loss, gradient), (wanted_loss, wanted) = map(loss_and_gradient, (device, "cpu"))
    assert loss == pytest.approx(wanted_loss, rel=TOLERANCES[compute_type])
    assert relative_error(gradient, wanted) < 2 * TOLERANCES[compute_type]


def test_lora_trains_compiled_and_saves_an_adapter(load, folder, device, tmp_path):
    model = treadle.LoraModel(folder("llama"), rank=2, dropout=0.1, device=device)
    optimizer = treadle.optim.Adam(model.parameters(), lr=0.02)

    @treadle.compile
    def step(tokens):
        loss = model.loss(tokens)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    losses = [float(step(xp.asarray(TOKENS[:6], device=device))) for _ in range(5)]
    assert losses[-1] < losses[0] - 0.1
    model.save(tmp_path / "adapter")
    merged = outputs_of(load("llama", "cpu", adapter=tmp_path / "adapter"))
    resumed = treadle.LoraModel(folder("llama"), adapter=tmp_path / "adapter", device=device)
    with treadle.no_grad():
        assert relative_error(on_host(resumed.eval().logits(TOKENS)), merged) < 1e-3


def test_threads_in_streams_of_their_own_share_a_model(pair, device):
    on_gpu, on_cpu = pair("llama")

    def in_a_stream(text):
        with treadle.gpu.Stream(device):
            return decode(on_gpu, text, beam_size=2)

    with ThreadPoolExecutor(len(TEXTS)) as threads:
        results = list(threads.map(in_a_stream, TEXTS))
    assert_same_results(results, decode(on_cpu, TEXTS, beam_size=2))


def test_models_on_two_devices_take_turns(load, device, other_device):
    models = [load("llama", place) for place in (device, other_device, "cpu")]
    streams = [model.stream(TEXTS[0], **LENGTH) for model in models]
    assert {len(set(pieces)) for pieces in zip(*streams, strict=True)} == {1}


def test_a_model_works_again_after_running_out_of_memory(folder, device):
    script = """
        import pytest, treadle.array as xp
        folder, device = sys.argv[1:]
        def generate(model):
            return model.generate("It is", beam_size=2, max_new_tokens=3).token_ids
        model = treadle.Generator(folder, device=device)
        expected = generate(model)
        held = []
        for power in range(36, 7, -1):
            with pytest.raises(treadle.OutOfMemoryError):
                while True:
                    held.append(xp.empty(1 << power, dtype=xp.uint8, device=device))
        with pytest.raises(treadle.OutOfMemoryError, match=device):
            generate(model)
        with pytest.raises(treadle.OutOfMemoryError, match=device):
            treadle.Generator(folder, device=device)
        held.clear()
        assert generate(model) == generate(treadle.Generator(folder, device=device)) == expected
        print("recovered")
    """
    small = os.environ | {"TREADLE_EMULATOR_MEGABYTES": "64"}
    assert run(*python(script, folder("llama"), device), env=small).lines == ["recovered"]


def test_damaged_weights_are_an_error(tiny_model, device):
    path = Path(tiny_model("gpt2"), "model.safetensors")
    tensors = read_floats(path)
    tensors["ln_f.bias"][0] = np.nan
    write_safetensors(path, tensors)
    model = treadle.Generator(path.parent, device=device)
    for work in (model.generate, model.score):
        with pytest.raises(treadle.NumericError):
            work(TEXTS[0])


def test_the_program_lists_the_gpu_and_runs_on_it(program, folder, device):
    facts = json.loads(run(program, "info", "--json").output)
    assert device in facts["devices"]
    assert any(line.startswith(f"{device} is ") for line in facts["gpus"])
    options = ["--model", folder("gpt2"), "--compute-type", "float32", "--max-new-tokens", 4]
    outputs = [
        run(program, "generate", TEXTS[0], *options, "--device", place).lines
        for place in (device, "cpu")
    ]
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(("family", "task"), [("marian", "Translator"), ("llama", "Generator")])
def test_a_ctranslate2_model_gives_the_cpus_logits(device, tmp_path, family, task):
    original, model = getattr(model_bin, family)(tmp_path)
    model.quantize("int8")
    options = {"files": model.contents(), "tokenizer": original, "compute_type": "float32"}
    ours, expected = (
        outputs_of(getattr(treadle, task)(family, device=place, **options))
        for place in (device, "cpu")
    )
    assert relative_error(ours, expected) <= TOLERANCES["float32"]
