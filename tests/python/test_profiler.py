"""`--profile` and `treadle.Profiler`."""

import json
import re
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import treadle
from support.processes import TIMEOUT, read_until, run, started
from support.resources import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::treadle.Warning")

STEPS = 6
EXACTLY = {"min_new_tokens": STEPS, "max_new_tokens": STEPS}


def events_in(path):
    """The trace's complete events, each with the fields that the format requires."""
    events = [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]
    for event in events:
        assert {"name", "cat", "pid", "tid"} <= event.keys()
        assert event["ts"] >= 0 and event["dur"] >= 0
    return events


def totals_in(table):
    """The calls and the milliseconds of each name, summed over stages and shapes."""
    calls, times = Counter(), Counter()
    for name, count, time in re.findall(r"^ *(\w+)(?: \[.*\])? +(\d+) +([\d.]+)", table, re.M):
        calls[name] += int(count)
        times[name] += float(time)
    return calls, times


def test_ops_are_counted_as_the_config_says(tiny_model, tmp_path):
    folder = tiny_model("llama")
    config = json.loads(Path(folder, "config.json").read_text())
    generator = treadle.Generator(folder)
    with treadle.Profiler() as profiler:
        result = generator.generate("Once upon a time", **EXACTLY)
    assert result == generator.generate("Once upon a time", **EXACTLY)

    calls, times = totals_in(profiler.table())
    assert (calls["load"], calls["prompt"], calls["step"]) == (0, 1, STEPS - 1)
    assert calls["attention"] == STEPS * config["num_hidden_layers"]
    assert calls["linear"] == STEPS * (4 * config["num_hidden_layers"] + 1)

    profiler.write_trace(tmp_path / "trace.json")
    events = events_in(tmp_path / "trace.json")
    assert Counter(event["name"] for event in events) == calls
    products = [event for event in events if event["name"] == "linear"]
    assert sum(event["dur"] for event in products) / 1000 == pytest.approx(times["linear"], abs=0.1)
    width, vocabulary = config["hidden_size"], config["vocab_size"]
    assert products[-1]["args"] == {
        "input": f"[1, {width}]",
        "weight": f"[{vocabulary}, {width}]",
        "output": f"[1, {vocabulary}]",
    }


def test_each_threads_events_nest(tiny_model, tmp_path):
    translator = treadle.Translator(tiny_model("t5"))
    with treadle.Profiler() as profiler, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda text: translator.translate(text, **EXACTLY), ["It rains."] * 9))
    profiler.write_trace(tmp_path / "trace.json")
    events = sorted(events_in(tmp_path / "trace.json"), key=lambda x: (x["ts"], -x["dur"]))
    assert {"tokenize", "encode", "step"} <= {event["name"] for event in events}
    open_ends = {event["tid"]: [] for event in events}
    for event in events:
        begin, end = round(event["ts"] * 1000), round((event["ts"] + event["dur"]) * 1000)
        ends = open_ends[event["tid"]]
        ends[:] = [other for other in ends if other > begin]
        assert all(end <= other for other in ends)
        assert ends or event["cat"] == "stage"
        ends.append(end)


def test_one_profiler_runs_at_a_time(tmp_path):
    with pytest.raises(treadle.ArgumentError, match="with"):
        treadle.Profiler().table()
    with treadle.Profiler() as profiler, pytest.raises(treadle.UnsupportedError, match="another"):
        treadle.Profiler().__enter__()
    with treadle.Profiler(), pytest.raises(treadle.NotFoundError, match="absent"):
        profiler.write_trace(tmp_path / "absent/trace.json")


@pytest.mark.parametrize(
    ("command", "model", "stage"),
    [
        (["translate", "--max-new-tokens", 3], "t5", "step"),
        (["generate", "--max-new-tokens", 3], "gpt2", "step"),
        (["embed"], "bert", "encode"),
        (["score"], "gpt2", "prompt"),
        (["transcribe", ROOT / "samples/talk.mp3", "--max-new-tokens", 3], "whisper", "features"),
    ],
)
def test_every_command_profiles_and_answers_as_before(
    program, tiny_model, tmp_path, command, model, stage
):
    arguments = [program, *command, "--model", tiny_model(model)]
    if model == "whisper":
        arguments += ["--temperature", 0]
    outcome = run(*arguments, "--profile", stdin="It rains a lot.\n", cwd=tmp_path)
    assert outcome.lines == run(*arguments, stdin="It rains a lot.\n").lines
    loading, running = outcome.errors.split("\nRunning")
    assert "pack_weight" in loading and "pack_weight" not in running
    assert totals_in(running)[0][stage] > 0 and "outside ops" in running
    names = Counter(event["name"] for event in events_in(tmp_path / "treadle-trace.json"))
    assert names["linear"] == totals_in(outcome.errors)[0]["linear"] > 0


def test_a_failed_run_is_profiled(program, tmp_path):
    outcome = run(program, "embed", "-m", tmp_path / "absent", "--trace", tmp_path / "trace.json")
    assert outcome.status == 1 and "Loading" in outcome.errors
    assert [event["name"] for event in events_in(tmp_path / "trace.json")] == ["load"]


def test_an_interrupted_run_is_profiled(program, tiny_model, tmp_path):
    trace = tmp_path / "trace.json"
    with started(program, "embed", "-m", tiny_model("bert"), "--trace", trace) as process:
        process.stdin.write(b"It rains.\n")
        read_until(process.stdout, b"\n")
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == 130
        assert totals_in(process.stderr.read().decode())[0]["encode"] == 1
    assert "encode" in [event["name"] for event in events_in(trace)]
    assert list(tmp_path.iterdir()) == [trace]


@pytest.mark.parametrize(("name", "status"), [("absent/a.json", 1), (".", 1), ("input.txt", 2)])
def test_a_bad_place_for_the_trace_is_refused_before_loading(program, tmp_path, name, status):
    (tmp_path / "input.txt").write_text("kept")
    outcome = run(program, "embed", "-m", "/no/such/model", "--trace", tmp_path / name)
    assert outcome.status == status
    assert str(tmp_path / name) in outcome.errors and "/no/such/model" not in outcome.errors
    assert (tmp_path / "input.txt").read_text() == "kept"
