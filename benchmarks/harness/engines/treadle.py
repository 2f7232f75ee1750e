"""Treadle, which gets no tuning."""

from typing import Any

from harness.engines import ctranslate2
from harness.job import THREADS, Job, Loaded, Settings, Tuning
from support.resources import model_folder

PACKAGES = dict.fromkeys(["translate", "transcribe", "generate", "prefill", "embed"], "treadle")


def prepare(job: Job) -> str:
    return ctranslate2.prepare(job) if job.faster_whisper_batch else str(model_folder(job.model))


def tuning(job: Job) -> Tuning:
    return Tuning()


def load(job: Job, folder: str, settings: Settings) -> Loaded:
    import treadle

    if job.faster_whisper_batch:
        import treadle.compat

        treadle.compat.install()
        return ctranslate2.transcriber(job, folder, job.faster_whisper_batch)

    options: dict[str, Any] = {"compute_type": job.compute_type, "threads": THREADS}
    if job.task == "embed":
        return Loaded(treadle.Encoder(folder, **options).embed)

    if job.task == "transcribe":
        transcriber = treadle.Transcriber(folder, **options)
        return Loaded(
            lambda recordings: [
                transcriber.transcribe(samples, language="en", beam_size=job.beam_size).text
                for samples in recordings
            ]
        )

    decoding: dict[str, Any] = {"beam_size": job.beam_size, "max_new_tokens": job.new_tokens}
    if job.task == "translate":
        translator = treadle.Translator(folder, **options)
        # CTranslate2 also stops as soon as `beam_size` hypotheses are finished.
        decoding |= {"prompt": job.prompt, "early_stopping": True}
        return Loaded(lambda lines: [out.text for out in translator.translate(lines, **decoding)])

    generator = treadle.Generator(folder, **options)
    decoding["min_new_tokens"] = job.new_tokens
    return Loaded(
        lambda prompts: [result.token_ids for result in generator.generate(prompts, **decoding)],
        lambda texts: [list(score.log_probs) for score in generator.score(texts)],
    )
