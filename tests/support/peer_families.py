"""Tiny models of the text families, which Transformers builds and saves from a table of configs.

The configs are spelled as published checkpoints spell them, defaults left out. Transformers saves
them in its own, newer spelling. PyTorch is imported only when a model is built.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.tiny import vocabularies
from support.tiny.vocabularies import Json
from support.tiny.weights import noise

VOCABULARY_SIZE = 301
WINDOW = 7  # every input of the tests is longer


@dataclass(frozen=True)
class PeerFamily:
    task: str  # the name of Treadle's class that runs it
    config: Json

    def configured(self, **config: Any) -> "PeerFamily":
        return PeerFamily(self.task, self.config | config)


_IDS = {"vocab_size": VOCABULARY_SIZE, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}


def _decoder(family: str, *parts: Json, **config: Any) -> PeerFamily:
    merged = {key: value for part in parts for key, value in part.items()}
    return PeerFamily("Generator", {"model_type": family} | _IDS | merged | config)


def _translator(family: str, *parts: Json, **config: Any) -> PeerFamily:
    return PeerFamily("Translator", _decoder(family, *parts, **config).config)


_SIZES = {"hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 4}
_WIDE = _SIZES | {"intermediate_size": 67, "max_position_embeddings": 128}
_LLAMA = _WIDE | {"num_key_value_heads": 2, "rms_norm_eps": 1e-3}
_GPT = {"n_embd": 48, "n_layer": 2, "n_head": 4, "n_positions": 128, "layer_norm_epsilon": 1e-3}
_BART = {
    "d_model": 48,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 67,
    "decoder_ffn_dim": 53,
    "max_position_embeddings": 128,
    "decoder_start_token_id": 2,
}
_T5 = {"d_model": 40, "d_kv": 12, "d_ff": 67, "num_heads": 3, "num_layers": 2}
_T5 |= {"decoder_start_token_id": 1, "tie_word_embeddings": False}

_GEMMA2 = _LLAMA | {"head_dim": 16, "query_pre_attn_scalar": 11, "sliding_window": WINDOW}
_CAPS = {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 4.0}
_GEMMA3 = _GEMMA2 | {"sliding_window_pattern": 3, "rope_theta": 300.0, "rope_local_base_freq": 40.0}
_GEMMA4 = _LLAMA | {"head_dim": 8, "global_head_dim": 24, "sliding_window": WINDOW}
_GEMMA4 |= {"hidden_size_per_layer_input": 0, "num_hidden_layers": 4}
_GEMMA4_TYPES = {"layer_types": ["sliding_attention", "full_attention"] * 2}
_SIGLIP = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
_SIGLIP |= {"num_attention_heads": 1, "image_size": 4, "patch_size": 2}
_NO_IMAGES = {"mm_tokens_per_image": 4, "image_token_index": VOCABULARY_SIZE - 1}


def _longrope(waves: int, name: str = "longrope") -> Json:
    short, long = ([1 + step * wave for wave in range(waves)] for step in (0.1, 1.5))
    return {"type": name, "short_factor": short, "long_factor": long}


def _scaled(context: int = 128, **scaling: Any) -> PeerFamily:
    return _decoder(
        "llama", _LLAMA, max_position_embeddings=context, rope_theta=200.0, rope_scaling=scaling
    )


_YARN: Json = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
_PHI3 = _decoder("phi3", _LLAMA)
_FALCON = _decoder("falcon", _SIZES, layer_norm_epsilon=1e-3)
_FALCON_GROUPED = _FALCON.configured(new_decoder_architecture=True, num_kv_heads=2)
_OPT = _decoder("opt", _SIZES, ffn_dim=67, max_position_embeddings=128)
_MPT = _decoder("mpt", d_model=48, n_heads=6, n_layers=2, max_seq_len=128)

# One for each architecture, as most of its checkpoints configure it.
FAMILIES = {
    "m2m_100": _translator("m2m_100", _BART),
    "mbart": _translator("mbart", _BART, scale_embedding=True, forced_eos_token_id=2),
    "pegasus": _translator(
        "pegasus", _BART, scale_embedding=True, activation_function="relu", forced_eos_token_id=2
    ),
    "mt5": _translator("mt5", _T5),
    "madlad": _translator("t5", _T5, feed_forward_proj="gated-gelu"),
    "t5gemma": _translator(
        "t5gemma", encoder=_IDS | _GEMMA2 | _CAPS, decoder=_IDS | _GEMMA2 | _CAPS
    ),
    "t5gemma2": _translator(
        "t5gemma2",
        encoder={"text_config": _IDS | _GEMMA3, "vision_config": _SIGLIP} | _NO_IMAGES,
        decoder=_IDS | _GEMMA3,
        image_token_index=VOCABULARY_SIZE - 1,
    ),
    "gptj": _decoder("gptj", _GPT, rotary_dim=8),
    "codegen": _decoder("codegen", _GPT, n_embd=96, n_head=8, rotary_dim=8),
    "gpt_neox": _decoder("gpt_neox", _WIDE, rotary_pct=0.5, rotary_emb_base=300),
    "gpt_bigcode": _decoder("gpt_bigcode", _GPT),
    "opt": _OPT,
    "bloom": _decoder("bloom", n_embed=48, num_attention_heads=6, n_layer=2),
    "mpt": _MPT,
    "falcon": _FALCON,
    "llama": _decoder("llama", _LLAMA, rope_theta=300.0),
    "mistral": _decoder("mistral", _LLAMA, sliding_window=WINDOW, rope_theta=300.0),
    "qwen2": _decoder("qwen2", _LLAMA, tie_word_embeddings=True, sliding_window=WINDOW),
    "qwen3": _decoder("qwen3", _LLAMA, head_dim=16, rope_theta=300.0),
    "phi": _decoder("phi", _WIDE, layer_norm_eps=1e-3),
    "phi3": _PHI3,
    "gemma": _decoder("gemma", _LLAMA, head_dim=16, hidden_act="gelu"),
    "gemma2": _decoder("gemma2", _GEMMA2, _CAPS),
    "gemma3_text": _decoder("gemma3_text", _GEMMA3),
    "gemma4_text": _decoder("gemma4_text", _GEMMA4, _GEMMA4_TYPES, final_logit_softcapping=4.0),
    "camembert": PeerFamily("Encoder", {"model_type": "camembert"} | _IDS | _WIDE),
}

# One for each further switch that a config has.
VARIANTS = {
    "t5gemma-unbalanced": FAMILIES["t5gemma"].configured(
        encoder=_IDS | _GEMMA2 | {"hidden_size": 32, "num_hidden_layers": 2},
        tie_word_embeddings=False,
    ),
    "t5gemma2-even-window": FAMILIES["t5gemma2"].configured(
        encoder={"text_config": _IDS | _GEMMA3 | {"sliding_window": 6}, "vision_config": _SIGLIP}
        | _NO_IMAGES,
        decoder=_IDS | _GEMMA3 | {"final_logit_softcapping": 4.0},
    ),
    "gptj-whole-heads": FAMILIES["gptj"].configured(rotary_dim=12, n_inner=67),
    "gpt_neox-serial": FAMILIES["gpt_neox"].configured(
        use_parallel_residual=False, attention_bias=False, rotary_pct=1.0, hidden_act="gelu_fast"
    ),
    "gpt_bigcode-many-keys": FAMILIES["gpt_bigcode"].configured(
        multi_query=False, scale_attn_weights=False
    ),
    "opt-350m": _OPT.configured(do_layer_norm_before=False, word_embed_proj_dim=24),
    "opt-bare": _OPT.configured(enable_bias=False, layer_norm_elementwise_affine=False),
    "opt-no-final-norm": _OPT.configured(_remove_final_layer_norm=True),
    "mpt-clipped": _MPT.configured(attn_config={"clip_qkv": 1.0, "softmax_scale": 0.7}),
    "falcon-40b": _FALCON_GROUPED,
    "falcon-11b": _FALCON_GROUPED.configured(num_ln_in_parallel_attn=1, ffn_hidden_size=67),
    "falcon-rw": _FALCON.configured(alibi=True, bias=True, multi_query=False, parallel_attn=False),
    "llama-dynamic": _scaled(40, type="dynamic", factor=4.0),
    "llama-yarn": _scaled(**_YARN),
    "llama-yarn-tuned": _scaled(
        **_YARN, beta_fast=4, beta_slow=0.5, truncate=False, mscale=2.0, mscale_all_dim=0.5
    ),
    "llama-yarn-magnitude": _scaled(**_YARN, attention_factor=0.8),
    "mistral-no-window": FAMILIES["mistral"].configured(sliding_window=None, head_dim=16),
    "qwen2-windows": FAMILIES["qwen2"].configured(use_sliding_window=True, max_window_layers=1),
    "qwen3-biases": FAMILIES["qwen3"].configured(attention_bias=True),
    "phi-normed": FAMILIES["phi"].configured(
        qk_layernorm=True, partial_rotary_factor=0.7, num_key_value_heads=2
    ),
    "phi-tied": FAMILIES["phi"].configured(tie_word_embeddings=True),
    "phi3-window": _PHI3.configured(sliding_window=WINDOW, tie_word_embeddings=True),
    "phi3-longrope": _PHI3.configured(
        original_max_position_embeddings=40, rope_scaling=_longrope(6, "su")
    ),
    "phi4-mini": _PHI3.configured(
        original_max_position_embeddings=40, rope_scaling=_longrope(3), partial_rotary_factor=0.5
    ),
    "gemma2-uncapped": FAMILIES["gemma2"].configured(**dict.fromkeys(_CAPS)),
    "gemma2-usual-caps": _decoder("gemma2", _GEMMA2),
    "gemma3": _decoder(
        "gemma3",
        _NO_IMAGES,
        text_config=_IDS | _GEMMA3 | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        vision_config=_SIGLIP,
    ),
    "gemma4": _decoder(
        "gemma4",
        text_config=_IDS | _GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
    ),
    "gemma4-small": FAMILIES["gemma4_text"].configured(
        hidden_size_per_layer_input=10,
        vocab_size_per_layer_input=VOCABULARY_SIZE,
        num_kv_shared_layers=2,
        use_double_wide_mlp=True,
    ),
}

MODELS = FAMILIES | VARIANTS

_CLASSES = {
    "Generator": "AutoModelForCausalLM",
    "Translator": "AutoModelForSeq2SeqLM",
    "Encoder": "AutoModel",
}


def _draw(name: str, shape: tuple[int, ...]) -> Any:
    """Large enough that leaving out any one tensor changes the output."""
    values = noise(name, *shape)
    if name.endswith("layer_scalar"):
        return 1 + 0.2 * values
    if name.endswith("bias") and "attention_bias" not in name:
        return 0.2 * values
    if len(shape) == 1 or "attention_bias" in name:
        return values  # with gains of both signs, tied embeddings don't just repeat the input
    if name.endswith(".q.weight"):
        values *= 0.3  # T5 doesn't scale its scores
    is_table = any(part in name for part in ("embed", "wte", "wpe", "shared"))
    return values * (0.4 if is_table else 1.3 / math.sqrt(shape[-1]))


def build_peer_model(family: PeerFamily) -> Any:
    """Transformers' model, in float32."""
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(**json.loads(json.dumps(family.config)))
    model = getattr(transformers, _CLASSES[family.task]).from_config(
        config, dtype=torch.float32, attn_implementation="eager"
    )
    if config.model_type in ("t5", "mt5") and family.config.get("tie_word_embeddings") is False:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    drawn = {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad}
    for name, tensor in model.named_buffers():
        if name.endswith(("layer_scalar", "final_logits_bias")):
            drawn[name] = tensor
    for name, tensor in drawn.items():
        tensor.detach().copy_(torch.from_numpy(_draw(name, tuple(tensor.shape))))
    return model.eval().requires_grad_(False)


def write_peer_model(folder: Path, family: str | PeerFamily) -> Any:
    """Saves the model that MODELS has under that name, with a tokenizer, and returns it."""
    model = build_peer_model(MODELS[family] if isinstance(family, str) else family)
    model.save_pretrained(folder)
    files = vocabularies.roberta(VOCABULARY_SIZE)
    files["tokenizer_config.json"]["tokenizer_class"] = "PreTrainedTokenizerFast"
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return model
