"""Finds the real models and public data that tests and benchmarks run on."""

import os
from pathlib import Path

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float32]

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("TREADLE_DATA") or ROOT.parent / "shared" / "data")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "treadle"
SAMPLE_RATE = 16000

MODELS = {
    name.split("/")[1]: name
    for name in (
        "EleutherAI/pythia-70m",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "distilbert/distilbert-base-uncased",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "distilbert/distilgpt2",
        "facebook/bart-large-cnn",
        "facebook/wav2vec2-base-960h",
        "google-bert/bert-base-uncased",
        "google-t5/t5-small",
        "google/flan-t5-base",
        "google/flan-t5-small",
        "openai-community/gpt2",
        "openai/whisper-base",
        "openai/whisper-small",
        "openai/whisper-tiny",
        "sentence-transformers/all-MiniLM-L6-v2",
    )
}


class MissingResourceError(Exception):
    """A model or data file that this machine doesn't have and can't get."""


class MissingDataError(MissingResourceError):
    """The public data, which is kept outside the repository."""


def model_folder(name: str) -> Path:
    """The hub cache's folder for a model, downloaded if need be. `name` may lack its owner."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    name = MODELS.get(name, name)
    weights = try_to_load_from_cache(name, "model.safetensors")
    if isinstance(weights, str):
        return Path(weights).parent
    try:
        folder = Path(
            snapshot_download(
                name,
                allow_patterns=["*.json", "*.txt", "*.model", "model.safetensors"],
                ignore_patterns=["onnx/*", "openvino/*", "coreml/*", "runs/*"],
            )
        )
    except Exception as error:  # Each HTTP library under the hub's client has its own types.
        raise MissingResourceError(f"{name} can't be downloaded: {error}") from error
    if not (folder / "model.safetensors").exists():
        raise MissingResourceError(f"the weights of {name} can't be downloaded")
    return folder


def data_path(relative: str) -> Path:
    path = DATA / relative
    if not path.exists():
        raise MissingDataError(f"{path} is absent; see TREADLE_DATA in docs/performance.md")
    return path


def news_lines(count: int, language: str = "eng") -> list[str]:
    """The first lines of NTREX, which are aligned between eng, deu and fra."""
    return data_path(f"text/ntrex.{language}.txt").read_text("utf-8").split("\n")[:count]


def news_prompts(count: int) -> list[str]:
    """Unfinished sentences of 4 to 15 words."""
    lines = [line.split() for line in news_lines(count)]
    return [" ".join(words[:-1][: 4 + index % 12]) for index, words in enumerate(lines)]


def wiki_paragraphs(count: int) -> list[str]:
    """The first paragraphs of WikiText-2 that have at least 50 words."""
    lines = data_path("text/wikitext2-valid.txt").read_text("utf-8").split("\n")
    return [line.strip() for line in lines if len(line.split()) >= 50][:count]


def speech_clips(count: int) -> list[tuple[Floats, str]]:
    """The first LJ Speech clips, at 16 kHz, each with its transcript."""
    import soundfile
    from scipy.signal import resample_poly

    folder = data_path("speech/ljspeech")
    clips = []
    for row in (folder / "transcripts.tsv").read_text("utf-8").splitlines()[:count]:
        name, transcript = row.split("\t")
        samples, rate = soundfile.read(folder / name)
        clips.append((resample_poly(samples, SAMPLE_RATE, rate).astype(np.float32), transcript))
    return clips
