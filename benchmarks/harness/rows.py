"""The comparisons. A suite on the command line names a row, or all the default rows of a task."""

from dataclasses import dataclass, replace

from harness.job import Job


@dataclass(frozen=True)
class Row:
    name: str
    title: str  # {} stands for the count
    job: Job
    count: int  # of lines, clips or prompts
    quick_count: int
    tuning_count: int | None = None  # unset tunes the peer on all the inputs
    peer: str = "ctranslate2"  # a module in `engines`
    default: bool = True

    def variant(self, name: str, default: bool, **changes: str) -> "Row":
        job = replace(self.job, **changes)  # type: ignore[arg-type]
        return replace(self, name=name, job=job, default=default)


_T5 = Job(
    "translate", "t5-small", beam_size=4, new_tokens=256, prompt="translate English to German: "
)
_BATCHED = Row("translate-batched", "Translate {} lines, beam 4", _T5, 500, 60, tuning_count=128)
_SINGLE = Row(
    "translate-single",
    "Translate {} lines one at a time, beam 4",
    replace(_T5, one_at_a_time=True),
    count=12,
    quick_count=4,
)
_SPEECH = Row(
    "transcribe-base",
    "Transcribe {} joined clips, beam 5",
    Job("transcribe", "whisper-base", beam_size=5),
    count=32,
    quick_count=8,
)
_STREAM = Row(
    "generate-gpt2",
    "Generate 128 tokens, one stream",
    Job("generate", "gpt2", new_tokens=128, one_at_a_time=True),
    count=1,
    quick_count=1,
)
_PROMPTS = Row(
    "generate-batched",
    "Generate 32 tokens for each of {} prompts",
    Job("generate", "gpt2", new_tokens=32),
    count=64,
    quick_count=16,
)
_EMBED = Row("embed-int8", "Embed {} lines", Job("embed", "all-MiniLM-L6-v2"), 1000, 300)

ROWS = [
    _BATCHED,
    _BATCHED.variant("translate-float32", default=False, compute_type="float32"),
    _SINGLE,
    _SINGLE.variant("translate-flan", default=False, model="flan-t5-base"),
    _SPEECH,
    _SPEECH.variant("transcribe-small", default=False, model="whisper-small"),
    _STREAM,
    _STREAM.variant("generate-llama", default=True, model="SmolLM2-135M-Instruct"),
    _PROMPTS,
    _EMBED,
    _EMBED.variant("embed-float32", default=False, compute_type="float32"),
]

SUITES = {
    "default": [row for row in ROWS if row.default],
    "all": ROWS,
    **{
        task: [row for row in ROWS if row.default and row.job.task == task]
        for task in dict.fromkeys(row.job.task for row in ROWS)
    },
    **{row.name: [row] for row in ROWS},
}
