"""The transducer losses, against a list of every alignment."""

import numpy as np

from op_cases import Case, Input, public
from support.transducer import Reference, joined

LISTS = ([[1, 2], [2, 1]], [3, 2], [2, 1])
RANGES = np.array([[[0, 1], [0, 1], [1, 2]], [[0, 1]] * 3])
SIDES = [Input((2, 3, 4)), Input((2, 3, 4))]


def _losses(logits, ranges=None, **options):
    if logits.shape[:3] != (2, 3, 3) or logits.shape[3] < 3:
        raise ValueError("the lists don't fit")
    return Reference(**options).of_batch(logits, *LISTS, ranges=ranges)[0]


def _pruned(logits):
    whole = np.zeros((2, 3, 3, logits.shape[3]))
    np.put_along_axis(whole, RANGES[..., None], logits, 2)
    return _losses(whole, RANGES)


def _case(name, reference, inputs, *before, **fields):
    def function(*arrays, **options):
        loss = public(name.split()[0])(*arrays, *before, *LISTS, reduction="none", **options)
        return loss[0] if isinstance(loss, tuple) else loss

    wide = ("float64", "float32")
    return Case(name, reference, inputs, function, dtypes=wide, may_refuse_edges=True, **fields)


CASES = [
    _case("transducer.rnnt_loss", _losses, [Input((2, 3, 3, 4))], options={"delay_penalty": 0.1}),
    _case(
        "transducer.rnnt_loss with big blanks",
        _losses,
        [Input((2, 3, 3, 5))],
        options={"blank": 4, "big_blank_durations": [2], "sigma": 0.05},
    ),
    _case(
        "transducer.rnnt_loss with durations",
        _losses,
        [Input((2, 3, 3, 6))],
        options={"durations": [0, 1, 2]},
    ),
    _case("transducer.pruned_loss", _pruned, [Input((2, 3, 2, 4))], RANGES),
    _case("transducer.simple_loss", lambda am, lm: _losses(am[:, :, None] + lm[:, None]), SIDES),
    _case(
        "transducer.joiner_loss",
        lambda *operands: _losses(joined(*operands, np.tanh)),
        [*SIDES, Input((5, 4)), Input((5,))],
        order=1,
    ),
]
