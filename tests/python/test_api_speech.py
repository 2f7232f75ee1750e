"""The Python package's Transcriber: kinds of audio, streams and transcripts."""

import dataclasses
import gc
import io
import pickle
import threading
import wave

import numpy as np
import pytest

import treadle
from support.resources import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::treadle.Warning")

QUICK = {"temperature": 0, "beam_size": 1, "skip_silence": False, "timestamps": False}


@pytest.fixture(scope="module")
def transcriber(tiny_model):
    return treadle.Transcriber(tiny_model("whisper"))


def noise(seconds):
    """Samples that 16 bits hold exactly."""
    whole = np.random.default_rng(0).integers(-8000, 8000, seconds * 16000)
    return (whole / 32768).astype(np.float32)


def as_wav(samples):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes((samples * 32768).astype("<i2").tobytes())
    return file.getvalue()


def test_a_transcript_has_segments_and_words(real_model):
    transcriber = treadle.Transcriber(real_model("whisper-tiny"))
    transcript = transcriber.transcribe(ROOT / "samples/talk.mp3", word_timestamps=True)
    words = [word for segment in transcript.segments for word in segment.words]
    assert (transcript.language, transcript.finish_reason) == ("en", "stop")
    assert "".join(word.text for word in words).strip() == transcript.text
    assert 0 <= words[0].start < words[-1].end <= transcript.duration
    assert pickle.loads(pickle.dumps(transcript)) == transcript


def test_every_kind_of_audio_gives_the_same_transcript(transcriber, tmp_path):
    samples, path = noise(2), tmp_path / "nöise.wav"
    path.write_bytes(as_wav(samples))
    expected = transcriber.transcribe(samples, **QUICK)
    assert expected.segments
    strided, read_only = np.repeat(samples, 2)[::2], np.frombuffer(samples.tobytes(), np.float32)
    with path.open("rb") as file:
        kinds = [path, str(path), file, io.BytesIO(as_wav(samples))]
        for audio in [*kinds, samples.astype(">f8"), samples.tolist(), strided, read_only]:
            assert transcriber.transcribe(audio, **QUICK) == expected


@pytest.mark.parametrize(
    ("audio", "error", "complaint"),
    [
        (None, treadle.ArgumentTypeError, "a path"),
        (b"RIFF", treadle.ArgumentTypeError, "BytesIO"),
        (["a.wav", "b.wav"], treadle.ArgumentTypeError, "a path"),
        (io.StringIO("RIFF"), treadle.ArgumentTypeError, "'rb'"),
        (np.zeros(9, np.int16), treadle.ArgumentTypeError, "32768"),
        (np.zeros((9, 2)), treadle.ArgumentError, "channels"),
        (np.full(16000, np.nan), treadle.Error, "sample"),
        ("a\0.wav", treadle.ArgumentError, "NUL"),
        ("/no/such.wav", treadle.NotFoundError, "such.wav"),
        (io.BytesIO(b"This is not audio." * 50), treadle.FormatError, "audio"),
    ],
)
def test_wrong_audio_is_explained(transcriber, audio, error, complaint):
    with pytest.raises(error, match=complaint):
        transcriber.transcribe(audio)


def test_an_error_of_the_file_object_reaches_the_caller(transcriber):
    file = io.BytesIO()
    file.close()
    with pytest.raises(ValueError, match="closed file"):
        transcriber.transcribe(file)


def test_no_samples_give_an_empty_transcript(transcriber):
    transcript = transcriber.transcribe(np.zeros(0, np.float32))
    assert (transcript.text, transcript.segments, transcript.duration) == ("", [], 0)


def test_a_stream_keeps_its_audio_alive_and_reports_progress(transcriber):
    expected, seen = transcriber.transcribe(noise(70), **QUICK), []
    for make_audio in (lambda: noise(70), lambda: io.BytesIO(as_wav(noise(70)))):
        stream = transcriber.stream(make_audio(), progress=lambda *args: seen.append(args), **QUICK)
        gc.collect()
        assert list(stream) == expected.segments
        assert stream.result == expected
        assert seen[-1] == (70, 70)


def test_closing_or_an_event_cancels(transcriber):
    with transcriber.stream(noise(300), **QUICK) as stream:
        first = next(stream)
    assert (stream.result.finish_reason, stream.result.segments[0]) == ("cancelled", first)

    cancel = threading.Event()
    cancel.set()
    assert transcriber.transcribe(noise(2), cancel=cancel, **QUICK).finish_reason == "cancelled"


@pytest.mark.parametrize(
    "option",
    [
        {"task": "summarize"},
        {"fallback_temperatures": [-1]},
        {"compression_ratio_threshold": np.nan},
        {"log_prob_threshold": np.nan},
        {"no_speech_threshold": np.nan},
    ],
)
def test_a_wrong_option_is_named(transcriber, option):
    with pytest.raises(treadle.ArgumentError, match=next(iter(option))):
        transcriber.transcribe(noise(1), **option)


@pytest.mark.parametrize(
    "option", [{"task": "translate"}, {"prompt": "Hello"}, {"condition_on_previous_text": True}]
)
def test_options_reach_the_model(transcriber, option):
    plain = transcriber.transcribe(noise(40), **QUICK)
    assert transcriber.transcribe(noise(40), **QUICK, **option) != plain


def test_logits_have_a_row_for_each_token(transcriber):
    logits = transcriber.logits(noise(1), [5, 6, 7])
    assert (len(logits), logits.dtype) == (3, np.float32)
    np.testing.assert_array_equal(transcriber.logits(noise(1), [5, 6]), logits[:2])


def test_a_transcript_made_by_hand_can_be_formatted():
    words = [treadle.Word(1, 2, " Hello", 1), treadle.Word(3, 4.5, " there.", 1)]
    segment = treadle.Segment(1, 4.5, " Hello there.", words=words)
    transcript = treadle.Transcript("Hello there.", "en", 5, [segment])
    assert transcript.format("srt", max_line_width=6, max_lines=1) == (
        "1\n00:00:01,000 --> 00:00:02,000\nHello\n\n2\n00:00:03,000 --> 00:00:04,500\nthere.\n\n"
    )
    assert '"cancelled"' in dataclasses.replace(transcript, finish_reason="cancelled").format(
        "json"
    )
    with pytest.raises(treadle.ArgumentError, match="doc"):
        transcript.format("doc")
    with pytest.raises(treadle.ArgumentError, match="wrong type"):
        dataclasses.replace(transcript, segments=[None]).format("srt")
