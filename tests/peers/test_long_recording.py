"""A long recording with pauses and noise between its clips, beside faster-whisper."""

import tempfile
from collections import Counter
from dataclasses import dataclass

import jiwer
import numpy as np
import pytest

import treadle
from support.measures import word_errors, words_of
from support.memo import memoized
from support.resources import SAMPLE_RATE, speech_clips

MODEL = "whisper-base"
GAPS = [0.3, 0.5, 0.5, 1, 1, 2, 3, 5, 8]  # in seconds; every 12th gap is longer than a window


@dataclass
class Recording:
    samples: np.ndarray
    words: list[str]
    clips: np.ndarray  # for each word, the start and end of its clip


def noise(seconds, random):
    """Silence, or white, pink or brown noise, up to a third as loud as the speech."""
    count = int(seconds * SAMPLE_RATE)
    hertz = np.maximum(np.fft.rfftfreq(count, 1 / SAMPLE_RATE), 20)
    spectrum = np.fft.rfft(random.standard_normal(count)) / hertz ** random.choice([0, 0.5, 1])
    samples = np.fft.irfft(spectrum, count)
    return (samples / samples.std() * random.choice([0, 0.003, 0.03])).astype(np.float32)


@pytest.fixture(scope="module")
def recording(full_size):
    random, clips = np.random.default_rng(0), speech_clips(32)
    parts, words, spans, now, count = [], [], [], 0.0, 0
    while now < (1800 if full_size else 180):
        samples, text = clips[count % len(clips)]
        count += 1
        gap = noise(35 if count % 12 == 0 else random.choice(GAPS), random)
        start = now + len(gap) / SAMPLE_RATE
        now = start + len(samples) / SAMPLE_RATE
        parts += [gap, samples]
        words += words_of(text)
        spans += [(start, now)] * len(words_of(text))
    return Recording(np.concatenate(parts), words, np.array(spans))


def spread(timed_texts):
    """The plain words of (text, start, end) triples, each with the times of its triple."""
    rows = [(word, start, end) for text, start, end in timed_texts for word in words_of(text)]
    return {"words": [row[0] for row in rows], "times": np.array([row[1:] for row in rows])}


@pytest.fixture(scope="module")
def transcriber(real_model):
    return treadle.Transcriber(real_model(MODEL), compute_type="int8")


@pytest.fixture(scope="module")
def our_segments(transcriber, recording):
    segments = transcriber.transcribe(recording.samples).segments
    return spread((segment.text, segment.start, segment.end) for segment in segments)


@pytest.fixture(scope="module")
def our_words(transcriber, recording):
    segments = transcriber.transcribe(recording.samples, word_timestamps=True).segments
    return spread((word.text, word.start, word.end) for part in segments for word in part.words)


@pytest.fixture(scope="module")
def their_words(real_model, recording):
    # Its voice detector keeps it from inventing speech in the gaps.
    options = {"beam_size": 5, "vad_filter": True, "word_timestamps": True}

    def transcribe(inputs):
        import ctranslate2
        from faster_whisper import WhisperModel

        ctranslate2.set_random_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            ctranslate2.converters.TransformersConverter(
                real_model(MODEL), copy_files=["tokenizer.json"]
            ).convert(folder, quantization="int8", force=True)
            segments, _ = WhisperModel(folder, "cpu").transcribe(inputs[0], **options)
            words = [word for segment in segments for word in segment.words]
        return [spread((word.word, word.start, word.end) for word in words)]

    libraries = ["faster-whisper", "ctranslate2"]
    return memoized(libraries, [MODEL, options], [recording.samples], transcribe)[0]


def times_of_right_words(heard, recording):
    """For each word that was said, its times if it was recognized, else NaNs."""
    times = np.full((len(recording.words), 2), np.nan)
    edits = jiwer.process_words(" ".join(recording.words), " ".join(heard["words"]))
    for run in edits.alignments[0]:
        if run.type == "equal":
            found = heard["times"][run.hyp_start_idx : run.hyp_end_idx]
            times[run.ref_start_idx : run.ref_end_idx] = found
    return times


def test_word_error_rate_is_within_a_point_of_faster_whispers(our_segments, their_words, recording):
    said = " ".join(recording.words)
    ours, theirs = (
        100 * word_errors(" ".join(heard["words"]), said) / len(recording.words)
        for heard in (our_segments, their_words)
    )
    print(f"word error rate on {len(recording.words)} words: {ours:.2f}%, theirs {theirs:.2f}%")
    assert ours <= theirs + 1


def test_no_phrase_loops(our_segments, recording):
    def most_repeats(words):
        """How often any three words come within a stretch of forty."""
        phrases = list(zip(words, words[1:], words[2:], strict=False))
        return max(max(Counter(phrases[at : at + 40]).values()) for at in range(len(phrases)))

    assert most_repeats(our_segments["words"]) <= most_repeats(recording.words)


def test_nothing_is_invented_in_the_gaps(our_segments, recording):
    starts, ends = our_segments["times"].T[:, :, None]
    clip_starts, clip_ends = np.unique(recording.clips, axis=0).T
    assert ((starts < clip_ends) & (ends > clip_starts)).any(axis=1).all()


def test_segment_times_do_not_drift(our_segments, recording):
    starts = times_of_right_words(our_segments, recording)[:, 0]
    clip_starts = recording.clips[:, 0]
    opens_both = (np.diff(starts, prepend=-1) > 0) & (np.diff(clip_starts, prepend=-1) > 0)
    errors = np.abs(starts - clip_starts)[opens_both]
    medians = [float(np.median(third)) for third in np.array_split(errors, 3)]
    print(f"median error of {len(errors)} starts, by third: {np.round(medians, 2)} s")
    assert max(medians) < 0.25
    assert np.mean(errors < 1) >= 0.95


def test_words_lie_in_their_clips(our_words, their_words, recording):
    def share(heard):
        starts, ends = times_of_right_words(heard, recording).T
        beyond = np.maximum(recording.clips[:, 0] - starts, ends - recording.clips[:, 1])
        return np.mean(beyond[~np.isnan(beyond)] < 0.25)

    ours, theirs = share(our_words), share(their_words)
    print(f"{ours:.1%} of words lie within 0.25 s of their clips, and {theirs:.1%} of theirs")
    assert ours >= 0.98


def test_word_times_agree_with_faster_whispers(our_words, their_words, recording):
    ours, theirs = (times_of_right_words(heard, recording) for heard in (our_words, their_words))
    distances = np.abs(ours - theirs)
    median, ninetieth = np.nanpercentile(distances, [50, 90])
    print(f"word times differ by a median of {median:.3f} s, and 90% by at most {ninetieth:.3f} s")
    assert median < 0.05
    assert ninetieth < 0.25
