"""A user's program: FOLDER SAMPLES.npy CASES prints, as JSON, what faster-whisper hears.

It works in a spawned process, and knows nothing of Treadle.
"""

import json
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import ctranslate2
import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel


def transcribe(folder: str, recording: str, cases: list[dict[str, Any]]) -> dict[str, Any]:
    model = WhisperModel(folder, "cpu", compute_type="float32", cpu_threads=1)
    results = []
    for options in cases:
        runner = BatchedInferencePipeline(model) if "batch_size" in options else model
        heard, info = runner.transcribe(np.load(recording), temperature=0, **options)
        segments = list(heard)
        words = [word for segment in segments for word in segment.words or []]
        results.append(
            {
                "language": info.language,
                "language_probability": info.language_probability,
                "texts": [segment.text for segment in segments],
                "times": [[part.start, part.end] for part in segments + words],
                "scores": [[part.avg_logprob, part.no_speech_prob] for part in segments],
                "word_probabilities": [float(word.probability) for word in words],
            }
        )
    return {"engine": ctranslate2.__name__, "results": results}


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        work = pool.submit(transcribe, sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
        print(json.dumps(work.result()))
