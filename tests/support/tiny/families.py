"""Each family's tensors, named and shaped as in Transformers' checkpoints, from its config."""

import math

from support.tiny.vocabularies import Json
from support.tiny.weights import Weights


def t5(weights: Weights, config: Json) -> None:
    width, heads = config["d_model"], config["num_heads"]
    inner = heads * config["d_kv"]

    def attention(name: str) -> None:
        # T5 doesn't scale its attention scores.
        weights.linear(f"{name}.q", inner, width, bias=False, gain=0.5)
        weights.linear(f"{name}.k", inner, width, bias=False)
        weights.linear(f"{name}.v", inner, width, bias=False)
        weights.linear(f"{name}.o", width, inner, bias=False)

    def feed_forward(name: str) -> None:
        gated = config["feed_forward_proj"].startswith("gated")
        for part in ("wi_0", "wi_1") if gated else ("wi",):
            weights.linear(f"{name}.{part}", config["d_ff"], width, bias=False)
        weights.linear(f"{name}.wo", width, config["d_ff"], bias=False, gain=3)

    weights.table("shared", config["vocab_size"], width, scale=1)
    if not config.get("tie_word_embeddings", True):
        weights.table("lm_head", config["vocab_size"], width)
    stacks = {
        "encoder": (config["num_layers"], ["SelfAttention"]),
        "decoder": (config["num_decoder_layers"], ["SelfAttention", "EncDecAttention"]),
    }
    for stack, (layers, attentions) in stacks.items():
        bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
        weights.table(bias, config["relative_attention_num_buckets"], heads, scale=1.5)
        weights.norm(f"{stack}.final_layer_norm", width, bias=False)
        for layer in range(layers):
            for index, part in enumerate([*attentions, "DenseReluDense"]):
                name = f"{stack}.block.{layer}.layer.{index}"
                weights.norm(f"{name}.layer_norm", width, bias=False)
                (attention if part in attentions else feed_forward)(f"{name}.{part}")


def _bart_layers(weights: Weights, config: Json, *, key_bias: bool = True) -> None:
    width = config["d_model"]
    for stack in ("encoder", "decoder"):
        for layer in range(config[f"{stack}_layers"]):
            name = f"model.{stack}.layers.{layer}"
            for attention in ["self_attn"] + ["encoder_attn"] * (stack == "decoder"):
                for part, gain in (("q", 2), ("k", 1.3), ("v", 1), ("out", 0.7)):
                    bias = key_bias or part != "k"
                    projection = f"{name}.{attention}.{part}_proj"
                    weights.linear(projection, width, width, bias=bias, gain=gain)
                weights.norm(f"{name}.{attention}_layer_norm", width)
            weights.linear(f"{name}.fc1", config[f"{stack}_ffn_dim"], width)
            weights.linear(f"{name}.fc2", width, config[f"{stack}_ffn_dim"], gain=2)
            weights.norm(f"{name}.final_layer_norm", width)


def marian(weights: Weights, config: Json) -> None:
    weights.table("model.shared", config["vocab_size"], config["d_model"])
    weights.add("final_logits_bias", 1, config["vocab_size"], scale=0.5)
    _bart_layers(weights, config)


def bart(weights: Weights, config: Json) -> None:
    marian(weights, config)
    positions = config["max_position_embeddings"] + 2
    for stack in ("encoder", "decoder"):
        weights.table(f"model.{stack}.embed_positions", positions, config["d_model"])
        weights.norm(f"model.{stack}.layernorm_embedding", config["d_model"])


def whisper(weights: Weights, config: Json) -> None:
    width = config["d_model"]
    for name, channels in (("conv1", config["num_mel_bins"]), ("conv2", width)):
        scale = 2 / math.sqrt(3 * channels)
        weights.add(f"model.encoder.{name}.weight", width, channels, 3, scale=scale)
        weights.add(f"model.encoder.{name}.bias", width, scale=0.1)
    weights.table("model.encoder.embed_positions", config["max_source_positions"], width)
    weights.table("model.decoder.embed_positions", config["max_target_positions"], width, scale=1)
    weights.table("model.decoder.embed_tokens", config["vocab_size"], width)
    # As in a trained model, text is likelier than timestamps unless those are asked for.
    weights["model.decoder.embed_tokens.weight"][-1501:] *= 0.25
    weights.norm("model.encoder.layer_norm", width)
    weights.norm("model.decoder.layer_norm", width)
    _bart_layers(weights, config, key_bias=False)


def gpt2(weights: Weights, config: Json) -> None:
    width = config["n_embd"]
    inner = config.get("n_inner") or 4 * width
    weights.table("wte", config["vocab_size"], width)
    weights.table("wpe", config["n_positions"], width)
    weights.norm("ln_f", width)
    shapes = {
        "attn.c_attn": (3 * width, width),
        "attn.c_proj": (width, width),
        "mlp.c_fc": (inner, width),
        "mlp.c_proj": (width, inner),
    }
    for layer in range(config["n_layer"]):
        weights.norm(f"h.{layer}.ln_1", width)
        weights.norm(f"h.{layer}.ln_2", width)
        for part, shape in shapes.items():
            name = f"h.{layer}.{part}"
            weights.linear(name, *shape)
            weights[f"{name}.weight"] = weights[f"{name}.weight"].T.copy()


def llama(weights: Weights, config: Json) -> None:
    width, inner = config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim") or width // config["num_attention_heads"]
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    weights.table("model.embed_tokens", config["vocab_size"], width)
    if not config["tie_word_embeddings"]:
        weights.table("lm_head", config["vocab_size"], width)
    weights.norm("model.norm", width, bias=False)
    shapes = {
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    for layer in range(config["num_hidden_layers"]):
        name = f"model.layers.{layer}"
        weights.norm(f"{name}.input_layernorm", width, bias=False)
        weights.norm(f"{name}.post_attention_layernorm", width, bias=False)
        for part, shape in shapes.items():
            bias = config.get("mlp_bias" if part.startswith("mlp") else "attention_bias", False)
            weights.linear(f"{name}.{part}", *shape, bias=bias)


def gemma2(weights: Weights, config: Json) -> None:
    llama(weights, config)
    for layer in range(config["num_hidden_layers"]):
        for place in ("pre", "post"):
            name = f"model.layers.{layer}.{place}_feedforward_layernorm"
            weights.norm(name, config["hidden_size"], bias=False)


def qwen3(weights: Weights, config: Json) -> None:
    llama(weights, config)
    for layer in range(config["num_hidden_layers"]):
        for part in "qk":
            name = f"model.layers.{layer}.self_attn.{part}_norm"
            weights.norm(name, config["head_dim"], bias=False)


def gemma4(weights: Weights, config: Json) -> None:
    width, inner = config["hidden_size"], config["intermediate_size"]
    layers, narrow = config["num_hidden_layers"], config["hidden_size_per_layer_input"]
    weights.table("model.embed_tokens", config["vocab_size"], width)
    weights.table("model.embed_tokens_per_layer", config["vocab_size"], layers * narrow)
    weights.linear("model.per_layer_model_projection", layers * narrow, width, bias=False)
    weights.norm("model.per_layer_projection_norm", narrow, bias=False)
    weights.norm("model.norm", width, bias=False)
    for layer, kind in enumerate(config["layer_types"]):
        name = f"model.layers.{layer}"
        head = config["head_dim" if kind == "sliding_attention" else "global_head_dim"]
        queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
        shapes = {"self_attn.q_proj": (queries, width), "self_attn.o_proj": (width, queries)}
        shapes |= dict.fromkeys(["mlp.gate_proj", "mlp.up_proj"], (inner, width))
        shapes |= {"mlp.down_proj": (width, inner), "per_layer_input_gate": (narrow, width)}
        shapes |= {"per_layer_projection": (width, narrow)}
        # Gemma 4 doesn't scale its attention scores.
        weights.add(f"{name}.self_attn.q_norm.weight", head, scale=0.4)
        if layer < layers - config["num_kv_shared_layers"]:
            shapes |= dict.fromkeys(["self_attn.k_proj", "self_attn.v_proj"], (keys, width))
            weights.norm(f"{name}.self_attn.k_norm", head, bias=False)
        for part, shape in shapes.items():
            weights.linear(f"{name}.{part}", *shape, bias=False)
        for place in ("input", "post_attention", "pre_feedforward", "post_feedforward"):
            weights.norm(f"{name}.{place}_layernorm", width, bias=False)
        weights.norm(f"{name}.post_per_layer_input_norm", width, bias=False)
        weights.add(f"{name}.layer_scalar", 1, scale=0.2)
        weights[f"{name}.layer_scalar"] += 1


def gptj(weights: Weights, config: Json) -> None:
    width = config["n_embd"]
    weights.table("transformer.wte", config["vocab_size"], width)
    weights.linear("lm_head", config["vocab_size"], width)
    weights.norm("transformer.ln_f", width)
    for layer in range(config["n_layer"]):
        name = f"transformer.h.{layer}"
        weights.norm(f"{name}.ln_1", width)
        for part in ("q", "k", "v", "out"):
            weights.linear(f"{name}.attn.{part}_proj", width, width, bias=False)
        weights.linear(f"{name}.mlp.fc_in", 4 * width, width)
        weights.linear(f"{name}.mlp.fc_out", width, 4 * width)


def bloom(weights: Weights, config: Json) -> None:
    width = config["hidden_size"]
    weights.table("word_embeddings", config["vocab_size"], width)
    weights.norm("word_embeddings_layernorm", width)
    weights.norm("ln_f", width)
    for layer in range(config["n_layer"]):
        name = f"h.{layer}"
        weights.norm(f"{name}.input_layernorm", width)
        weights.linear(f"{name}.self_attention.query_key_value", 3 * width, width)
        weights.linear(f"{name}.self_attention.dense", width, width)
        weights.norm(f"{name}.post_attention_layernorm", width)
        weights.linear(f"{name}.mlp.dense_h_to_4h", 4 * width, width)
        weights.linear(f"{name}.mlp.dense_4h_to_h", width, 4 * width)


def mamba(weights: Weights, config: Json) -> None:
    width, size = config["hidden_size"], config["state_size"]
    channels = config["expand"] * width
    rank = config["time_step_rank"]
    rank = math.ceil(width / 16) if rank == "auto" else rank
    weights.table("backbone.embeddings", config["vocab_size"], width)
    if not config.get("tie_word_embeddings", True):
        weights.table("lm_head", config["vocab_size"], width)
    weights.norm("backbone.norm_f", width, bias=False)
    for layer in range(config["num_hidden_layers"]):
        weights.norm(f"backbone.layers.{layer}.norm", width, bias=False)
        name = f"backbone.layers.{layer}.mixer"
        weights.linear(f"{name}.in_proj", 2 * channels, width, bias=config["use_bias"])
        weights.add(f"{name}.conv1d.weight", channels, 1, config["conv_kernel"], scale=0.5)
        if config["use_conv_bias"]:
            weights.add(f"{name}.conv1d.bias", channels, scale=0.2)
        weights.linear(f"{name}.x_proj", rank + 2 * size, channels, bias=False)
        weights.linear(f"{name}.dt_proj", channels, rank)
        # Short time steps, so that the state remembers tokens from far back.
        weights[f"{name}.dt_proj.bias"] -= 2
        weights.add(f"{name}.A_log", channels, size, scale=1.2)
        weights.add(f"{name}.D", channels, scale=0.5)
        weights.linear(f"{name}.out_proj", width, channels, bias=config["use_bias"])


def _bert_embeddings(weights: Weights, config: Json, width: int) -> None:
    weights.table("embeddings.word_embeddings", config["vocab_size"], width)
    weights.table("embeddings.position_embeddings", config["max_position_embeddings"], width)
    weights.norm("embeddings.LayerNorm", width)


def bert(weights: Weights, config: Json) -> None:
    width, inner = config["hidden_size"], config["intermediate_size"]
    _bert_embeddings(weights, config, width)
    weights.table("embeddings.token_type_embeddings", config["type_vocab_size"], width)
    for layer in range(config["num_hidden_layers"]):
        name = f"encoder.layer.{layer}"
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            weights.linear(f"{name}.attention.{part}", width, width)
        weights.norm(f"{name}.attention.output.LayerNorm", width)
        weights.linear(f"{name}.intermediate.dense", inner, width)
        weights.linear(f"{name}.output.dense", width, inner)
        weights.norm(f"{name}.output.LayerNorm", width)


def distilbert(weights: Weights, config: Json) -> None:
    width, inner = config["dim"], config["hidden_dim"]
    _bert_embeddings(weights, config, width)
    for layer in range(config["n_layers"]):
        name = f"transformer.layer.{layer}"
        for part in ("q", "k", "v", "out"):
            weights.linear(f"{name}.attention.{part}_lin", width, width)
        weights.norm(f"{name}.sa_layer_norm", width)
        weights.linear(f"{name}.ffn.lin1", inner, width)
        weights.linear(f"{name}.ffn.lin2", width, inner)
        weights.norm(f"{name}.output_layer_norm", width)
