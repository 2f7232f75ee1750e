"""Transcription with Wav2Vec2 and Wav2Vec2-BERT."""

import itertools
import json
import threading

import numpy as np
import pytest

import treadle
from support.processes import run
from support.resources import ROOT, SAMPLE_RATE
from support.tiny.weights import noise
from support.tiny_heads import LETTERS, write_ctc_model

HOP = 320
SPELLINGS = [{"|": " ", "<pad>": "", "<s>": "", "</s>": ""}.get(name, name) for name in LETTERS]
both_families = pytest.mark.parametrize("family", ["wav2vec2", "wav2vec2-bert"])


def sound(seconds):
    return noise("sound", round(seconds * SAMPLE_RATE)) / 4


def spell(ids):
    return " ".join("".join(SPELLINGS[id] for id, _ in itertools.groupby(ids)).split())


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A model whose frames depend on their own samples alone."""
    folder = tmp_path_factory.mktemp("local")
    write_ctc_model(folder, "wav2vec2", context=0, feat_extract_norm="layer")
    return treadle.Transcriber(folder, compute_type="float32")


@both_families
def test_the_text_is_each_frames_best_letter_without_repeats_and_blanks(tmp_path, family):
    model = treadle.Transcriber(write_ctc_model(tmp_path, family))
    transcript = model.transcribe(sound(4), skip_silence=False)
    assert transcript.text == spell(model.logits(sound(4)).argmax(1))
    assert len(transcript.text) > 10
    assert (transcript.duration, transcript.language) == (4, "")


def test_chunks_label_every_frame_once_at_its_own_time(local):
    audio, progress = sound(65), []
    starts = range(0, len(audio), 1000 * HOP)
    ids = np.concatenate([local.logits(audio[start:]).argmax(1)[:1000] for start in starts])
    transcript = local.transcribe(
        audio, skip_silence=False, word_timestamps=True, progress=lambda *now: progress.append(now)
    )
    assert transcript.text == spell(ids)
    words = [word for segment in transcript.segments for word in segment.words]
    assert "".join(word.text for word in words) == transcript.text
    for word in words:
        first, end = (round(time * SAMPLE_RATE / HOP) for time in (word.start, word.end))
        assert spell(ids[first:end]) == word.text.strip()
        assert SPELLINGS[ids[first]].strip() and SPELLINGS[ids[end - 1]].strip()
        assert 0 < word.probability <= 1
    assert all(0 < part.end - part.start <= 15 for part in transcript.segments)
    assert progress == sorted(progress) and len(progress) == 4 and progress[-1] == (65, 65)
    assert (
        list(local.stream(audio, skip_silence=False, word_timestamps=True)) == transcript.segments
    )
    assert len(local.transcribe(audio, skip_silence=False, timestamps=False).segments) == 3


@both_families
@pytest.mark.parametrize("samples", [0, 1, 300, 40 * SAMPLE_RATE])
def test_silence_and_too_little_audio_give_no_text(tmp_path, family, samples):
    model = treadle.Transcriber(write_ctc_model(tmp_path, family))
    transcript = model.transcribe(np.zeros(samples, np.float32), skip_silence=samples > 300)
    assert (transcript.segments, transcript.duration) == ([], samples / SAMPLE_RATE)


def test_cancelling_keeps_the_text_so_far(local):
    cancel = threading.Event()
    stream = local.stream(sound(65), skip_silence=False, cancel=cancel)
    first = next(stream)
    cancel.set()
    assert list(stream) == []
    assert (stream.result.segments, stream.result.finish_reason) == ([first], "cancelled")


@both_families
def test_threads_and_converting_change_no_bit(tmp_path, family):
    folder = write_ctc_model(tmp_path / "model", family)
    expected = treadle.Transcriber(folder, threads=1).logits(sound(3))
    treadle.convert(folder, tmp_path / "converted")
    converted = treadle.Transcriber(tmp_path / "converted", threads=3)
    assert np.array_equal(converted.logits(sound(3)), expected)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("language", "en"),
        ("prompt", "Hello"),
        ("condition_on_previous_text", True),
        ("no_speech_threshold", 0.1),
        ("beam_size", 5),
        ("temperature", 0.5),
        ("max_new_tokens", 9),
        ("suppress_tokens", [5]),
    ],
)
def test_options_for_a_decoder_are_refused(local, option, value):
    with pytest.raises(treadle.ArgumentError, match=f"{option} doesn't apply to a CTC model"):
        local.transcribe(sound(1), **{option: value})


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("wav2vec2", {"architectures": ["Wav2Vec2ForPreTraining"]}, "fine-tuned for CTC"),
        ("wav2vec2", {"adapter_attn_dim": 16}, "adapter_attn_dim"),
        ("wav2vec2", {"feat_extract_norm": "batch"}, "feat_extract_norm"),
        ("wav2vec2", {"conv_stride": [5, 8]}, "as many layers"),
        ("wav2vec2", {"conv_stride": [5, 0, 8]}, "has the size 0"),
        ("wav2vec2", {"conv_stride": [2**24] * 3}, "at most 16000 samples"),
        ("wav2vec2", {"num_conv_pos_embedding_groups": 3}, "must divide"),
        ("wav2vec2-bert", {"position_embeddings_type": "alibi"}, "alibi"),
        ("wav2vec2-bert", {"adapter_stride": 99}, "at most 32 frames"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused(tmp_path, family, changes, message):
    with pytest.raises((treadle.FormatError, treadle.UnsupportedError), match=message):
        treadle.Transcriber(write_ctc_model(tmp_path, family, **changes))


def test_the_files_beside_the_weights_are_honoured_or_refused(tmp_path):
    upper = treadle.Transcriber(write_ctc_model(tmp_path, "wav2vec2"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True}))
    lower = treadle.Transcriber(tmp_path)
    texts = [model.transcribe(sound(2), skip_silence=False).text for model in (upper, lower)]
    assert texts[0].lower() == texts[1] != texts[0]
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"sampling_rate": 8000}))
    with pytest.raises(treadle.UnsupportedError, match="sampling_rate"):
        treadle.Transcriber(tmp_path)
    (tmp_path / "vocab.json").unlink()
    with pytest.raises(treadle.NotFoundError, match=r"no vocab\.json"):
        treadle.Transcriber(tmp_path)


def test_the_program_writes_subtitles_with_a_real_model(program, real_model):
    command = [program, "transcribe", ROOT / "samples/talk.mp3", "-f", "srt"]
    lines = run(*command, "-m", real_model("wav2vec2-base-960h")).lines
    assert lines[1].startswith("00:00:00,")
    assert lines[2] == "HELLO AND WELCOME THIS IS A SHORT TEST"
