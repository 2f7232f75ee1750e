"""One model shared out among MPI ranks."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import treadle
from support.mpi import mpirun
from support.processes import TIMEOUT, python, run
from support.served_models import write_chat_model
from support.server import serving
from support.subject import load

PROMPTS = ["the old miller counted seven sacks of grain before the rain", "the old miller", "a"]
SEARCHES = [{"beam_size": 1, "reuse_prefix": True, "prompt_lookup": True}, {"beam_size": 3}]
TWENTY = {"max_new_tokens": 20, "min_new_tokens": 20}
SCRIPT = """
    import json
    folder, device, prompts, searches = sys.argv[1], sys.argv[2], *map(json.loads, sys.argv[3:])
    options = {"compute_type": "float32", "threads": 1, "device": device}
    if treadle.parallel_rank() > 0:
        sys.exit(treadle.follow(folder, **options))
    model = treadle.Generator(folder, tensor_parallel=True, **options)
    results = [one for search in searches for one in model.generate(prompts, **search)]
    print(json.dumps([[one.token_ids for one in results], model.logits([5, 6, 7]).tolist()]))
"""


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("llama-biases", 2),
        ("llama", 4),
        ("gpt2", 2),
        ("gemma2", 2),
        ("gemma4", 2),
        ("qwen3", 2),
        ("gptj", 2),
        ("bloom", 2),
    ],
)
def test_ranks_give_the_tokens_of_one_process(tiny_model, name, ranks, device):
    folder, searches = tiny_model(name), [search | TWENTY for search in SEARCHES]
    (line,) = run(
        *mpirun(ranks), *python(SCRIPT, folder, device, json.dumps(PROMPTS), json.dumps(searches))
    ).lines
    tokens, logits = json.loads(line)
    model = load("Generator", folder, device=device)
    assert tokens == [
        one.token_ids for search in searches for one in model.generate(PROMPTS, **search)
    ]
    np.testing.assert_allclose(logits, model.logits([5, 6, 7]), atol=1e-4)


def test_the_program_prints_once(program, real_model):
    command = (
        program,
        "generate",
        "Once upon a time",
        "-m",
        real_model("distilgpt2"),
        "--threads",
        1,
    )
    command += ("--max-new-tokens", 24, "--compute-type", "float32")
    assert run(*mpirun(2), *command, "--tensor-parallel").lines == run(*command).lines


def test_a_rank_holds_half_of_the_layers(tiny_model):
    sizes = {"hidden_size": 384, "intermediate_size": 1024, "num_hidden_layers": 4}
    folder = tiny_model("llama", config=sizes)
    script = """
        if treadle.parallel_rank() > 0:
            sys.exit(treadle.follow(sys.argv[1], compute_type="float32"))
        model = treadle.Generator(sys.argv[1], compute_type="float32", tensor_parallel=True)
        print(treadle.memory_usage("cpu").in_use)
    """
    whole, share = (int(run(*mpirun(ranks), *python(script, folder)).lines[0]) for ranks in (1, 2))
    assert whole > 4 * treadle.inspect(folder).parameters * 0.99
    assert 0.5 < share / whole < 0.55


def test_a_rank_that_dies_ends_the_job(program, tmp_path):
    flags = ("--model", write_chat_model(tmp_path), "--tensor-parallel", "--threads", 1)
    with serving(program, *flags, launcher=mpirun(2), status=None) as server:
        assert server.post("/v1/completions", {"prompt": "rain", "max_tokens": 4})[0] == 200
        threads = Path(f"/proc/{server.process.pid}/task").iterdir()
        ranks = [
            int(pid) for thread in threads for pid in (thread / "children").read_text().split()
        ]
        (second,) = (
            pid
            for pid in ranks
            if b"OMPI_COMM_WORLD_RANK=1" in Path(f"/proc/{pid}/environ").read_bytes()
        )
        os.kill(second, signal.SIGKILL)
        assert server.process.wait(TIMEOUT) != 0
        with pytest.raises(ConnectionRefusedError):
            server.connect()


@pytest.mark.parametrize(
    ("name", "ranks", "cause"), [("llama", 3, "3 ranks can't share"), ("mamba", 2, "recurrent")]
)
def test_what_cant_be_shared_ends_the_job(program, tiny_model, name, ranks, cause):
    outcome = run(
        *mpirun(ranks), program, "generate", "a", "-m", tiny_model(name), "--tensor-parallel"
    )
    assert outcome.status != 0
    assert cause in outcome.errors
