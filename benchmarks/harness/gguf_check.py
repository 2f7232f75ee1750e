"""Shows that llama.cpp runs the same models as Treadle, and what its Q4_0 costs in perplexity."""

from contextlib import closing

from harness.engines import engine_named
from harness.job import Job
from harness.worker import Worker
from support import measures
from support.resources import wiki_paragraphs

_PEER = "llama_cpp_python"
# The numbers of paragraphs that tests/peers/test_quality.py takes.
_PARAGRAPHS = {"SmolLM2-135M-Instruct": (30, 60), "gpt2": (10, 60)}
_PROOF_PARAGRAPHS = 4
# llama.cpp keeps its cache, and works out some activations, in 16 bits.
_TOLERANCE = 0.002


def _log_probs(engine: str, model: str, compute_type: str, paragraphs: int) -> list[list[float]]:
    job = Job("generate", model, compute_type, new_tokens=1, one_at_a_time=True)
    with closing(Worker(engine, job, engine_named(engine).tuning(job).start, [])) as worker:
        return worker.score(wiki_paragraphs(paragraphs))


def _compare(title: str, log_probs: list[list[float]], exact: list[list[float]]) -> float:
    """Prints and gives the relative rise in perplexity."""
    before, after = measures.perplexity(exact[: len(log_probs)]), measures.perplexity(log_probs)
    print(
        f"{title}, {len(log_probs)} paragraphs: perplexity {after:.3f}, "
        f"and {before:.3f} in Treadle's float32 ({after / before - 1:+.2%})",
        flush=True,
    )
    return after / before - 1


def check_gguf() -> bool:
    """Whether the unquantized files agree with Treadle."""
    errors = []
    for model, counts in _PARAGRAPHS.items():
        exact = _log_probs("treadle", model, "float32", max(counts))
        unquantized = _log_probs(_PEER, model, "float32", _PROOF_PARAGRAPHS)
        errors.append(_compare(f"{model}, F32", unquantized, exact))
        quantized = _log_probs(_PEER, model, "int4", max(counts))
        for count in counts:
            _compare(f"{model}, Q4_0", quantized[:count], exact)
    return all(abs(error) <= _TOLERANCE for error in errors)
