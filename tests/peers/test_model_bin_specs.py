"""What OpenNMT, Fairseq and Marian models use, built from CTranslate2's specs and run by both."""

import ctranslate2
import numpy as np
import pytest
from ctranslate2.specs import common_spec, model_spec, transformer_spec
from ctranslate2.specs.common_spec import Activation, EmbeddingsMerge

from support.tiny.weights import noise
from treadle.compat import ctranslate2 as compat

WIDTH, HEADS, INNER, REACH = 24, 4, 37, 3
SPECIAL = ["<unk>", "<s>", "</s>"]
SOURCE = [*"abcdefghijklmnopq", *SPECIAL]
TARGET = [*SPECIAL, *"ABCDEFGHIJKLMNOPQRST"]
FEATURES = [*SPECIAL, "x", "y"]
SOURCES = [list("abcdefghijkl"), list("qz"), list("ponmaa")]
TARGETS = [list("TSRQPONMLKJ"), list("AB"), list("CCZD")]


def fill(spec, name, key_width):
    """Draws every weight that `spec` lacks. Its token tables must be set."""
    if isinstance(spec, common_spec.LayerNormSpec):
        spec.gamma = 1 + noise(f"{name} gain", WIDTH) / 3
        if hasattr(spec, "beta"):
            spec.beta = noise(f"{name} bias", WIDTH) / 10
    elif isinstance(spec, common_spec.LinearSpec):
        kind = name.split("/", 3)[-1]
        outputs, inputs = {
            "self_attention/linear/0": (WIDTH + 2 * key_width, WIDTH),
            "attention/linear/1": (2 * key_width, WIDTH),
            "ffn/linear_0": (INNER, WIDTH),
            "ffn/linear_0_noact": (INNER, WIDTH),
            "ffn/linear_1": (WIDTH, INNER),
            "projection": (len(TARGET), WIDTH),
        }.get(kind, (WIDTH, WIDTH))
        spec.weight = noise(name, outputs, inputs) * np.float32(1.3 / inputs**0.5)
        spec.bias = noise(f"{name} bias", outputs) / 10
    elif isinstance(spec, list):
        for index, part in enumerate(spec):
            fill(part, f"{name}/{index}", key_width)
    elif isinstance(spec, model_spec.LayerSpec):
        for key, part in vars(spec).items():
            if key.startswith("relative_position"):
                setattr(spec, key, noise(name + key, 2 * REACH + 1, WIDTH // HEADS))
            fill(part, f"{name}/{key}", key_width)


def translator(folder, *, widths=(WIDTH,), edit=None, quantization=None, **options):
    """Each of `widths` is a factor's."""
    spec = transformer_spec.TransformerSpec.from_config(
        (2, 3), HEADS, num_source_embeddings=len(widths), **options
    )
    for index, (table, width) in enumerate(zip(spec.encoder.embeddings, widths, strict=True)):
        tokens = FEATURES if index else SOURCE
        table.weight = noise(f"source {index}", len(tokens), width) / 4
        spec.register_source_vocabulary(tokens)
    spec.decoder.embeddings.weight = noise("target", len(TARGET), WIDTH) / 4
    spec.register_target_vocabulary(TARGET)
    for stack in ("encoder", "decoder"):
        key_width = WIDTH // HEADS if options.get("multi_query_attention") else WIDTH
        fill(getattr(spec, stack), stack, key_width)
    if edit:
        edit(spec)
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
    return [each.Translator(str(folder), compute_type="float32") for each in (compat, ctranslate2)]


def as_marian(spec):
    spec.decoder.start_from_zero_embedding = True
    spec.config.add_source_eos = True
    spec.config.decoder_start_token = "</s>"


def as_fairseq(spec):
    for index, stack in enumerate((spec.encoder, spec.decoder)):
        stack.position_encodings.encodings = noise(f"positions {index}", 40, WIDTH)
        stack.scale_embeddings = 2.5
    spec.config.add_source_bos = spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = 0.01


def with_scales(spec):
    spec.encoder.scale_embeddings = False
    spec.decoder.scale_outputs = 0.6
    spec.decoder.layer[1].attention.queries_scale = 0.9


CASES = {
    "pre-norm": {},
    "marian": {"pre_norm": False, "activation": Activation.SWISH, "edit": as_marian},
    "fairseq": {"pre_norm": False, "layernorm_embedding": True, "edit": as_fairseq},
    "no-final-norm": {"no_final_norm": True, "edit": with_scales},
    "relative-positions": {"with_relative_position": True},
    "gated-rms": {"ffn_glu": True, "rms_norm": True, "activation": Activation.GELUTanh},
    "multi-query": {"multi_query_attention": True},
    "gelu-sigmoid": {"activation": Activation.GELUSigmoid},
    "gated-sigmoid": {"activation": Activation.Sigmoid, "ffn_glu": True},
    "tanh": {"activation": Activation.Tanh},
    "joined-factors": {"widths": (15, 4, 5)},
    "added-factors": {"widths": (WIDTH, WIDTH), "embeddings_merge": EmbeddingsMerge.ADD},
    "aligned-by-two-heads": {"alignment_layer": 0, "alignment_heads": 2},
    "aligned-by-all-heads": {"alignment_layer": -2, "alignment_heads": 0},
    **{name: {"quantization": name} for name in ("int8", "int16", "float16", "int8_bfloat16")},
}


@pytest.mark.parametrize("name", CASES)
def test_scores_translations_and_attention_agree(tmp_path, name):
    both = translator(tmp_path, **CASES[name])
    factors = len(CASES[name].get("widths", [WIDTH]))
    sources = [
        ["￨".join([token, *"xyx"[index % 2 :][: factors - 1]]) for index, token in enumerate(line)]
        for line in SOURCES
    ]
    for ours, theirs in zip(*(each.score_batch(sources, TARGETS) for each in both), strict=True):
        np.testing.assert_allclose(ours.log_probs, theirs.log_probs, atol=1e-4)
    options = {"beam_size": 1, "max_decoding_length": 12, "return_attention": True}
    results = (each.translate_batch(sources, **options) for each in both)
    for ours, theirs in zip(*results, strict=True):
        assert ours.hypotheses == theirs.hypotheses
        np.testing.assert_allclose(ours.attention, theirs.attention, atol=1e-4)


def test_a_vocabulary_map_allows_the_same_tokens(tmp_path):
    rules = tmp_path / "rules.txt"
    rules.write_text("\tA\nb\tB C\nc d\tD unknown\nd c\tE F G\nk l\tT\nb\tH\n")
    folder = tmp_path / "model"
    folder.mkdir()
    both = translator(folder, edit=lambda spec: spec.register_vocabulary_mapping(str(rules)))
    options = {"use_vmap": True, "max_decoding_length": 12, "return_scores": True}
    ours, theirs = (each.translate_batch(SOURCES[:1], **options)[0] for each in both)
    assert ours.hypotheses == theirs.hypotheses
    assert set(ours.hypotheses[0]) <= {*"AHDT", *SPECIAL}
    np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-4)
