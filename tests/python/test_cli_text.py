"""The commands that read text: translate, generate, embed and score."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import treadle
from support.processes import read_until, run, started

pytestmark = pytest.mark.filterwarnings("ignore::treadle.Warning")

LINES = ["The house is wonderful.", "", "It rains.", " \t", "Grüße aus Köln"]
TEXT = "\n".join(LINES) + "\n"
SHORT = ["--max-new-tokens", 6]


@pytest.fixture(scope="module")
def models(tiny_model):
    names = {"translate": "t5", "embed": "bert", "score": "gpt2", "generate": "gpt2"}
    return {command: tiny_model(name) for command, name in names.items()}


def test_translate_gives_german(program, real_model):
    command = [program, "translate", "--model", real_model("t5-small"), "--to", "de"]
    outcome = run(*command, stdin="The house is wonderful.\n")
    assert (outcome.lines, outcome.errors) == (["Das Haus ist wunderbar."], "")


def test_t5_with_no_task_gets_a_warning(program, real_model):
    command = [program, "translate", "--model", real_model("t5-small"), "--max-new-tokens", 30]
    assert "give --to CODE" in run(*command, stdin="\n" * 1024 + "See you at 10:30.\n").errors
    assert "give --to CODE" in run(*command, "--to", "", stdin="Hello.\n").errors
    assert run(*command, "--prompt", "", stdin="Hello.\n").errors == ""
    assert run(*command, stdin="translate English to German: Hello.\n").errors == ""


def test_the_cpp_example_gives_german(program, real_model):
    example = Path(program).with_name("translate_example")
    outcome = run(example, real_model("t5-small"), "The house is wonderful.")
    assert outcome.lines == ["Das Haus ist wunderbar."]


@pytest.mark.parametrize("command", [["translate", *SHORT], ["embed"], ["score"]])
def test_blank_lines_give_blank_lines(program, models, command):
    arguments = [program, *command, "--model", models[command[0]]]
    assert [bool(line) for line in run(*arguments, stdin=TEXT).lines] == [1, 0, 1, 0, 1]
    assert run(*arguments, stdin="").lines == []


def test_text_that_is_not_unicode_fails_at_its_line(program, models):
    outcome = run(program, "embed", "-m", models["embed"], stdin=TEXT.encode("latin-1"))
    assert (outcome.status, len(outcome.output.splitlines())) == (1, 4)
    assert "line 5" in outcome.errors


def test_a_line_break_in_a_translation_becomes_a_space(program, tiny_model):
    model = tiny_model("bart", generation={"forced_bos_token_id": None})
    tokenizer = treadle.Tokenizer(model)
    [line_break] = tokenizer.encode("\n", add_special_tokens=False)
    forced = tiny_model("bart", generation={"forced_bos_token_id": line_break})
    text = treadle.Translator(forced).translate("Hello", max_new_tokens=6).text
    assert "\n" in text
    outcome = run(program, "translate", "-m", forced, *SHORT, stdin="Hello\n")
    assert outcome.lines == [" ".join(text.splitlines())]


@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 3, "length_penalty": -2.0, "early_stopping": "never"},
        {"temperature": 1.5, "seed": 2**64 - 1, "top_k": 5},
        {"temperature": 1.5, "seed": 7, "top_p": 0.5},
        {"repetition_penalty": 0.2},
        {"frequency_penalty": 3},
        {"repetition_penalty": 0.2, "no_repeat_ngram_size": 1},
        {"stop": "ar"},
        {"suppress_tokens": list(range(100, 290))},
        {"end_tokens": list(range(100, 290))},
        {"beam_size": 3, "policy": "ctranslate2", "patience": 2, "repetition_penalty": 0.2},
    ],
    ids="+".join,
)
def test_decoding_flags_mean_what_the_keywords_do(program, models, options):
    generator = treadle.Generator(models["generate"])
    expected = generator.generate("It rains", max_new_tokens=30, **options).text
    assert expected != generator.generate("It rains", max_new_tokens=30).text
    flags = [
        f"--{name.replace('_', '-')}={str(value).strip('[]')}" for name, value in options.items()
    ]
    command = [program, "generate", "It rains", "-m", models["generate"], "--max-new-tokens", 30]
    assert run(*command, *flags).output == expected + "\n"


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--beam-size 3 --coverage-penalty 9", {"beam_size": 3, "coverage_penalty": 9}),
        ("--alternatives", {"alternatives": True}),
        ("--beam-size 2 --prefix-bias 0.001", {"beam_size": 2, "prefix_bias": 0.001}),
    ],
)
def test_translate_prints_each_hypothesis_after_its_prefix(
    program, models, flags, options, tmp_path
):
    texts, prefixes = ["It rains.", "Hello"], ["the", "in a"]
    (tmp_path / "prefixes").write_text("\n".join(prefixes))
    results = treadle.Translator(models["translate"]).translate(
        texts, target_prefix=prefixes, num_hypotheses=2, max_new_tokens=6, **options
    )
    command = [program, "translate", "-m", models["translate"], *SHORT, "--num-hypotheses", 2]
    outcome = run(
        *command, *flags.split(), "--target-prefixes", tmp_path / "prefixes", stdin="\n".join(texts)
    )
    assert outcome.lines == [each.text for result in results for each in (result, *result.others)]


def test_generate_reads_a_prompt_of_several_lines_from_stdin(program, models):
    command = [program, "generate", "--model", models["generate"], *SHORT]
    assert run(*command, stdin="One\r\n\r\ntwo\r\n").lines == run(*command, "One\n\ntwo").lines


def test_generate_warns_once_of_an_output_that_was_cut_short(program, models):
    command = [program, "generate", "Hello", "--model", models["generate"], "--min-new-tokens"]
    for limits in ([5, "--max-new-tokens", 5], [999], [999, "--max-new-tokens", 999]):
        assert run(*command, *limits).errors.count("cut short") == 1


def test_a_warning_about_the_options_is_not_repeated_for_each_batch(program, tiny_model):
    outcome = run(program, "translate", "-m", tiny_model("bart"), "--to", "de", stdin="\n" * 3000)
    assert (len(outcome.lines), outcome.errors.count("warning")) == (3000, 1)


def test_no_split_sends_a_whole_line_to_marian(program, tiny_model):
    model, line = tiny_model("marian"), "It rains. The house is wonderful."
    command = [program, "translate", "--model", model, *SHORT]
    whole = treadle.Translator(model).translate(line, split_sentences=False, max_new_tokens=6)
    assert run(*command, "--no-split", stdin=line).lines == [whole.text]
    assert run(*command, stdin=line).lines != [whole.text]


def test_embed_prints_vectors_without_loss(program, models):
    lines = run(program, "embed", "-m", models["embed"], stdin="\n".join(LINES[::2])).lines
    vectors = np.array([json.loads(line) for line in lines], np.float32)
    np.testing.assert_array_equal(vectors, treadle.Encoder(models["embed"]).embed(LINES[::2]))


def test_score_prints_log_probabilities_and_their_summary(program, models):
    long, short = map(
        json.loads, run(program, "score", "-m", models["score"], stdin="It rains\nI").lines
    )
    expected = treadle.Generator(models["score"]).score("It rains")
    assert long["token_ids"] == expected.token_ids
    assert long["log_probs"] == pytest.approx(expected.log_probs)
    assert long["log_prob"] == pytest.approx(sum(expected.log_probs))
    assert long["perplexity"] == pytest.approx(math.exp(-np.mean(expected.log_probs)))
    assert short == {"log_prob": 0, "perplexity": None, "token_ids": [], "log_probs": []}


def test_score_pairs_sources_with_targets(program, models, tmp_path):
    targets = tmp_path / "targets.txt"
    targets.write_text("Es regnet.\n\nDas Haus\n")
    command = [program, "score", "--model", models["translate"], "--prompt", "Say: "]
    lines = run(*command, "--target", targets, stdin="It rains.\n\nThe house\n").lines
    expected = treadle.Translator(models["translate"]).score(
        "The house", "Das Haus", prompt="Say: "
    )
    assert lines[1] == ""
    assert json.loads(lines[2])["log_probs"] == pytest.approx(expected.log_probs)

    for sources, complaint in [("a\n", "input ends after line 1"), ("a\n" * 4, "after line 3")]:
        outcome = run(*command, "--target", targets, stdin=sources)
        assert outcome.status == 1
        assert complaint in outcome.errors


def test_score_asks_for_the_targets_of_a_translation_model(program, models):
    outcome = run(program, "score", "--model", models["translate"], stdin=TEXT)
    assert outcome.status == 2
    assert "--target" in outcome.errors


@pytest.mark.parametrize("command", [["translate", *SHORT], ["embed"], ["score"]])
def test_an_over_long_line_is_named_by_its_true_number(program, tiny_model, command, tmp_path):
    model = tiny_model({"translate": "bart", "embed": "bert", "score": "gpt2"}[command[0]])
    path = tmp_path / "lines.txt"
    path.write_text("\n" * 2499 + "The house is wonderful. " * 60 + "\n")
    outcome = run(program, *command, path, "--model", model)
    assert len(outcome.lines) == 2500
    assert outcome.lines[-1]
    assert f"warning: line 2500 of {path}" in outcome.errors
    assert run(program, *command, path, "--model", model, "--quiet").errors == ""


def test_a_pipe_is_answered_line_by_line(program, models):
    command = [program, "score", "--model", models["score"]]
    with started(*command) as process:
        for line, expected in zip(LINES, run(*command, stdin=TEXT).lines, strict=True):
            process.stdin.write(line.encode() + b"\n")
            assert read_until(process.stdout, b"\n").decode() == expected + "\n"


def test_memory_does_not_grow_with_the_input(program, models):
    def peak_megabytes(process):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    with started(program, "translate", "--model", models["translate"]) as process:
        peaks = []
        for _ in range(2):
            process.stdin.write((b" " * 4000 + b"\n") * 10_000)
            read_until(process.stdout, b"\n" * 10_000)
            peaks.append(peak_megabytes(process))
    assert peaks[1] - peaks[0] < 15  # against 40 MB of input
