"""Greedy and beam search for transducers, on a small recurrent model with random weights."""

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.transducer import Reference
from treadle import transducer

LENGTHS = [3, 0, 2, 1]
KINDS = [{"blank": 0}, {"blank": 3, "big_blank_durations": [2]}, {"durations": [0, 1, 2]}]


class Model:
    """Its functions take NumPy's arrays or Treadle's."""

    def __init__(self, options, device, frames=3):
        self.reference = Reference(**options)
        tokens = 3 + len(self.reference.big_blank_durations)
        self.columns = tokens + len(self.reference.durations)
        last = self.reference.blank
        self.labels = [each for each in range(tokens) if not last - tokens + 3 <= each <= last]
        generator = np.random.default_rng(4)
        shapes = [(len(LENGTHS), frames, 6), (tokens, 6), (6, 6), (6, self.columns)]
        self.host = [generator.normal(size=shape) for shape in shapes]
        self.encoder, self.table, self.mixer, self.head = (
            xp.asarray(each, device=device) for each in self.host
        )

    def predict(self, tokens, state):
        h = xp.tanh(self.table[tokens] + (0 if state is None else state["h"][0] @ self.mixer))
        return h, {"h": (h, None)}

    def join(self, encoder, predictor):
        return xp.tanh(encoder + predictor) @ self.head

    def log_probs(self, utterance, frame, tokens):
        encoder, table, mixer, head = self.host
        h = np.zeros(6)
        for token in (self.reference.blank, *tokens):
            h = np.tanh(table[token] + h @ mixer)
        return self.reference.log_probs(np.tanh(encoder[utterance, frame] + h) @ head)

    def choices(self, row, may_stay):
        """The frames, columns and tokens of each step that a hypothesis may take."""
        moves = {move for label in self.labels for move in self.reference.moves(len(row), label)}
        return [
            (frames, list(columns), columns[:emits])
            for frames, columns, emits in sorted(moves)
            if frames or may_stay
        ]


def greedily(model, utterance, length, limit):
    tokens, frames, score, frame, stayed = [], [], 0, 0, 0
    while frame < length:
        row = model.log_probs(utterance, frame, tokens)
        step, columns, emitted = max(model.choices(row, stayed < limit), key=lambda c: [*row[c[1]]])
        tokens += emitted
        frames += [frame] * len(emitted)
        score, frame, stayed = score + row[columns].sum(), frame + step, 0 if step else stayed + 1
    return tokens, frames, pytest.approx(score, abs=1e-4)


def every_output(model, utterance, length, limit):
    """The probability of each sequence of tokens."""
    found = {}

    def go(frame, stayed, tokens, score):
        if frame >= length:
            found[tokens] = np.logaddexp(found.get(tokens, -np.inf), score)
            return
        row = model.log_probs(utterance, frame, tokens)
        for step, columns, emitted in model.choices(row, stayed < limit):
            go(
                frame + step,
                0 if step else stayed + 1,
                tokens + emitted,
                score + row[columns].sum(),
            )

    go(0, 0, (), 0)
    return found


@pytest.mark.parametrize("options", KINDS, ids=str)
def test_greedy_search_takes_the_best_step_of_each_utterance(device, options):
    model, lengths = Model(options, device, frames=12), [12, 0, 7, 1]
    found = transducer.greedy_search(
        model.encoder, lengths, model.predict, model.join, max_labels_per_frame=2, **options
    )
    assert found == [greedily(model, index, length, 2) for index, length in enumerate(lengths)]
    assert found[0].tokens


@pytest.mark.parametrize("options", KINDS, ids=str)
def test_a_wide_beam_finds_every_output_with_its_whole_probability(device, options):
    model = Model(options, device)
    arguments = (model.encoder, LENGTHS, model.predict, model.join)
    found = transducer.beam_search(*arguments, beam_size=200, max_labels_per_frame=1, **options)
    for index, hypotheses in enumerate(found):
        scores = {tuple(each.tokens): each.score for each in hypotheses}
        assert scores == pytest.approx(every_output(model, index, LENGTHS[index], 1), abs=1e-4)
        assert list(scores.values()) == sorted(scores.values(), reverse=True)
        for tokens, frames, _ in hypotheses:
            assert len(frames) == len(tokens)
            assert frames == sorted(frames)


def test_a_narrow_beam_finds_the_best_output_and_never_overrates_one(device):
    model = Model({}, device)
    found = transducer.beam_search(
        model.encoder, LENGTHS, model.predict, model.join, beam_size=6, max_labels_per_frame=2
    )
    for index, hypotheses in enumerate(found):
        exact = every_output(model, index, LENGTHS[index], 2)
        assert len(hypotheses) == min(6, len(exact))
        assert tuple(hypotheses[0].tokens) == max(exact, key=exact.get)
        assert all(each.score <= exact[tuple(each.tokens)] + 1e-4 for each in hypotheses)


def test_a_beam_holds_no_banned_token(device):
    model = Model({}, device)
    ban = xp.asarray([0, -np.inf, -np.inf], device=device)
    found = transducer.beam_search(
        model.encoder, LENGTHS, model.predict, lambda *rows: model.join(*rows) + ban
    )
    assert found == [[([], [], 0)]] * len(LENGTHS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lengths": [4, 0, 0, 0]}, r"lengths\[0\] is 4"),
        ({"blank": -1}, "can't be -1"),
        ({"beam_size": 0}, "beam_size"),
        ({"max_labels_per_frame": 0}, "max_labels_per_frame"),
        ({"predict": None}, "predict: needs a function"),
        ({"predict": lambda tokens, state: tokens}, r"\(output, state\)"),
        ({"predict": lambda tokens, state: (tokens, 5)}, "state must be arrays"),
        ({"predict": lambda tokens, state: (tokens, xp.zeros((2, 1)))}, "a row for each"),
        ({"join": lambda encoder, predictor: encoder[0]}, "join must give logits"),
        ({"join": lambda encoder, predictor: None}, "join's result"),
        ({"join": lambda encoder, predictor: encoder * np.nan}, "aren't finite.*utterance 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_searches_are_refused(device, change, message):
    model = Model({}, device)
    given = {"lengths": LENGTHS, "predict": model.predict, "join": model.join} | change
    with pytest.raises(treadle.Error, match=f"beam_search.*{message}"):
        transducer.beam_search(model.encoder, **given)
