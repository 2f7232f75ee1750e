"""Each generation-config key, singly and in pairs, against answers recorded from Transformers."""

import pytest

from support.recordings import read_recording
from support.subject import load, search
from support.tiny import write_model

pytestmark = pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")

RECORDING = read_recording("settings")
MODELS = {line["model"]: line for line in RECORDING if "varied" in line}
CASES = [line for line in RECORDING if "settings" in line]


@pytest.mark.parametrize(
    "case", CASES, ids=["-".join([case["model"], *case["settings"]]) for case in CASES]
)
def test_greedy_and_beam_search_follow_the_generation_config(tmp_path, case):
    setup = MODELS[case["model"]]
    generation = dict(setup["plain"])
    for setting in case["settings"]:
        generation |= setup["varied"][setting]
    model = load(setup["task"], write_model(tmp_path, case["model"], generation=generation))

    results = [
        result for beams in (1, 3) for result in search(model, setup["texts"], beam_size=beams)
    ]
    token_ids, scores = zip(*case["outputs"], strict=True)
    assert tuple(result.token_ids for result in results) == token_ids
    assert [result.score for result in results] == pytest.approx(scores, rel=1e-4, abs=1e-4)
