"""The time from starting Python to a model's first token, from a folder converted beforehand."""

import os
import statistics
import subprocess
import sys
import tempfile

from harness.comparison import side_by_side
from harness.engines import ctranslate2
from harness.job import THREADS, Job
from harness.machine import release
from harness.results import Result
from harness.stopwatch import time_process
from harness.turns import take_turns
from support.resources import CACHE, model_folder

_JOB = Job("generate", "gpt2")
_PROMPT = "The quick brown fox jumps over the"

_ARGUMENTS = """
import sys
folder, prompt, threads = sys.argv[1], sys.argv[2], int(sys.argv[3])
"""
_SCRIPTS = {
    "treadle": """
import treadle, warnings
warnings.simplefilter("ignore", treadle.Warning)  # that the text was cut short
generator = treadle.Generator(folder, compute_type="int8", threads=threads)
print(generator.generate(prompt, max_new_tokens=1).text, flush=True)
""",
    "ctranslate2": """
sys.modules.update(torch=None, transformers=None)  # which its converters would import
import ctranslate2, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(folder + "/tokenizer.json")
generator = ctranslate2.Generator(folder, compute_type="int8", intra_threads=threads)
tokens = tokenizer.encode(prompt).tokens
[result] = generator.generate_batch([tokens], max_length=1, include_prompt_in_result=False)
print(tokenizer.decode(result.sequences_ids[0]), flush=True)
""",
}


def compare_startup(rounds: int) -> Result:
    peaks = {}
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folders = {"treadle": f"{scratch}/model", "ctranslate2": ctranslate2.prepare(_JOB)}
        convert = [os.environ["TREADLE_PROGRAM"], "convert", str(model_folder(_JOB.model))]
        options = ["--compute-type", _JOB.compute_type, "--output", folders["treadle"], "--quiet"]
        subprocess.run(convert + options, stdout=sys.stderr, check=True)

        def run(engine: str) -> float:
            script = _ARGUMENTS + _SCRIPTS[engine]
            figures = time_process(sys.executable, "-c", script, folders[engine], _PROMPT, THREADS)
            peaks[engine] = figures["peak_megabytes"]
            return figures["first_output_seconds"]

        for engine in folders:
            run(engine)  # brings its files into the page cache
        times = take_turns("startup", folders, rounds, run)
    sides = {
        engine: {
            "release": release(engine, _JOB),
            "seconds": seconds,
            "median_seconds": statistics.median(seconds),
            "peak_megabytes": peaks[engine],
        }
        for engine, seconds in times.items()
    }
    return {
        "work": "Start Python and print the first token",
        "model": _JOB.model,
        "compute_type": _JOB.compute_type,
        **side_by_side(sides, target=1),
    }
