"""How `treadle.compat.ctranslate2` loads models and runs calls. tests/peers checks its results."""

import gc
import io
import itertools
import logging
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle
import treadle.compat.ctranslate2 as ctranslate2
from support import model_bin
from support.processes import TIMEOUT, python, read_until, run, started
from support.resources import data_path

WORDS = [list("آتزمون"), list("آزا"), list("آتشيسون")]
NAMES = ["atzmon", "azza", "achison"]


@pytest.fixture(scope="module")
def folder():
    return data_path("ctranslate2/v2/aren-transliteration")


@pytest.fixture
def translator(folder):
    return ctranslate2.Translator(folder)


def names(results):
    return ["".join(result.hypotheses[0]) for result in results]


def test_a_model_in_memory_can_be_unloaded_and_loaded_again(folder):
    files = {path.name: io.BytesIO(path.read_bytes()) for path in folder.iterdir()}
    translator = ctranslate2.Translator("a name", files=files)
    translator.unload_model(to_cpu=True)
    assert names(translator.translate_batch(WORDS)) == NAMES
    gc.collect()
    loaded = treadle.memory_usage().in_use
    translator.unload_model()
    assert not translator.model_is_loaded
    assert loaded - treadle.memory_usage().in_use > 500_000
    with pytest.raises(RuntimeError, match="unloaded"):
        translator.translate_batch(WORDS)
    translator.load_model()
    assert names(translator.translate_batch(WORDS)) == NAMES


@pytest.mark.parametrize(
    ("saved", "asked", "used"),
    [
        ("", "default", "float32"),
        ("-i8", "default", "int8_float32"),
        ("-i16", "default", "int16"),
        ("-i8", "float32", "float32"),
        ("", "auto", "int8_float32"),
        ("", "int8_float16", "int8_float32"),
        ("", {"cpu": "float16", "cuda": "int8"}, "float16"),
    ],
)
def test_the_compute_type_that_is_used_is_reported(folder, saved, asked, used):
    translator = ctranslate2.Translator(f"{folder}{saved}", compute_type=asked)
    assert translator.compute_type == used
    assert names(translator.translate_batch(WORDS[:1])) == NAMES[:1]


def test_what_cannot_be_honoured_is_refused(folder):
    with pytest.raises(RuntimeError, match="tensor_parallel"):
        ctranslate2.Translator(folder, tensor_parallel=True)
    with pytest.raises(RuntimeError, match=r"for Translator, not for models\.Whisper"):
        ctranslate2.models.Whisper(folder)


@pytest.mark.parametrize("heads", [[], [[5, 1]], [[0, 0]] * 100], ids=["none", "absent", "many"])
def test_alignment_heads_that_the_decoder_lacks_are_named(tmp_path, heads):
    _, model = model_bin.whisper(tmp_path)
    model.files["config.json"]["alignment_heads"] = heads
    whisper = ctranslate2.models.Whisper("tiny", files=model.contents())
    features = ctranslate2.StorageView.from_array(np.zeros((1, whisper.n_mels, 20), "f"))
    with pytest.raises(RuntimeError, match="alignment_heads"):
        whisper.align(features, [], [[5]], 20)


def test_threads_get_the_bits_that_each_input_gets_alone(translator):
    def translate(words):
        return translator.translate_batch(words, return_scores=True, return_attention=True)

    alone = [translate([word])[0] for word in WORDS]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(translate, [WORDS] * 8)) == [alone] * 8


def test_a_seed_repeats_the_samples_of_calls_on_any_thread(translator):
    def samples(seed, asynchronous):
        ctranslate2.set_random_seed(seed)
        options = {"beam_size": 1, "sampling_topk": 0, "sampling_temperature": 3}
        calls = [
            translator.translate_batch(WORDS[:1] * 2, asynchronous=asynchronous, **options)
            for _ in range(2)
        ]
        return names(each.result() if asynchronous else each for call in calls for each in call)

    assert samples(1, False) == samples(1, True) != samples(2, False)
    assert len(set(samples(1, False))) == 4


def test_an_asynchronous_call_runs_beside_its_caller_and_outlasts_unloading(translator):
    began, may_go_on = threading.Event(), threading.Event()

    def hold(_):
        began.set()
        assert may_go_on.wait(TIMEOUT)

    words = [list(word) for word in WORDS]
    later = translator.translate_batch(words, beam_size=1, asynchronous=True, callback=hold)
    words[0].clear()
    assert began.wait(TIMEOUT)
    assert (later[0].done(), translator.num_active_batches) == (False, 1)
    assert names(translator.translate_batch(WORDS)) == NAMES
    translator.unload_model()
    may_go_on.set()
    assert names(each.result() for each in later) == NAMES
    assert (later[0].done(), translator.num_active_batches) == (True, 0)


def test_a_callback_may_raise_or_use_the_model(translator):
    with pytest.raises(ZeroDivisionError):
        translator.translate_batch(WORDS, beam_size=1, callback=lambda _: 1 / 0)
    inner = []
    translator.translate_batch(
        WORDS[:1], beam_size=1, callback=lambda _: inner.extend(translator.translate_batch(WORDS))
    )
    assert names(inner) == NAMES * len("atzmon.")


def test_a_callback_numbers_inputs_by_their_place_in_the_call(translator):
    steps = []
    translator.translate_batch([[], *WORDS], max_batch_size=1, beam_size=1, callback=steps.append)
    assert "".join(step.token for step in steps if step.batch_id == 2) == "azza</s>"


def test_an_endless_iterable_is_read_a_little_at_a_time(translator):
    results = translator.translate_iterable(itertools.cycle(WORDS), max_batch_size=2)
    assert names(itertools.islice(results, 36)) == NAMES * 12


def test_a_vocabulary_map_that_is_not_there_is_reported(translator):
    with pytest.warns(treadle.Warning, match="no vmap.txt"):
        assert names(translator.translate_batch(WORDS, use_vmap=True)) == NAMES


def test_a_prompt_beyond_the_models_positions_is_refused(tmp_path):
    _, model = model_bin.llama(tmp_path / "original")
    model.set("decoder/layer_0/self_attention", max_position_embeddings=8)
    generator = ctranslate2.Generator(model.write(tmp_path / "converted"))
    with pytest.raises(ValueError, match="takes 20 positions, but the model has only 8"):
        generator.generate_batch([["a"] * 20])
    assert len(generator.generate_batch([["a"] * 20], max_length=4)[0].sequences[0]) == 5


def test_a_cut_input_is_reported_unless_the_log_level_is_higher(translator):
    with pytest.warns(treadle.Warning, match="source of input 2 was cut") as caught:
        translator.translate_batch(WORDS[1:], max_input_length=4)
    assert [warning.filename for warning in caught] == [__file__]
    ctranslate2.set_log_level(logging.ERROR)
    try:
        with warnings.catch_warnings(action="error"):
            translator.translate_batch(WORDS, max_input_length=4)
    finally:
        ctranslate2.set_log_level(logging.WARNING)


def test_files_of_different_lengths_leave_the_output_as_it_was(translator, tmp_path):
    source, target, output = (tmp_path / name for name in ("source", "target", "output"))
    source.write_text("آ\n")
    target.write_text("a\nb\n")
    output.write_text("earlier")
    with pytest.raises(RuntimeError, match="source ends after line 1"):
        translator.score_file(source, target, output)
    assert output.read_text() == "earlier"


def test_a_storage_view_shares_memory_and_keeps_it_alive():
    values = np.arange(6, dtype=np.int16).reshape(2, 3)
    view = ctranslate2.StorageView.from_array(values)
    shared = np.asarray(view)
    values[1, 2] = 9
    del values, view
    gc.collect()
    assert shared.tolist() == [[0, 1, 2], [3, 4, 9]]


ENDLESS = """
    from treadle.compat import ctranslate2
    model = ctranslate2.Translator(sys.argv[1])
    endless = {"end_token": [], "max_decoding_length": 200, "beam_size": 1}
"""


@pytest.mark.parametrize("asynchronous", [False, True])
def test_ctrl_c_ends_a_call(folder, asynchronous):
    script = f"""{ENDLESS}
    import signal; signal.signal(2, signal.default_int_handler)  # a background job ignores it
    words = [["آ"]] * 20000
    print("ready", flush=True)
    model.translate_batch(words, asynchronous={asynchronous}, **endless)[0].result()
    """
    with started(*python(script, folder)) as process:
        read_until(process.stdout, b"ready\n")
        with pytest.raises(Exception, match="timed out"):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == -signal.SIGINT


def test_a_forked_child_runs_its_own_calls_and_refuses_its_parents(folder):
    script = f"""{ENDLESS}
    import os, threading
    began = threading.Event()
    hold = lambda step: began.set() or threading.Event().wait()
    [held] = model.translate_batch([["آ"]], asynchronous=True, callback=hold, **endless)
    began.wait()
    if os.fork() == 0:
        [own] = model.translate_batch([list("آزا")], asynchronous=True)
        print(*own.result().hypotheses[0], flush=True)
        try:
            held.result()
        except RuntimeError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
    """
    own, inherited = run(*python(script, folder)).lines
    assert own == "a z z a"
    assert "fork" in inherited
