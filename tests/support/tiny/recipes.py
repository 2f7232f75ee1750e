"""The tiny models, by name. Sizes are odd, so that no kernel meets only whole tiles."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from support.tiny import families, vocabularies
from support.tiny.vocabularies import Files, Json
from support.tiny.weights import Weights


@dataclass(frozen=True)
class Recipe:
    task: str  # the name of the class that runs it
    tensors: Callable[[Weights, Json], None]
    tokenizer: Callable[[], Files]
    config: Json  # `vocab_size` defaults to the tokenizer's
    generation: Json = field(default_factory=dict)  # beside the config's token ids
    prefix: str = ""  # of every tensor's name
    dtype: str = "float32"
    shards: int = 1
    pooling: tuple[str, ...] = ()  # Sentence Transformers' modes
    modules: tuple[str, ...] = ()  # those that follow pooling: Dense, Normalize
    max_seq_length: int = 128

    def configured(self, **config: Any) -> "Recipe":
        return replace(self, config=self.config | config)


def _config(family: str, architecture: str, **config: Any) -> Json:
    return {"model_type": family, "architectures": [architecture], **config}


_SEQUENCE_TO_SEQUENCE = {
    "is_encoder_decoder": True,
    "d_model": 42,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 3,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 67,
    "decoder_ffn_dim": 53,
    "activation_function": "gelu",
    "scale_embedding": False,
}
_BERT_SIZES = {
    "hidden_size": 39,
    "intermediate_size": 67,
    "num_attention_heads": 3,
    "num_hidden_layers": 2,
    "hidden_act": "gelu",
}

_T5 = Recipe(
    "Translator",
    families.t5,
    vocabularies.t5,
    _config("t5", "T5ForConditionalGeneration", is_encoder_decoder=True)
    | {"d_model": 37, "d_kv": 11, "d_ff": 67, "num_heads": 3, "feed_forward_proj": "relu"}
    | {"num_layers": 3, "num_decoder_layers": 2, "layer_norm_epsilon": 1e-3}
    | {"relative_attention_num_buckets": 16, "relative_attention_max_distance": 21}
    | {"decoder_start_token_id": 0, "pad_token_id": 0, "eos_token_id": 1},
)
_BART = Recipe(
    "Translator",
    families.bart,
    vocabularies.roberta,
    _config("bart", "BartForConditionalGeneration", **_SEQUENCE_TO_SEQUENCE)
    | {"max_position_embeddings": 128, "decoder_start_token_id": 2}
    | {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2},
    {"forced_bos_token_id": 0, "forced_eos_token_id": 2},
)
_MARIAN_PAD = vocabularies.MARIAN_TOKENS["<pad>"]
_MARIAN = Recipe(
    "Translator",
    families.marian,
    vocabularies.marian,
    _config("marian", "MarianMTModel", **_SEQUENCE_TO_SEQUENCE)
    | {"activation_function": "swish", "scale_embedding": True, "max_position_embeddings": 128}
    | {"decoder_start_token_id": _MARIAN_PAD, "pad_token_id": _MARIAN_PAD, "eos_token_id": 0},
    {"bad_words_ids": [[_MARIAN_PAD]], "forced_eos_token_id": 0, "renormalize_logits": True}
    | {"num_beams": 4, "max_length": 128},
)


def whisper_recipe(vocabulary_size: int = 0) -> Recipe:
    tokens = vocabularies.whisper_tokens(vocabulary_size)

    def token(name: str) -> int:
        return tokens[f"<|{name}|>"]

    tasks = {task: token(task) for task in ("translate", "transcribe")}
    end, start = token("endoftext"), token("startoftranscript")
    return Recipe(
        "Transcriber",
        families.whisper,
        partial(vocabularies.whisper, vocabulary_size),
        _config("whisper", "WhisperForConditionalGeneration", **_SEQUENCE_TO_SEQUENCE)
        | {"num_mel_bins": 80, "max_source_positions": 1500, "max_target_positions": 64}
        | {"decoder_start_token_id": start}
        | {"bos_token_id": end, "pad_token_id": end, "eos_token_id": end},
        {
            "alignment_heads": [[1, 0], [2, 1]],
            "begin_suppress_tokens": [vocabularies.BYTE_PAIRS.index("Ġ"), end],
            "suppress_tokens": [1, 2, 7, *range(start, token("notimestamps"))],
            "is_multilingual": True,
            "lang_to_id": {name: token(name[2:-2]) for name in vocabularies.WHISPER_LANGUAGES},
            "task_to_id": tasks,
            "max_initial_timestamp_index": 50,
            "max_length": 64,
            "no_timestamps_token_id": token("notimestamps"),
            "prev_sot_token_id": token("startofprev"),
        },
    )


_GPT2 = Recipe(
    "Generator",
    families.gpt2,
    vocabularies.gpt2,
    _config("gpt2", "GPT2LMHeadModel", activation_function="gelu_new", layer_norm_epsilon=1e-3)
    | {"n_embd": 39, "n_head": 3, "n_layer": 2, "n_positions": 128}
    | dict.fromkeys(["bos_token_id", "eos_token_id"], len(vocabularies.BYTE_PAIRS)),
)
_LLAMA = Recipe(
    "Generator",
    families.llama,
    vocabularies.llama,
    _config("llama", "LlamaForCausalLM", hidden_act="silu", rms_norm_eps=1e-3, rope_theta=500.0)
    | {"hidden_size": 60, "intermediate_size": 83, "num_hidden_layers": 2}
    | {"num_attention_heads": 6, "num_key_value_heads": 2, "max_position_embeddings": 128}
    | {"tie_word_embeddings": True, "bos_token_id": 1, "eos_token_id": 2},
)
# With these wavelengths, some frequencies are kept, one is blended and the rest are slowed.
_LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
_GEMMA2 = replace(_LLAMA, tensors=families.gemma2).configured(
    **_config("gemma2", "Gemma2ForCausalLM", hidden_act=None, head_dim=14, sliding_window=9),
    query_pre_attn_scalar=11,
    attn_logit_softcapping=1.5,
    final_logit_softcapping=8.0,
)
_GEMMA4 = replace(_LLAMA, tensors=families.gemma4).configured(
    **_config("gemma4_text", "Gemma4ForCausalLM", hidden_act=None, rope_theta=None),
    head_dim=10,
    global_head_dim=24,
    sliding_window=9,
    num_hidden_layers=4,
    layer_types=["sliding_attention", "full_attention"] * 2,
    num_kv_shared_layers=2,
    hidden_size_per_layer_input=7,
    vocab_size_per_layer_input=3 + len(vocabularies.BYTE_PAIRS),
)
_QWEN3 = replace(_LLAMA, tensors=families.qwen3).configured(
    **_config("qwen3", "Qwen3ForCausalLM", head_dim=14),
    rope_scaling={"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32},
)
_GPTJ = replace(_GPT2, tensors=families.gptj).configured(
    **_config("gptj", "GPTJForCausalLM", rotary_dim=6)
)
_BLOOM = Recipe(
    "Generator",
    families.bloom,
    vocabularies.llama,
    _config("bloom", "BloomForCausalLM", layer_norm_epsilon=1e-3)
    | {"hidden_size": 39, "n_head": 3, "n_layer": 2, "bos_token_id": 1, "eos_token_id": 2},
)
_MAMBA = Recipe(
    "Generator",
    families.mamba,
    vocabularies.gpt_neox,
    _config("mamba", "MambaForCausalLM", hidden_act="silu", layer_norm_epsilon=1e-3)
    | {"hidden_size": 37, "expand": 2, "state_size": 7, "num_hidden_layers": 2, "conv_kernel": 4}
    | {"time_step_rank": "auto", "use_bias": False, "use_conv_bias": True}
    | {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1},
)
_BERT = Recipe(
    "Encoder",
    families.bert,
    vocabularies.bert,
    _config("bert", "BertModel", **_BERT_SIZES, layer_norm_eps=1e-3)
    | {"max_position_embeddings": 128, "type_vocab_size": 2, "pad_token_id": 0},
)
_DISTILBERT = Recipe(
    "Encoder",
    families.distilbert,
    vocabularies.bert,
    _config("distilbert", "DistilBertForMaskedLM", activation="gelu", pad_token_id=0)
    | {"dim": 39, "hidden_dim": 67, "n_heads": 3, "n_layers": 2, "max_position_embeddings": 128},
    prefix="distilbert.",
)
_ROBERTA = Recipe(
    "Encoder",
    families.bert,
    vocabularies.roberta,
    _config("roberta", "RobertaForMaskedLM", **_BERT_SIZES, layer_norm_eps=1e-5)
    | {"max_position_embeddings": 130, "type_vocab_size": 1, "pad_token_id": 1},
    prefix="roberta.",
)

POOLING_MODES = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}

RECIPES = {
    "t5": _T5,
    "flan-t5": _T5.configured(feed_forward_proj="gated-gelu", tie_word_embeddings=False),
    "bart": _BART,
    "marian": _MARIAN,
    "whisper": whisper_recipe(),
    "whisper-128-mels": replace(whisper_recipe().configured(num_mel_bins=128), dtype="float16"),
    "gpt2": _GPT2,
    "gpt2-float16": replace(_GPT2.configured(n_inner=71), dtype="float16", prefix="transformer."),
    "llama": _LLAMA,
    "llama-untied": _LLAMA.configured(tie_word_embeddings=False),
    "llama-head-dim": _LLAMA.configured(head_dim=16),
    "llama-biases": _LLAMA.configured(attention_bias=True, mlp_bias=True),
    "llama-linear-rotary": _LLAMA.configured(rope_scaling={"type": "linear", "factor": 2.5}),
    "llama-llama3-rotary": _LLAMA.configured(rope_scaling=_LLAMA3_SCALING),
    "llama-rope-parameters": _LLAMA.configured(
        rope_theta=None, rope_parameters=_LLAMA3_SCALING | {"rope_theta": 300.0}
    ),
    "llama-bfloat16": replace(_LLAMA, dtype="bfloat16"),
    "llama-sharded": replace(_LLAMA, shards=3),
    "gemma2": _GEMMA2,
    "gemma4": _GEMMA4,
    "qwen3": _QWEN3,
    "gptj": _GPTJ,
    "bloom": _BLOOM,
    "mamba": _MAMBA,
    "mamba-biases": _MAMBA.configured(
        use_bias=True,
        use_conv_bias=False,
        conv_kernel=2,
        expand=4,
        time_step_rank=5,
        tie_word_embeddings=False,
    ),
    "bert": _BERT,
    "distilbert": _DISTILBERT,
    "roberta": _ROBERTA,
    "xlm-roberta": replace(
        _ROBERTA.configured(model_type="xlm-roberta", architectures=["XLMRobertaModel"]),
        tokenizer=vocabularies.xlm_roberta,
        prefix="",
    ),
    **{f"sentence-{mode}": replace(_BERT, pooling=(mode,)) for mode in POOLING_MODES},
    "sentence-joined": replace(_BERT, pooling=("cls", "max", "mean")),
    "sentence-normalize": replace(_ROBERTA, pooling=("mean",), modules=("Normalize",)),
    "sentence-dense": replace(_DISTILBERT, pooling=("cls",), modules=("Dense", "Normalize")),
    "sentence-short": replace(_BERT, pooling=("mean",), max_seq_length=9),
}
