"""Trains a transducer to read out strings of spoken digits, and counts its errors on unheard clips.

The clips are the Free Spoken Digit Dataset's, by Zohar Jackson and contributors (CC BY-SA 4.0).
"""

import argparse
import re
import tarfile
import time
import wave
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import treadle
import treadle.array as xp
from treadle import nn, optim, transducer
from treadle.nn import functional

RATE, WINDOW, HOP, BANDS = 8000, 256, 80, 40
STRIDE = 4  # the encoder's frames are this many hops apart
BLANK, WIDTH, BATCH_SIZE = 10, 128, 16
# Each token takes some frames (TDT). Were there none, a predictor that knows only the last digit
# couldn't tell a digit that it has just written from the same one said again.
DURATIONS = (1, 2, 4)

Floats = NDArray[np.float32]


class Speech(NamedTuple):
    digits: list[int]
    features: Floats  # [hops, bands]


def mel_filters() -> Floats:
    mels = np.log1p(np.fft.rfftfreq(WINDOW, 1 / RATE) / 700)
    positions = mels / mels[-1] * (BANDS + 1)
    filters = np.maximum(1 - np.abs(positions[:, None] - np.arange(1, BANDS + 1)), 0)
    return np.asarray(filters, np.float32)


def log_mel(samples: Floats, filters: Floats) -> Floats:
    """About 1 at the clip's loudest, and 0 from 60 dB below that."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, WINDOW // 2), WINDOW)[::HOP]
    energies = np.abs(np.fft.rfft(windows * np.hanning(WINDOW))) ** 2 @ filters
    return np.asarray(np.log10(1 + 1e6 * energies / (energies.max() + 1e-9)) / 6, np.float32)


def read_clips(archive: Path) -> tuple[list[Speech], list[Speech]]:
    """The clips to train on, and the test set: each speaker's first five takes of each digit."""
    splits: tuple[list[Speech], list[Speech]] = ([], [])
    filters = mel_filters()
    with tarfile.open(archive) as files:
        for member in files:
            name = re.fullmatch(r"(\d)_[a-z]+_(\d+)\.wav", Path(member.name).name)
            if name and (file := files.extractfile(member)):
                with wave.open(file) as sound:
                    samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
                features = log_mel(samples.astype(np.float32), filters)
                splits[int(name[2]) < 5].append(Speech([int(name[1])], features))
    if not all(splits):
        raise SystemExit(f"{archive} lacks clips named DIGIT_SPEAKER_INDEX.wav")
    return splits


def strings(clips: list[Speech], generator: np.random.Generator) -> list[Speech]:
    """Every clip once, joined in threes to sevens, with pauses of up to 0.1 s."""
    order = list(generator.permutation(len(clips)))
    joined = []
    while order:
        count = min(int(generator.integers(3, 8)), len(order))
        own = [clips[order.pop()] for _ in range(count)]
        parts = [np.pad(clip.features, [(0, int(generator.integers(11))), (0, 0)]) for clip in own]
        joined.append(Speech([clip.digits[0] for clip in own], np.concatenate(parts)))
    return joined


def disturbed(clip: Speech, generator: np.random.Generator) -> Speech:
    """At another pace, and with a few bands silenced."""
    features = clip.features[
        np.arange(0, len(clip.features), generator.uniform(0.8, 1.25)).astype(int)
    ]
    first = generator.integers(BANDS)
    features[:, first : first + generator.integers(6)] = 0
    return Speech(clip.digits, features)


def padded(batch: list[Speech], device: str) -> tuple[xp.Array, NDArray[np.int64], list[int]]:
    """The features [batch, bands, hops], the targets, and each string's count of frames."""
    hops = max(len(each.features) for each in batch)
    features = [np.pad(each.features, [(0, hops - len(each.features)), (0, 0)]) for each in batch]
    targets = np.array([(each.digits + [BLANK] * 7)[:7] for each in batch])
    frames = [-(-len(each.features) // STRIDE) for each in batch]
    return xp.asarray(np.stack(features), device=device).mT, targets, frames


class Model(nn.Module):
    """A convolutional encoder that hears 1.2 s, and a predictor that knows only the last digit."""

    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(BANDS, WIDTH, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv1d(WIDTH, WIDTH, 5, stride=2, padding=2),
        )
        self.blocks = nn.ModuleList(
            [nn.Conv1d(WIDTH, WIDTH, 3, padding=gap, dilation=gap) for gap in (1, 2, 4, 6)]
        )
        self.embedding = nn.Embedding(BLANK + 1, WIDTH)
        self.head = nn.Linear(WIDTH, BLANK + 1 + len(DURATIONS))

    def encode(self, features: xp.Array) -> xp.Array:
        x = self.front(features)
        for block in self.blocks:
            x = x + block(functional.relu(functional.layer_norm(x.mT, WIDTH)).mT)
        return functional.layer_norm(x.mT, WIDTH)

    def predict(self, tokens: xp.Array, state: None = None) -> tuple[xp.Array, None]:
        return self.embedding(tokens), state

    def join(self, encoder: xp.Array, predictor: xp.Array) -> xp.Array:
        logits: xp.Array = self.head(functional.relu(encoder + predictor))
        return logits

    def loss(self, batch: list[Speech], device: str) -> xp.Array:
        features, targets, frames = padded(batch, device)
        history = np.pad(targets, [(0, 0), (1, 0)], constant_values=BLANK)
        return transducer.joiner_loss(
            self.encode(features),
            self.predict(xp.asarray(history, device=device))[0],
            self.head.weight,
            self.head.bias,
            targets,
            frames,
            [len(each.digits) for each in batch],
            activation="relu",
            dropout=0.1,
            blank=BLANK,
            durations=DURATIONS,
        )


def edit_distance(left: list[int], right: list[int]) -> int:
    row = list(range(len(right) + 1))
    for done, symbol in enumerate(left, 1):
        above, row = row, [done]
        for at, other in enumerate(right):
            row.append(min(above[at] + (symbol != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def report_errors(model: Model, clips: list[Speech], device: str) -> None:
    tests = strings(clips, np.random.default_rng(0))
    features, _, frames = padded(tests, device)
    with treadle.no_grad():
        given = (model.encode(features), frames, model.predict, model.join)
    greedy = transducer.greedy_search(*given, blank=BLANK, durations=DURATIONS)
    beams = transducer.beam_search(*given, blank=BLANK, durations=DURATIONS)
    for name, found in (("greedy", greedy), ("beam", [best for best, *_ in beams])):
        pairs = zip(found, tests, strict=True)
        errors = sum(edit_distance(heard.tokens, said.digits) for heard, said in pairs)
        print(f"{name} search: {errors} errors in {len(clips)} digits, {errors / len(clips):.2%}")


def train(archive: Path, epochs: int, device: str) -> None:
    clips, held_out = read_clips(archive)
    generator = np.random.default_rng(0)
    model = Model().to_device(device)
    steps = epochs * -(-len(clips) // (5 * BATCH_SIZE))
    schedule = optim.warmup_cosine(steps // 10, steps)
    optimizer = optim.AdamW(model.parameters(), lr=3e-3, schedule=schedule)
    start = time.perf_counter()
    for epoch in range(1, epochs + 1):
        examples = strings([disturbed(clip, generator) for clip in clips], generator)
        losses = []
        for first in range(0, len(examples), BATCH_SIZE):
            optimizer.zero_grad()
            loss = model.loss(examples[first : first + BATCH_SIZE], device)
            loss.backward()
            optimizer.step()
            losses.append(float(loss))
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}, {time.perf_counter() - start:.0f} s")
    report_errors(model, held_out, device)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="a tar file of the 8 kHz clips")
    parser.add_argument("--epochs", type=int, default=60)
    parser.add_argument("--device", default="cpu", help="cpu, cuda[:N] or hip[:N]")
    arguments = parser.parse_args()
    try:
        train(arguments.archive, arguments.epochs, arguments.device)
    except (treadle.Error, OSError, tarfile.TarError) as error:
        raise SystemExit(str(error)) from None
