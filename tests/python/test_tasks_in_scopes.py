"""The task classes work under any gradient scope, and refuse to be recorded."""

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.recordings import siren
from support.subject import search

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")

CALLS = {
    "mamba": (treadle.Generator, lambda model: search(model, ["the old"], max_new_tokens=4)),
    "t5": (treadle.Translator, lambda model: search(model, ["the old"], max_new_tokens=4)),
    "whisper": (treadle.Transcriber, lambda model: search(model, [siren(1)], max_new_tokens=4)),
    "bert": (treadle.Encoder, lambda model: model.embed("the old").tolist()),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_task_gives_its_results_or_a_clear_error(tiny_model, name):
    (kind, call), folder = CALLS[name], tiny_model(name)
    model = kind(folder)
    expected, results = call(model), []

    def function(x):
        results.append(call(model))
        return xp.sum(x)

    with treadle.no_grad():
        function(xp.ones(2))
    treadle.grad(function)(xp.ones(2))
    with pytest.raises(treadle.RecordingError, match="inside compile or a lazy scope"):
        treadle.compile(function)(xp.ones(2))
    for refused in (lambda: call(model), lambda: kind(folder)):
        with treadle.lazy(), pytest.raises(treadle.RecordingError, match="a lazy scope"):
            refused()
    assert [*results, call(model)] == [expected] * 3


def test_a_stream_goes_on_after_a_refusal(tiny_model):
    generator = treadle.Generator(tiny_model("mamba"))
    stream = generator.stream("the old", max_new_tokens=20)
    pieces = [next(stream)]
    with treadle.lazy(), pytest.raises(treadle.RecordingError):
        generator.logits(np.arange(3))
    assert "".join([*pieces, *stream]) == generator.generate("the old", max_new_tokens=20).text


def test_an_adapter_is_not_saved_while_its_updates_are_pending(tiny_model, tmp_path):
    model = treadle.LoraModel(tiny_model("gpt2"))
    with treadle.lazy(), pytest.raises(treadle.RecordingError, match="save"):
        model.save(tmp_path / "adapter")
    assert not (tmp_path / "adapter").exists()
