"""Wav2Vec2 and Wav2Vec2-BERT beside Transformers and CTranslate2."""

import json

import ctranslate2
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import treadle
from support.measures import relative_error, word_errors, words_of
from support.resources import SAMPLE_RATE, speech_clips
from support.tiny.weights import noise
from support.tiny_heads import LETTERS
from treadle.compat import ctranslate2 as compat

# An even number of filter-bank frames, which Transformers would otherwise pad, and an offset.
AUDIO = noise("audio", 24240) * np.sin(np.arange(24240, dtype=np.float32) / 900) / 4 + 0.05
SIZES = {"hidden_size": 32, "intermediate_size": 45, "num_attention_heads": 2}
SIZES |= {"num_hidden_layers": 2, "vocab_size": len(LETTERS)}
WAVES = {"conv_dim": [9, 11, 13, 7, 9, 11, 15]}
LARGE = WAVES | {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
ADAPTER = {"add_adapter": True, "num_adapter_layers": 2}
MODELS = {
    "base": ("Wav2Vec2", WAVES | {"num_conv_pos_embedding_groups": 4, "layer_norm_eps": 0.01}),
    "base-biased": ("Wav2Vec2", WAVES | {"conv_bias": True, "num_conv_pos_embeddings": 7}),
    "large": ("Wav2Vec2", LARGE),
    "large-relu": ("Wav2Vec2", LARGE | {"feat_extract_activation": "relu", "hidden_act": "relu"}),
    "bert": ("Wav2Vec2Bert", {"left_max_position_embeddings": 9, "layer_norm_eps": 0.01}),
    "bert-rotary": ("Wav2Vec2Bert", {"position_embeddings_type": "rotary"}),
    "bert-relative": ("Wav2Vec2Bert", {"position_embeddings_type": "relative"}),
    "bert-no-positions": ("Wav2Vec2Bert", {"position_embeddings_type": None}),
    "bert-adapter": ("Wav2Vec2Bert", ADAPTER),
    "bert-narrow-adapter": (
        "Wav2Vec2Bert",
        ADAPTER
        | {"output_hidden_size": 18, "use_intermediate_ffn_before_adapter": True}
        | {"adapter_stride": 3, "adapter_kernel_size": 5, "conv_depthwise_kernel_size": 5},
    ),
}


def build(folder, name, **changes):
    """Saves a model with random weights, and returns its input and its logits for AUDIO."""
    family, settings = MODELS[name]
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**SIZES | settings | changes)
    model = getattr(transformers, f"{family}ForCTC")(config).eval().requires_grad_(False)
    for key, weight in model.named_parameters():
        scale = 1.3 / weight[0].numel() ** 0.5 if weight.ndim > 1 else 0.3
        weight.normal_(1 if key.endswith("norm.weight") else 0, scale)
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(LETTERS)}))
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json").save_pretrained(folder)
    kind = "Wav2Vec2" if family == "Wav2Vec2" else "SeamlessM4T"
    extractor = getattr(transformers, f"{kind}FeatureExtractor")()
    extractor.save_pretrained(folder)
    features = extractor(AUDIO, sampling_rate=SAMPLE_RATE, return_tensors="pt")
    features = features[model.main_input_name]
    return features.numpy(), model(features).logits[0].numpy()


def logits_of(folder, **options):
    return treadle.Transcriber(folder, compute_type="float32", **options).logits(AUDIO)


@pytest.mark.parametrize("name", MODELS)
def test_logits_agree(tmp_path, name):
    _, expected = build(tmp_path, name)
    assert relative_error(logits_of(tmp_path), expected) < 1e-4
    assert relative_error(treadle.Transcriber(tmp_path).logits(AUDIO), expected) < 0.2


def test_the_position_filters_are_read_under_both_spellings(tmp_path):
    _, expected = build(tmp_path, "base")
    tensors = load_file(tmp_path / "model.safetensors")
    module = "wav2vec2.encoder.pos_conv_embed.conv."
    spellings = ["weight_g", "weight_v"], [f"parametrizations.weight.original{i}" for i in (0, 1)]
    parts = [
        tensors.pop(module + key) for keys in spellings for key in keys if module + key in tensors
    ]
    for keys in spellings:
        named = {module + key: part for key, part in zip(keys, parts, strict=True)}
        save_file(tensors | named, tmp_path / "new")
        (tmp_path / "new").replace(tmp_path / "model.safetensors")
        assert relative_error(logits_of(tmp_path), expected) < 1e-4


@pytest.mark.parametrize("name", ["large", "bert-adapter"])
@pytest.mark.parametrize(("quantization", "tolerance"), [(None, 1e-4), ("int8", 0.1)])
def test_ctranslate2s_conversion_gives_the_same_logits(tmp_path, name, quantization, tolerance):
    original, converted = tmp_path / "original", tmp_path / "converted"
    _, expected = build(original, name)
    converter = ctranslate2.converters.TransformersConverter(str(original))
    converter.convert(str(converted), quantization=quantization)
    assert relative_error(logits_of(converted, tokenizer=original), expected) < tolerance
    with pytest.raises(treadle.NotFoundError, match="its vocabulary is sorted"):
        treadle.Transcriber(converted)


@pytest.mark.parametrize("return_hidden", [False, True])
def test_the_compatible_wav2vec2_encodes_as_ctranslate2_does(tmp_path, return_hidden):
    samples, _ = build(tmp_path / "original", "large", return_hidden=return_hidden)
    folder = str(tmp_path / "converted")
    ctranslate2.converters.TransformersConverter(str(tmp_path / "original")).convert(folder)
    outputs = []
    for library in (compat, ctranslate2):
        clips = library.StorageView.from_array(np.stack([samples, -samples]))
        outputs.append(np.array(library.models.Wav2Vec2(folder).encode(clips)))
    assert relative_error(*outputs) < 1e-4


def test_the_compatible_wav2vec2_bert_encodes_as_transformers_does(tmp_path):
    # CTranslate2 itself runs only the published model's width.
    features, expected = build(tmp_path / "original", "bert-adapter")
    folder = str(tmp_path / "converted")
    ctranslate2.converters.TransformersConverter(str(tmp_path / "original")).convert(folder)
    output = compat.models.Wav2Vec2Bert(folder).encode(compat.StorageView.from_array(features))
    assert relative_error(np.array(output)[0], expected) < 1e-4


def test_a_real_model_agrees_on_speech(real_model, full_size):
    folder, clips = real_model("wav2vec2-base-960h"), speech_clips(8 if full_size else 2)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    theirs = transformers.AutoModelForCTC.from_pretrained(folder).requires_grad_(False)
    ours = treadle.Transcriber(folder, compute_type="float32")
    for audio, _ in clips if full_size else clips[1:]:
        inputs = processor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        logits = theirs(**inputs).logits[0]
        expected = processor.tokenizer.decode(logits.argmax(1), output_word_offsets=True)
        error = relative_error(ours.logits(audio), logits)
        print(f"relative error {error:.1e}")
        assert error < 1e-4
        transcript = ours.transcribe(audio, word_timestamps=True)
        assert transcript.text.split() == expected.text.split()
        words = [word for segment in transcript.segments for word in segment.words]
        assert [(round(word.start * 50), round(word.end * 50)) for word in words] == [
            (word["start_offset"], word["end_offset"]) for word in expected.word_offsets
        ]


def test_a_long_recording_in_int8_is_as_good_as_its_clips(real_model, full_size):
    if not full_size:
        pytest.skip("minutes of audio, left to TREADLE_TEST_SIZE=full")
    folder, clips = real_model("wav2vec2-base-960h"), speech_clips(16)
    reference = " ".join(text for _, text in clips)
    exact = treadle.Transcriber(folder, compute_type="float32")
    apart = word_errors(" ".join(exact.transcribe(audio).text for audio, _ in clips), reference)
    transcript = treadle.Transcriber(folder).transcribe(np.concatenate([clip[0] for clip in clips]))
    joined, words = word_errors(transcript.text, reference), len(words_of(reference))
    print(f"{transcript.duration:.0f} s, {words} words: {apart} errors apart, {joined} joined")
    assert joined <= apart + 0.02 * words
