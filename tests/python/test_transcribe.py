"""Transcription with the real whisper-tiny, and with random weights for the limits."""

import io
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle
from support.measures import words_of
from support.resources import ROOT, SAMPLE_RATE

TALK = ROOT / "samples" / "talk.mp3"
SAID = words_of("Hello, and welcome. This is a short test. Thank you for listening.")
PLAIN = {"language": "en", "timestamps": False, "skip_silence": False, "temperature": 0}


def samples_of(path):
    command = ["ffmpeg", "-v", "error", "-i", path, "-ac", "1", "-ar", "16000", "-f", "f32le", "-"]
    return np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, "<f4")


def silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def noise(seconds, level):
    return level * np.random.default_rng(0).standard_normal(len(silence(seconds)), np.float32)


@pytest.fixture(scope="module")
def whisper(real_model):
    return treadle.Transcriber(real_model("whisper-tiny"))


@pytest.fixture(scope="module")
def babbler(tiny_model):
    """Random weights and 64 positions."""
    return treadle.Transcriber(tiny_model("whisper"), compute_type="float32")


@pytest.fixture(scope="module")
def talk():
    return samples_of(TALK)


@pytest.fixture(scope="module")
def far_apart(talk):
    """The sample at 40 and at 100 seconds."""
    return np.concatenate([noise(40, 0.02), talk, silence(60)[len(talk) :], talk, silence(3)])


def test_sample_is_transcribed_and_its_language_detected(whisper, talk):
    transcript = whisper.transcribe(TALK)
    assert words_of(transcript.text) == SAID
    assert (transcript.language, transcript.finish_reason) == ("en", "stop")
    assert transcript.duration == pytest.approx(len(talk) / SAMPLE_RATE, abs=0.1)
    assert transcript.text == "".join(segment.text for segment in transcript.segments).strip()
    assert transcript.segments[0].no_speech_prob < 0.3
    assert whisper.transcribe(io.BytesIO(TALK.read_bytes())) == transcript


def test_word_times_find_a_pause(whisper, talk):
    audio = np.concatenate([silence(2), talk, silence(3), talk])
    segments = whisper.transcribe(audio, language="en", word_timestamps=True).segments
    words = [word for segment in segments for word in segment.words]
    assert [words_of(word.text) for word in words] == [[word] for word in SAID * 2]
    assert words[0].start == pytest.approx(2, abs=0.2)
    assert words[len(SAID)].start == pytest.approx(5 + len(talk) / SAMPLE_RATE, abs=0.2)
    times = [time for word in words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert all(word.end - word.start < 1 and 0 < word.probability <= 1 for word in words)
    assert all("".join(word.text for word in part.words) == part.text for part in segments)


def test_speech_far_apart_keeps_its_times(whisper, far_apart):
    reports = []
    transcript = whisper.transcribe(far_apart, progress=lambda *report: reports.append(report))
    assert words_of(transcript.text) == SAID * 2
    starts = [part.start for part in transcript.segments if part.text.startswith(" Hello")]
    assert starts == pytest.approx([40, 100], abs=0.25)
    assert reports == sorted(reports)
    assert reports[-1] == (transcript.duration, transcript.duration)


def test_continuous_speech_loses_nothing_between_windows(whisper, shared_data):
    folder = shared_data / "speech" / "ljspeech"
    rows = [row.split("\t") for row in (folder / "transcripts.tsv").read_text().splitlines()[:9]]
    audio = np.concatenate([samples_of(folder / name) for name, _ in rows])
    heard = words_of(whisper.transcribe(audio, language="en", beam_size=1).text)
    said = words_of(" ".join(text for _, text in rows))
    assert len(heard) == pytest.approx(len(said), abs=4)
    assert sum(word in heard for word in said) > 0.88 * len(said)


@pytest.mark.parametrize(
    "audio",
    [silence(0), noise(1 / 16000, 0.1), noise(0.01, 0.1), silence(40), noise(40, 0.1)],
    ids=["nothing", "a sample", "a frame", "silence", "noise"],
)
def test_silence_and_noise_give_an_empty_transcript(whisper, audio):
    transcript = whisper.transcribe(audio, word_timestamps=True)
    assert (transcript.text, transcript.segments, transcript.language) == ("", [], "")
    assert transcript.duration == len(audio) / SAMPLE_RATE


def test_bursts_of_noise_give_an_empty_transcript(whisper):
    bursts = noise(12, 0.1) * (np.arange(12 * SAMPLE_RATE) % 11000 < 3000)
    assert whisper.transcribe(bursts, max_new_tokens=80).text == ""


def test_stream_yields_the_same_segments_and_can_be_cancelled(whisper, far_apart):
    options = {"language": "en", "beam_size": 1}
    whole = whisper.transcribe(far_apart, **options)
    assert list(whisper.stream(far_apart, **options)) == whole.segments

    cancel = threading.Event()
    stream = whisper.stream(far_apart, cancel=cancel, **options)
    first = next(stream)
    cancel.set()
    assert list(stream) == []
    assert (stream.result.segments, stream.result.finish_reason) == ([first], "cancelled")


@pytest.mark.filterwarnings("ignore::treadle.Warning")
class TestRandomWeights:
    def test_every_position_is_used(self, babbler, talk):
        with pytest.warns(treadle.Warning, match="cut short"):
            transcript = babbler.transcribe(talk, **PLAIN, min_new_tokens=60)
        assert len(transcript.segments[0].token_ids) == 60
        assert transcript.finish_reason == "length"

    def test_long_prompt_leaves_half_of_the_positions(self, babbler, talk):
        with pytest.warns(treadle.Warning, match="prompt has .* tokens"):
            transcript = babbler.transcribe(talk, **PLAIN, prompt="word " * 99, min_new_tokens=28)
        assert len(transcript.segments[0].token_ids) == 28

    @pytest.mark.parametrize("count", [1, 160, 161, 480])
    @pytest.mark.parametrize("timestamps", [False, True])
    def test_tiny_windows_keep_times_within_the_audio(self, babbler, count, timestamps):
        options = PLAIN | {"timestamps": timestamps, "word_timestamps": True}
        segments = babbler.transcribe(noise(count / SAMPLE_RATE, 0.1), **options).segments
        assert segments
        for part in segments + [word for segment in segments for word in segment.words]:
            assert 0 <= part.start <= part.end <= count / SAMPLE_RATE

    def test_limit_of_no_tokens_gives_no_text(self, babbler, talk):
        assert babbler.transcribe(talk, max_new_tokens=0, word_timestamps=True).text == ""

    def test_fallback_is_seeded_and_stops_once_a_window_passes(self, babbler, talk):
        def segment(**options):
            return babbler.transcribe(talk, timestamps=False, **options).segments[0]

        lenient = {"log_prob_threshold": -99, "compression_ratio_threshold": 99}
        assert segment(**lenient).temperature == 0
        # Greedy search with this penalty, which rewards repeats, loops.
        looping = lenient | {"compression_ratio_threshold": 1.1, "repetition_penalty": 0.2}
        looping |= {"beam_size": 1, "min_new_tokens": 60, "fallback_temperatures": [50, 60]}
        assert segment(**looping).temperature == 50
        assert segment(**looping) == segment(**looping, seed=0) != segment(**looping, seed=1)

    def test_previous_text_changes_later_windows_only(self, babbler, far_apart):
        options = PLAIN | {"skip_silence": True, "no_speech_threshold": 1}
        alone = babbler.transcribe(far_apart, **options).segments
        joined = babbler.transcribe(far_apart, **options, condition_on_previous_text=True).segments
        assert [first == second for first, second in zip(alone, joined, strict=True)] == [
            True,
            False,
        ]

    def test_prompt_language_and_task_reach_the_decoder(self, tiny_model, talk):
        folder = tiny_model("whisper")
        model, tokenizer = treadle.Transcriber(folder), treadle.Tokenizer(folder)
        names = ["startoftranscript", "de", "translate", "notimestamps"]
        prompt = [tokenizer.token_to_id("<|startofprev|>")]
        prompt += tokenizer.encode(" Hallo", add_special_tokens=False)
        prompt += [tokenizer.token_to_id(f"<|{name}|>") for name in names]
        options = PLAIN | {"language": "de", "task": "translate", "prompt": "Hallo", "beam_size": 1}
        tokens = model.transcribe(talk, **options, suppress_tokens=[]).segments[0].token_ids
        assert (
            model.logits(talk, prompt + tokens[:-1]).argmax(1)[len(prompt) :].tolist() == tokens[1:]
        )

    def test_english_only_model_takes_no_language_or_task_token(self, tiny_model, talk):
        english = {"is_multilingual": False, "lang_to_id": None, "task_to_id": None}
        folder = tiny_model("whisper", generation=english)
        model, tokenizer = treadle.Transcriber(folder), treadle.Tokenizer(folder)
        prompt = [
            tokenizer.token_to_id(name) for name in ("<|startoftranscript|>", "<|notimestamps|>")
        ]
        options = PLAIN | {"language": None, "beam_size": 1, "suppress_tokens": []}
        transcript = model.transcribe(talk, **options)
        tokens = transcript.segments[0].token_ids
        assert transcript.language == "en"
        assert model.logits(talk, prompt + tokens[:-1]).argmax(1)[2:].tolist() == tokens[1:]
        for wish in ({"language": "de"}, {"task": "translate"}):
            with pytest.raises(treadle.ArgumentError, match="only English"):
                model.transcribe(talk, **wish)

    @pytest.mark.parametrize("heads", [None, [[5, 1]], [[0, 99]]])
    def test_missing_or_impossible_alignment_heads_give_way_to_defaults(
        self, tiny_model, talk, heads
    ):
        folder = tiny_model("whisper", generation={"alignment_heads": heads})
        with pytest.warns(treadle.Warning, match="alignment_heads"):
            transcript = treadle.Transcriber(folder).transcribe(talk, **PLAIN, word_timestamps=True)
        assert transcript.segments[0].words

    def test_threads_that_share_a_model_get_their_own_results(self, babbler, far_apart):
        def run(offset):
            return babbler.transcribe(far_apart[offset:], word_timestamps=True, temperature=0.5)

        offsets = [0, 1000, 900000]
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(run, offsets)) == [run(offset) for offset in offsets]

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"language": "klingon"}, 'language "klingon".*de, en'),
            ({"fallback_temperatures": [-1]}, "fallback_temperatures"),
            ({"log_prob_threshold": float("nan")}, "log_prob_threshold"),
            ({"beam_size": 0}, "beam_size"),
            ({"stop": ["."]}, "stop"),
        ],
    )
    def test_bad_options_are_named_even_for_silence(self, babbler, options, message):
        with pytest.raises(treadle.ArgumentError, match=message):
            babbler.transcribe(silence(1), **options)


def test_memory_is_flat_in_the_length(program, tiny_model, tmp_path):
    def peak_kilobytes(minutes):
        path = tmp_path / f"{minutes}.flac"
        # A beep every half minute.
        sound = f"aevalsrc=lt(mod(t\\,30)\\,0.5)*sin(3000*t):s=8000:d={60 * minutes}"
        subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", sound, path], check=True)
        command = [program, "transcribe", path, "--model", folder, "--temperature", "0"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        assert status == 0
        return usage.ru_maxrss

    folder = tiny_model("whisper")
    # The 15 minutes more would take 58 MB as samples.
    assert peak_kilobytes(20) - peak_kilobytes(5) < 20_000
