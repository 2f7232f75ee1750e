"""The ways to call a text task: with callbacks, in the background, over iterables and files."""

import itertools
import json
import threading

import numpy as np
import pytest

import treadle

TEXTS = ["The house is red.", "", "No. It is not.", "It rains in the west"]
SHORT = {"max_new_tokens": 5}
LONG = {"min_new_tokens": 30, "max_new_tokens": 30}

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")


@pytest.fixture(scope="module")
def generator(tiny_model):
    return treadle.Generator(tiny_model("llama"), compute_type="float32")


@pytest.fixture(scope="module")
def translator(tiny_model):
    return treadle.Translator(tiny_model("marian"), compute_type="float32")


def test_a_callback_hears_of_every_token(generator):
    events = []
    options = {"return_log_probs": True, "return_logits": True} | LONG
    results = generator.generate(TEXTS, on_token=events.append, **options)
    assert results == generator.generate(TEXTS, **options)
    for index, result in enumerate(results):
        own = [event for event in events if event.input == index]
        assert [event.token_id for event in own] == result.token_ids
        assert [event.log_prob for event in own] == result.log_probs
        assert [(event.step, event.is_last) for event in own] == [(n, n == 29) for n in range(30)]
        assert "".join(event.text for event in own) == result.text
        assert np.array_equal([event.logits for event in own], result.logits)


def test_a_callback_stops_one_output_at_its_token_whoever_runs_the_steps(generator):
    expected = generator.generate(TEXTS[:2], return_log_probs=True, **LONG)
    threads = set()

    def on_token(event):
        threads.add(threading.current_thread())
        return event.input == 0 and event.step == 3

    others = [generator.generate_async(TEXTS, min_new_tokens=99) for _ in range(2)]
    stopped, whole = generator.generate(TEXTS[:2], on_token=on_token, return_log_probs=True, **LONG)
    assert (stopped.token_ids, stopped.finish_reason) == (expected[0].token_ids[:4], "cancelled")
    assert stopped.score == pytest.approx(sum(expected[0].log_probs[:4]))
    assert whole == expected[1]
    assert threads == {threading.current_thread()}
    assert others[0].result() == others[1].result()


def test_a_callback_stops_one_sample_and_a_stream(generator):
    def on_token(event):
        return event.hypothesis == 1 and event.step == 6

    result = generator.generate("a", temperature=1, num_hypotheses=3, on_token=on_token, **LONG)
    assert sorted(len(each.token_ids) for each in (result, *result.others)) == [7, 30, 30]
    stream = generator.stream("a", on_token=lambda event: event.step == 6, **LONG)
    assert "".join(stream) == stream.result.text
    assert len(stream.result.token_ids) == 7


def test_a_callback_may_raise_or_call_the_model(generator):
    expected = generator.generate("b", **SHORT)
    with pytest.raises(ZeroDivisionError):
        generator.generate(TEXTS, on_token=lambda event: 1 / 0)
    inner = []

    def on_token(event):
        if event.input == 0:
            inner.append(generator.generate("b", **SHORT))

    generator.generate(["a"] * 150, on_token=on_token, min_new_tokens=2, max_new_tokens=2)
    assert inner == [expected] * 2


def test_a_callback_gets_a_texts_sentences_in_order_and_stops_them_all(translator):
    events, options = [], {"beam_size": 1, "return_end_token": True} | SHORT
    results = translator.translate(TEXTS, on_token=events.append, **options)
    assert results == translator.translate(TEXTS, **options)
    assert [event.token_id for event in events if event.input == 2] == results[2].token_ids
    stopped = translator.translate(TEXTS[2], on_token=lambda event: True, **options)
    assert (stopped.token_ids, stopped.finish_reason) == (results[2].token_ids[:1], "cancelled")


def test_asynchronous_calls_give_the_same_results(translator, generator):
    futures = [translator.translate_async(text, **SHORT) for text in TEXTS]
    assert [future.result() for future in futures] == translator.translate(TEXTS, **SHORT)
    assert generator.generate_async(TEXTS, **SHORT).result() == generator.generate(TEXTS, **SHORT)
    assert isinstance(generator.generate_async("a", beam_size=0).exception(), treadle.ArgumentError)
    with pytest.raises(treadle.ArgumentTypeError, match="beam_size"):
        translator.translate_async("a", beams_size=2)


def test_iterables_are_read_a_batch_at_a_time(translator, generator):
    numbers, inputs = itertools.count(), set()
    options = {"suppress_tokens": iter([5]), "on_token": lambda event: inputs.add(event.input)}
    results = generator.generate_iterable(map(str, numbers), batch_size=3, **options, **SHORT)
    expected = generator.generate(list("01234"), suppress_tokens=[5], **SHORT)
    assert list(itertools.islice(results, 5)) == expected
    assert (next(numbers), inputs) == (6, set(range(6)))

    prefixes = ["a", "", "the", "so"]
    results = translator.translate_iterable(TEXTS, target_prefix=iter(prefixes), batch_size=3)
    assert list(results) == translator.translate(TEXTS, target_prefix=prefixes)
    scores = translator.score_iterable(iter(TEXTS), iter(prefixes), batch_size=3)
    assert list(scores) == translator.score(TEXTS, prefixes)
    assert list(generator.score_iterable(iter(TEXTS), batch_size=3)) == generator.score(TEXTS)
    with pytest.raises(treadle.ArgumentError, match="sources and targets differ in length"):
        list(translator.score_iterable(TEXTS, TEXTS[1:]))
    with pytest.raises(treadle.ArgumentTypeError, match="an iterable of strings"):
        generator.generate_iterable("one text")


def test_a_file_is_translated_line_by_line(translator, tmp_path):
    source, output, reports = tmp_path / "source", tmp_path / "output", []
    lines = TEXTS + [""] * 1030 + TEXTS  # into a second batch
    prefixes = [""] * (len(lines) - 1) + ["the"]
    source.write_text("\r\n".join(lines))
    options = {"num_hypotheses": 2, "target_prefix": prefixes} | SHORT
    count = translator.translate_file(
        source, output, progress=lambda done, _: reports.append(done), **options
    )
    assert count == reports[-1] == len(lines)
    expected = [
        text
        for result in translator.translate(lines, **options)
        for text in (result.text, result.others[0].text if result.others else "")
    ]
    assert output.read_text().split("\n") == [*expected, ""]

    cancel = threading.Event()
    cancel.set()
    with pytest.raises(treadle.CancelledError):
        translator.translate_file(source, output, cancel=cancel)
    with pytest.raises(treadle.ArgumentError, match="only text"):
        translator.translate_file(source, output, return_logits=True)
    assert output.read_text().split("\n") == [*expected, ""]


def test_files_are_scored_line_by_line(translator, tmp_path):
    source, target, output = (tmp_path / name for name in ("source", "target", "output"))
    targets = ["a", "", "the bed", "so"]
    source.write_text("\n".join(TEXTS))
    target.write_text("\n".join(targets))
    assert translator.score_file(source, target, output) == 4
    lines = output.read_text().splitlines()
    assert lines[1] == ""
    assert json.loads(lines[2])["log_probs"] == pytest.approx(
        translator.score(TEXTS[2], targets[2]).log_probs
    )
    for wrong in (targets[:3], [*targets, "more"]):
        target.write_text("\n".join(wrong))
        with pytest.raises(treadle.FormatError, match="must match line by line"):
            translator.score_file(source, target, output)


def test_unloading_frees_the_weights_after_the_calls_under_way(tiny_model):
    model = treadle.Generator(tiny_model("llama"), compute_type="float32")
    expected = model.generate("a", **LONG)
    stream = model.stream("a", **LONG)
    loaded = treadle.memory_usage("cpu").in_use
    model.unload()
    model.unload()
    assert not model.is_loaded
    with pytest.raises(treadle.ArgumentError, match="reload"):
        model.score("a")
    assert "".join(stream) == expected.text
    assert treadle.memory_usage("cpu").in_use < loaded - 200_000
    model.reload()
    assert model.is_loaded
    assert model.generate("a", **LONG) == expected


def test_a_translator_reloads_too(tiny_model):
    model = treadle.Translator(tiny_model("t5"))
    expected = model.translate("a", **SHORT)
    model.unload()
    with pytest.raises(treadle.ArgumentError, match="unloaded"):
        model.translate("a")
    model.reload()
    assert model.translate("a", **SHORT) == expected
