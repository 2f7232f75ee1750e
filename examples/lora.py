"""Fine-tunes a language model on a text file with LoRA, and saves the adapter.

    python examples/lora.py book.txt --output adapter
    treadle generate "The river" --model distilbert/distilgpt2 --adapter adapter

The end of the text is held out, and its perplexity is printed before and after.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np

import treadle

HELD_OUT_SHARE = 0.1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--output", default="adapter", help="the adapter's folder")
    parser.add_argument("--compute-type", default="auto", help="of the frozen weights")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch", type=int, default=4, help="sequences in a step")
    parser.add_argument("--length", type=int, default=128, help="tokens in a sequence")
    parser.add_argument("--held-out", type=int, default=64, help="at most this many sequences")
    return parser.parse_args()


def perplexity(model: treadle.LoraModel, sequences: list[list[int]]) -> float:
    with treadle.no_grad():
        return math.exp(np.mean([float(model.loss(tokens)) for tokens in sequences]))


def main() -> None:
    arguments = parse_arguments()
    try:
        text = arguments.text.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"cannot read {arguments.text} as UTF-8 text: {error}") from None
    ids = treadle.Tokenizer(arguments.model).encode(text)
    starts = range(0, len(ids) - arguments.length + 1, arguments.length)
    sequences = [ids[start : start + arguments.length] for start in starts]
    held = min(arguments.held_out, math.ceil(HELD_OUT_SHARE * len(sequences)))
    training, held_out = sequences[:-held], sequences[-held:]
    if not training:
        raise SystemExit(f"{arguments.text} has {len(ids)} tokens, too few for two sequences")

    model = treadle.LoraModel(
        arguments.model, rank=8, alpha=16, targets="all-linear", compute_type=arguments.compute_type
    )
    schedule = treadle.optim.warmup_cosine(arguments.steps // 10, arguments.steps)
    optimizer = treadle.optim.AdamW(model.parameters(), lr=2e-3, schedule=schedule, clip_norm=1)
    print(f"held-out perplexity before: {perplexity(model, held_out):.2f}", flush=True)

    order = np.random.default_rng(0).permutation(len(training))
    begin = time.perf_counter()
    for step, batch in enumerate(np.resize(order, (arguments.steps, arguments.batch)), 1):
        loss = model.loss([training[index] for index in batch])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 10 == 0:
            seconds = time.perf_counter() - begin
            print(f"step {step}: loss {loss.item():.3f} after {seconds:.0f} s", flush=True)

    print(f"held-out perplexity after: {perplexity(model, held_out):.2f}")
    model.save(arguments.output)
    print(f"saved the adapter in {arguments.output}")


if __name__ == "__main__":
    try:
        main()
    except treadle.Error as error:
        raise SystemExit(str(error)) from None
