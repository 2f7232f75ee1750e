"""`treadle.compat.ctranslate2` on the GPU, against the same on the CPU."""

import numpy as np
import pytest

import treadle.compat.ctranslate2 as ctranslate2
from support import model_bin
from support.measures import relative_error
from support.tiny.weights import noise


@pytest.fixture
def pair(device, tmp_path):
    """`pair(class, family)` is that model on the GPU, and on the CPU."""

    def loaded(model_class, family):
        files = family(tmp_path)[1].contents()
        gpu = model_class("tiny", "cuda", device_index=int(device.partition(":")[2]), files=files)
        return gpu, model_class("tiny", files=files)

    return loaded


def on_host(view):
    return np.array(view.to_device(ctranslate2.Device.cpu))


def test_a_translator_gives_the_same_tokens_and_attention(pair):
    ours, expected = (
        model.translate_batch([list("abc")], max_decoding_length=4, return_attention=True)[0]
        for model in pair(ctranslate2.Translator, model_bin.marian)
    )
    assert ours.hypotheses == expected.hypotheses
    assert relative_error(ours.attention, expected.attention) < 1e-4


def test_a_generators_logits_stay_on_the_gpu(pair):
    gpu, cpu = pair(ctranslate2.Generator, model_bin.llama)
    ours, expected = (model.forward_batch([[5, 9, 7], [3]]) for model in (gpu, cpu))
    assert (gpu.device, ours.device, expected.device) == ("cuda", "cuda", "cpu")
    assert not hasattr(ours, "__array_interface__")
    assert ours.__cuda_array_interface__["shape"] == tuple(expected.shape)
    assert relative_error(on_host(ours), on_host(expected)) < 1e-4


def test_whisper_takes_its_encoders_output_from_either_place(pair):
    gpu, cpu = pair(ctranslate2.models.Whisper, model_bin.whisper)
    features = ctranslate2.StorageView.from_array(noise("features", 2, cpu.n_mels, 40))

    def results(model, states):
        prompts = [["<|startoftranscript|>"]] * 2
        ids = [each.sequences_ids for each in model.generate(states, prompts, max_length=6)]
        alignments = model.align(states, [], [[5, 6], [7]], 30)
        languages = [language for language, _ in model.detect_language(states)[1]]
        return ids, [each.alignments for each in alignments], languages

    expected = results(cpu, features)
    for to_cpu, place in ((False, "cuda"), (True, "cpu")):
        states = gpu.encode(features, to_cpu=to_cpu)
        assert states.device == place
        assert results(gpu, states) == expected
