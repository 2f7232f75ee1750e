"""CTranslate2, with Hugging Face's tokenizers for text and faster-whisper for speech."""

import os
import sys
from typing import Any

from harness.engines.embedding import embedder
from harness.job import SPLITS, THREADS, Job, Loaded, Settings, Tuning
from harness.machine import processor
from support.conversions import ctranslate2_folder
from support.resources import model_folder

PACKAGES = dict.fromkeys(["translate", "generate", "embed"], "ctranslate2")
PACKAGES["transcribe"] = "faster-whisper"


def prepare(job: Job) -> str:
    return str(ctranslate2_folder(model_folder(job.model), job.compute_type))


def tuning(job: Job) -> Tuning:
    # MKL's int8 products are four to nine times slower than oneDNN's on AMD's processors.
    worth_trying = "Intel" in processor() or job.compute_type != "int8"
    libraries = [{"library": "MKL"}] if worth_trying else []
    start = {"library": "oneDNN", "workers": 1, "batch": job.faster_whisper_batch or 1}
    if job.one_at_a_time or job.faster_whisper_batch:
        return Tuning(start, [libraries])
    if job.task == "transcribe":
        return Tuning(start, [libraries, [{"batch": size} for size in (4, 8)]])
    batches = [{"batch": size} for size in (4, 8, 16, 32, 64, 128)]
    return Tuning(start | {"batch": 16}, [libraries, SPLITS, batches, SPLITS])


def load(job: Job, folder: str, settings: Settings) -> Loaded:
    os.environ["CT2_USE_MKL"] = "1" if settings["library"] == "MKL" else "0"
    # Its converters import these if they can, which would count towards its peak memory.
    sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]
    if job.task == "transcribe":
        return transcriber(job, folder, settings["batch"])

    import ctranslate2
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    model_class, wrap = {
        "translate": (ctranslate2.Translator, _translator),
        "generate": (ctranslate2.Generator, _generator),
        "embed": (ctranslate2.Encoder, _encoder),
    }[job.task]
    model = model_class(
        folder,
        compute_type=job.compute_type,
        inter_threads=settings["workers"],
        intra_threads=THREADS // settings["workers"],
    )
    return wrap(job, model, tokenizer, settings["batch"])


def _tokens(tokenizer: Any, texts: list[str]) -> list[list[str]]:
    return [list(map(tokenizer.id_to_token, text.ids)) for text in tokenizer.encode_batch(texts)]


def _translator(job: Job, model: Any, tokenizer: Any, batch: int) -> Loaded:
    def run(lines: list[str]) -> list[str]:
        results = model.translate_batch(
            _tokens(tokenizer, [job.prompt + line for line in lines]),
            max_batch_size=batch,
            beam_size=job.beam_size,
            max_decoding_length=job.new_tokens,
        )
        ids = [list(map(tokenizer.token_to_id, result.hypotheses[0])) for result in results]
        return list(tokenizer.decode_batch(ids))

    return Loaded(run)


def _generator(job: Job, model: Any, tokenizer: Any, batch: int) -> Loaded:
    def run(prompts: list[str]) -> list[list[int]]:
        results = model.generate_batch(
            _tokens(tokenizer, prompts),
            max_batch_size=batch,
            beam_size=job.beam_size,
            min_length=job.new_tokens,
            max_length=job.new_tokens,
            include_prompt_in_result=False,
        )
        return [result.sequences_ids[0] for result in results]

    def score(texts: list[str]) -> list[list[float]]:
        results = model.score_batch(_tokens(tokenizer, texts), max_batch_size=1)
        return [result.log_probs for result in results]

    return Loaded(run, score)


def _encoder(job: Job, model: Any, tokenizer: Any, batch: int) -> Loaded:
    def hidden_states(token_ids: list[list[int]]) -> Any:
        return model.forward_batch(token_ids).last_hidden_state

    return embedder(hidden_states, tokenizer, batch, model.num_encoders)


def transcriber(job: Job, folder: str, batch: int) -> Loaded:
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(folder, device="cpu", compute_type=job.compute_type, cpu_threads=THREADS)
    treadles_defaults = {"without_timestamps": False, "condition_on_previous_text": False}
    options: Settings = {} if job.faster_whisper_batch else treadles_defaults
    if batch > 1:
        model = BatchedInferencePipeline(model)
        options["batch_size"] = batch

    def transcribe(samples: Any) -> str:
        segments, _ = model.transcribe(samples, language="en", beam_size=job.beam_size, **options)
        return "".join(segment.text for segment in segments)

    return Loaded(lambda recordings: list(map(transcribe, recordings)))
