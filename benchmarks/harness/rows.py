"""The comparisons, each with the speed-up that Treadle aims for."""

from dataclasses import dataclass, replace

from harness.job import Job


@dataclass(frozen=True)
class Row:
    name: str
    title: str  # {} stands for the count
    job: Job
    target: float
    count: int  # of lines, clips, prompts or a long prompt's tokens
    quick_count: int
    tuning_count: int | None = None  # of lines; unset tunes a peer on all the inputs
    peers: tuple[str, ...] = ("ctranslate2",)  # modules in `engines`; the fastest one counts


_T5 = Job(
    "translate", "t5-small", beam_size=4, new_tokens=256, prompt="translate English to German: "
)
_T5_FLOAT32 = replace(_T5, compute_type="float32")
_T5_SINGLY = replace(_T5, one_at_a_time=True)
_FLAN_SINGLY = replace(_T5_SINGLY, model="flan-t5-base")
_WHISPER = Job("transcribe", "whisper-base", beam_size=5)
_WHISPER_SMALL = replace(_WHISPER, model="whisper-small")
_SEQUENTIAL = replace(_WHISPER, faster_whisper_batch=1)
_PIPELINE = replace(_WHISPER, faster_whisper_batch=8)
_GPT2 = Job("generate", "gpt2", new_tokens=128, one_at_a_time=True)
_GPT2_BATCHED = Job("generate", "gpt2", new_tokens=32)
_LLAMA = replace(_GPT2, model="SmolLM2-135M-Instruct")
_LLAMA_INT4 = replace(_LLAMA, compute_type="int4")
_LLAMA_PROMPT = replace(_LLAMA, task="prefill", new_tokens=1)
_MINILM = Job("embed", "all-MiniLM-L6-v2")
_MINILM_FLOAT32 = replace(_MINILM, compute_type="float32")

_BATCHED = "Translate {} lines, beam 4"
_SINGLY = "Translate {} lines one at a time, beam 4"
_SPEECH = "Transcribe {} joined clips, beam 5"
_STREAM = "Generate 128 tokens, one stream"
_PROMPTS = "Generate 32 tokens for each of {} prompts"
_EMBED = "Embed {} lines"

_LLAMA_CPP = ("llama_cpp_python",)
_ENCODERS = ("ctranslate2", "onnxruntime")

ROWS = [
    Row("translate-batched", _BATCHED, _T5, 1.7, 500, 32, tuning_count=128),
    Row("translate-float32", _BATCHED, _T5_FLOAT32, 1.3, 500, 16, tuning_count=64),
    Row("translate-single", _SINGLY, _T5_SINGLY, 2, 12, 4),
    Row("translate-flan", _SINGLY, _FLAN_SINGLY, 2, 8, 2),
    Row("transcribe-base", _SPEECH, _WHISPER, 1.6, 32, 4),
    Row("transcribe-small", _SPEECH, _WHISPER_SMALL, 1.6, 32, 2),
    Row("faster-whisper-sequential", "faster-whisper on {} joined clips", _SEQUENTIAL, 1.5, 32, 4),
    Row("faster-whisper-batched", "faster-whisper on {} clips, batch 8", _PIPELINE, 1.5, 32, 4),
    Row("generate-gpt2", _STREAM, _GPT2, 2, 1, 1),
    Row("generate-llama", _STREAM, _LLAMA, 2, 1, 1),
    Row("generate-q8", _STREAM, _LLAMA, 1.4, 1, 1, peers=_LLAMA_CPP),
    Row("generate-q4", _STREAM, _LLAMA_INT4, 1.4, 1, 1, peers=_LLAMA_CPP),
    Row("prefill-q8", "Read a prompt of {} tokens", _LLAMA_PROMPT, 1.3, 512, 512, peers=_LLAMA_CPP),
    Row("generate-batched", _PROMPTS, _GPT2_BATCHED, 2, 64, 16),
    Row("embed-float32", _EMBED, _MINILM_FLOAT32, 1.2, 1000, 200, 256, peers=_ENCODERS),
    Row("embed-int8", _EMBED, _MINILM, 1.2, 1000, 200, peers=_ENCODERS),
]
