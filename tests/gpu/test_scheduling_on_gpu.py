"""Logit biases, kept prefixes, drafts and ranks on the GPU."""

import os

import test_scheduling
import test_tensor_parallel

from support.served_models import write_chat_model
from support.subject import load

test_biases = test_scheduling.test_biases_penalties_and_the_likeliest_follow_their_formulas


def test_kept_prefixes_and_drafts_give_the_cpus_tokens(tmp_path, device):
    folder, prompt = write_chat_model(tmp_path), test_scheduling.PROMPTS[1]
    expected = load("Generator", folder).generate(prompt, max_new_tokens=12)
    model = load("Generator", folder, device=device, draft_model=folder)
    first, second = (model.generate(prompt, max_new_tokens=12, reuse_prefix=True) for _ in "12")
    assert first.token_ids == second.token_ids == expected.token_ids
    assert second.usage.cached_tokens > 0
    assert second.usage.accepted_tokens > 0


def test_two_ranks_on_one_card_sum_through_the_host(tiny_model, device, tmp_path, monkeypatch):
    # NCCL needs a real card for each rank, so files that can't be loaded hide it.
    for name in ("libnccl.so.2", "librccl.so.1"):
        (tmp_path / name).touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    test_tensor_parallel.test_ranks_give_the_tokens_of_one_process(tiny_model, "llama", 2, device)
