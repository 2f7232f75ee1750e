"""`translate` and `score` with ct2-translator's flags, on a sample of CTranslate2's."""

import shlex

import pytest

from support.processes import run
from support.resources import data_path

SOURCE = "آ ت ز م و ن\n"
# As CTranslate2's own tests have them.
LOG_PROBS = [-0.106023, -0.065410, -0.056002, -0.447953, -0.230714, -0.092184, -0.063463]


@pytest.fixture
def command(program, tmp_path):
    """Runs in a folder with the files `source`, `target` and `prefix`."""
    folder = data_path("ctranslate2/v2/aren-transliteration")
    for name, text in {"source": SOURCE, "target": "a t z m o n\n", "prefix": "a t s\n"}.items():
        (tmp_path / name).write_text(text)
    return lambda line, stdin="": run(
        program, *shlex.split(line), "--model", folder, stdin=stdin, cwd=tmp_path
    )


def test_a_model_with_no_tokenizer_takes_tokens_and_says_so(command):
    outcome = command("translate", SOURCE + "\nآ  ز ا\r\n")
    assert outcome.lines == ["a t z m o n", "", "a z z a"]
    assert "--tokenizer" in outcome.errors


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--tokenized", "atzmon"),
        ("--tgt prefix", "atsumon"),
        ("--tgt prefix --prefix_bias_beta=0.99", "atsumon"),
        ("--end_token m", "atz"),
        ("--suppress_sequences 'o,t z m' --beam_size 4", "atzumun"),
        ("--max_decoding_length 2 --with_score=false", "at"),
        ("--batch_size 8 --batch_type tokens --inter_threads 2 --intra_threads 1", "atzmon"),
        ("--device cpu --device_index 0 --compute_type int8 --cpu_core_offset=-1", "atzmon"),
    ],
)
def test_flags_steer_the_translation(command, flags, expected):
    outcome = command(f"translate {flags}", SOURCE)
    assert (outcome.lines, outcome.errors) == ([" ".join(expected)], "")


def test_the_best_hypotheses_go_to_a_file_with_their_scores(command, tmp_path):
    outcome = command("translate --src source --out out --n_best 2 --with_score --log_throughput")
    assert outcome.lines == []
    assert float(outcome.errors) > 0
    best, second = (line.split(" ||| ") for line in (tmp_path / "out").read_text().splitlines())
    assert best[1] == "a t z m o n" != second[1]
    assert float(second[0]) < float(best[0]) == pytest.approx(sum(LOG_PROBS) / 7, rel=1e-4)


@pytest.mark.parametrize("start", ["score", "translate --task=score"])
def test_scores_are_in_its_format(command, start):
    [line] = command(f"{start} --src source --tgt target --with_tokens_score").lines
    mean, tokens, each = line.split(" ||| ")
    assert tokens == "a t z m o n </s>"
    assert float(mean) == pytest.approx(sum(LOG_PROBS) / 7, rel=1e-4)
    assert list(map(float, each.split())) == pytest.approx(LOG_PROBS, rel=1e-4)


def test_a_seed_repeats_samples_which_differ_between_lines(command):
    flags = "translate --beam_size 1 --sampling_topk 0 --sampling_temperature 3 --seed"
    first, again, other = (command(f"{flags} {seed}", SOURCE * 3).lines for seed in (1, 1, 2))
    assert first == again != other
    assert len(set(first)) == 3


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("translate --beam_size 0", "--beam_size"),
        ("translate --n_best 3", "--n_best"),
        ("translate --task fly", "--task"),
        ("translate --compute_type int7", "--compute_type"),
        ("translate --src source --to de", "--to"),
        ("translate source --to de --beam_size 4", "--beam_size; those for text have dashes"),
        ("translate --src source --beam-size 4", "--beam-size"),
        ("translate source --src source", "not both"),
        ("translate --src source --compute_type int8 --compute-type int8", "not both"),
        ("translate --src source --out ./source", "overwritten"),
        ("translate --with_tokens_score", "--with_tokens_score"),
        ("translate --task score --tgt target --n_best 2", "--n_best"),
        ("score --src source", "--tgt"),
    ],
)
def test_wrong_usage_is_named(command, line, complaint):
    outcome = command(line, SOURCE)
    assert (outcome.status, outcome.output) == (2, "")
    assert complaint in outcome.errors


@pytest.mark.parametrize("name", ["translate", "score"])
def test_the_help_lists_these_flags_only_on_request(program, name):
    plain = run(program, name, "--help").output
    assert f"treadle {name} --tokenized --help" in plain
    assert "--src" not in plain
    assert "--src" in run(program, name, "--tokenized", "--help").output


def test_an_output_that_cannot_be_written_is_named(command):
    outcome = command("translate --src source --out no/such/folder")
    assert outcome.status == 1
    assert "no/such/folder" in outcome.errors
