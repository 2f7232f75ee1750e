"""Fine-tuning tiny models."""

import itertools
import json

import numpy as np
import pytest

import treadle
import treadle.array as xp
from support.adapters import WEIGHTS, randomize, read_floats
from support.measures import cosines, relative_error, token_log_probs
from support.subject import load

BATCH = [[5, 77, 9, 120, 33, 5, 64], [8, 3, 200], [90, 14, 6], [41]]
EVERY_MODULE = {
    "gpt2": "all-linear",
    "llama-biases": "all-linear",
    "mamba-biases": ["in_proj", "x_proj", "dt_proj", "out_proj"],
}

pytestmark = pytest.mark.filterwarnings("ignore:PEFT can't apply:treadle.Warning")
every_family = pytest.mark.parametrize("name", EVERY_MODULE)


@pytest.fixture(scope="module")
def gpt2(tiny_model):
    return tiny_model("gpt2")


def adapted(folder, name, **options):
    return randomize(treadle.LoraModel(folder, rank=3, targets=EVERY_MODULE[name], **options))


def generated_logits(folder, **options):
    generator = load("Generator", folder, **options)
    return np.concatenate([generator.logits(tokens) for tokens in BATCH])


def gradient_of(model):
    model.loss(BATCH).backward()
    return np.concatenate([np.asarray(leaf.grad).ravel() for leaf in model.parameters()])


def training_step(model, **options):
    optimizer = treadle.optim.Adam(model.parameters(), lr=0.02)

    def step(tokens):
        loss = model.loss(tokens, **options)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


@every_family
def test_a_new_adapter_changes_nothing(tiny_model, name):
    folder = tiny_model(name)
    assert relative_error(treadle.LoraModel(folder).logits(BATCH), generated_logits(folder)) < 1e-5


@pytest.mark.parametrize(
    ("name", "targets", "modules"),
    [
        ("gpt2", None, {"attn.c_attn"}),
        ("gpt2", "c_proj", {"attn.c_proj", "mlp.c_proj"}),
        ("gpt2", ["mlp.c_proj"], {"mlp.c_proj"}),
        ("llama", None, {"self_attn.q_proj", "self_attn.v_proj"}),
        ("mamba", None, {"mixer.in_proj", "mixer.x_proj"}),
    ],
)
def test_targets_choose_modules_by_their_names(tiny_model, name, targets, modules):
    names = [
        key for key, _ in treadle.LoraModel(tiny_model(name), targets=targets).named_parameters()
    ]
    assert {".".join(key.split(".")[-4:-2]) for key in names} == modules
    assert len(names) == 4 * len(modules)


@every_family
def test_it_learns_a_batch_and_generates_with_the_same_logits(tiny_model, tmp_path, name):
    folder = tiny_model(name)
    model = treadle.LoraModel(folder, targets=EVERY_MODULE[name])
    step = training_step(model)
    losses = [step(BATCH).item() for _ in range(50)]
    assert losses[0] > 4
    assert losses[-1] < 0.1
    model.save(tmp_path)
    logits = generated_logits(folder, adapter=tmp_path)
    assert relative_error(model.logits(BATCH), logits) < 1e-4
    assert logits[:6].argmax(1).tolist() == BATCH[0][1:]


@pytest.mark.parametrize("targets", [["q_proj", "v_proj"], ["k_proj", "gate_proj"], ["up_proj"]])
def test_an_update_reaches_its_own_part_of_a_stacked_matrix(tiny_model, tmp_path, targets):
    folder = tiny_model("llama")
    model = randomize(treadle.LoraModel(folder, targets=targets))
    model.save(tmp_path)
    expected = generated_logits(folder, adapter=tmp_path)
    assert relative_error(model.logits(BATCH), expected) < 1e-5
    with treadle.no_grad():
        assert relative_error(model.logits(BATCH), expected) < 1e-5


@every_family
def test_each_gradient_is_the_slope_of_the_loss(tiny_model, name):
    model = adapted(tiny_model(name), name)
    model.loss(BATCH).backward()
    with treadle.no_grad():
        for key, leaf in model.named_parameters():
            start, gradient = np.array(leaf), np.array(leaf.grad)
            slope, losses = np.linalg.norm(gradient), []
            for distance in (0.01, -0.01, 0):
                leaf[...] = start + distance * gradient / slope
                losses.append(model.loss(BATCH).item())
            assert (losses[0] - losses[1]) / 0.02 == pytest.approx(slope, rel=0.01, abs=2e-4), key


@every_family
@pytest.mark.parametrize(
    ("compute_type", "least"),
    [("float16", 0.999), ("bfloat16", 0.99), ("int16", 0.999), ("int8", 0.97), ("int4", 0.6)],
)
def test_gradients_through_packed_weights_point_the_same_way(tiny_model, name, compute_type, least):
    folder = tiny_model(name)
    packed = gradient_of(adapted(folder, name, compute_type=compute_type))
    assert least < cosines(packed, gradient_of(adapted(folder, name))) < 1


def test_a_converted_model_trains_as_its_original_does(gpt2, tmp_path):
    treadle.convert(gpt2, tmp_path, compute_type="int8")
    expected = gradient_of(adapted(gpt2, "gpt2", compute_type="int8"))
    assert np.array_equal(gradient_of(adapted(tmp_path, "gpt2")), expected)


def test_the_loss_is_the_weighted_mean_over_predicted_tokens(gpt2):
    model = adapted(gpt2, "gpt2")
    losses = -np.concatenate([token_log_probs(model.logits(ids), ids[1:]) for ids in BATCH[:3]])
    assert model.loss(BATCH).item() == pytest.approx(losses.mean(), rel=1e-5)
    weights = [[9, 0, 0, 1, 1, 2, 0.5], [9, 0, 3], [9, 1, 1], [9]]
    expected = np.average(losses, weights=[share for shares in weights for share in shares[1:]])
    assert model.loss(BATCH, weights).item() == pytest.approx(expected, rel=1e-5)
    assert model.loss(BATCH, np.zeros(14)).item() == 0


def test_tokens_may_be_lists_or_arrays(gpt2):
    model, pair = adapted(gpt2, "gpt2"), BATCH[1:3]
    expected = model.loss(pair).item()
    assert model.loss(np.array(pair, np.uint16)).item() == expected
    assert model.loss(xp.asarray(pair[0] + pair[1]), lengths=[3, 3]).item() == expected
    assert model.loss([np.array(tokens) for tokens in pair]).item() == expected


@every_family
def test_a_compiled_step_trains_as_an_eager_one_does(tiny_model, name):
    folder, options = tiny_model(name), {"lengths": [7, 3, 3, 1]}
    eager = training_step(adapted(folder, name), **options)
    compiled = treadle.compile(training_step(adapted(folder, name), **options))
    for shift in range(4):
        tokens = xp.asarray(list(itertools.chain(*BATCH))) + shift
        assert compiled(tokens).item() == pytest.approx(eager(tokens).item(), rel=2e-3)
    with pytest.raises(treadle.Error, match="1005"):
        compiled(xp.asarray(list(itertools.chain(*BATCH))) + 1000)


def test_dropout_acts_only_while_training(gpt2):
    model, expected = adapted(gpt2, "gpt2", dropout=0.5), adapted(gpt2, "gpt2").loss(BATCH).item()
    assert model.training
    assert len({expected, model.loss(BATCH).item(), model.loss(BATCH).item()}) == 3
    assert model.eval().loss(BATCH).item() == expected


def test_a_compiled_function_follows_the_switch_of_dropout(gpt2):
    model = adapted(gpt2, "gpt2", dropout=0.5)
    loss = treadle.compile(lambda: model.loss(BATCH).detach())
    assert loss().item() != loss().item()
    model.eval()
    assert loss().item() == loss().item() == pytest.approx(model.loss(BATCH).item(), rel=1e-5)
    model.train()
    assert loss().item() != loss().item()


def test_a_saved_adapter_resumes_to_the_bit(gpt2, tmp_path):
    model, folder = adapted(gpt2, "gpt2", alpha=5, dropout=0.25).eval(), tmp_path / "new/adapter"
    model.save(folder)
    config = json.loads((folder / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"], config["fan_in_fan_out"]) == (3, 5, True)
    resumed = treadle.LoraModel(gpt2, adapter=folder)
    assert resumed.loss(BATCH).item() != model.loss(BATCH).item(), "it forgot its dropout"
    assert np.array_equal(gradient_of(resumed.eval()), gradient_of(model))

    training_step(resumed)(BATCH)
    resumed.save(folder)
    assert sorted(path.name for path in folder.iterdir()) == ["adapter_config.json", WEIGHTS]
    assert json.loads((folder / "adapter_config.json").read_text()) == config
    saved = read_floats(folder / WEIGHTS)
    assert all(np.array_equal(saved[key], leaf) for key, leaf in resumed.named_parameters())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0}, "rank must be from 1"),
        ({"alpha": float("nan")}, "alpha must be finite"),
        ({"dropout": 1}, "dropout must be"),
        ({"targets": []}, "targets is empty"),
        ({"targets": ["c_attn", "q_proj"]}, '"q_proj" names no .* c_attn, c_fc, c_proj'),
        ({"targets": "lm_head"}, "names no linear module"),
        ({"rank": 4, "adapter": "saved"}, "come from the adapter"),
        ({"compute_type": "int3"}, "compute type"),
    ],
)
def test_wrong_options_are_named(gpt2, options, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        treadle.LoraModel(gpt2, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tokens": []}, "has 0 tokens"),
        ({"tokens": [[1, 2], []]}, "sequence 2 has 0 tokens"),
        ({"tokens": [1] * 129}, "takes 1 to 128"),
        ({"tokens": [[1], [2]]}, "no sequence has a second token"),
        ({"tokens": [1, 9999]}, "holds 9999"),
        ({"tokens": [1, -1]}, "holds -1"),
        ({"tokens": np.array([1, 2**32 + 1])}, "must stay within"),
        ({"tokens": np.ones(3)}, "must be integers"),
        ({"tokens": np.ones((0, 3), int)}, "no sequences"),
        ({"tokens": np.ones((2, 2, 2), int)}, r"\[2, 2, 2\]"),
        ({"tokens": "some text"}, "tokens must be"),
        ({"tokens": [1, 2, 3], "lengths": [2, 2]}, "add up to 4"),
        ({"tokens": [1, 2, 3], "weights": [1, 1]}, "there are 3 tokens"),
        ({"tokens": [[1, 2], [3]], "weights": [[1], [1, 1]]}, "the weights have the lengths"),
        ({"tokens": np.ones((2, 3), int), "weights": np.ones((3, 2))}, r"\[2, 2, 2\], and .*3\]"),
    ],
)
def test_wrong_batches_are_named(gpt2, arguments, message):
    with pytest.raises(treadle.ArgumentError, match=message):
        treadle.LoraModel(gpt2).loss(**arguments)


def test_only_language_models_are_taken_and_only_folders_written(tiny_model, gpt2, tmp_path):
    with pytest.raises(treadle.ArgumentError, match="can't generate"):
        treadle.LoraModel(tiny_model("bert"))
    (tmp_path / "file").write_text("kept")
    with pytest.raises(treadle.FileError, match="exists"):
        treadle.LoraModel(gpt2).save(tmp_path / "file")
    assert (tmp_path / "file").read_text() == "kept"


@pytest.mark.filterwarnings("default::treadle.Warning")
def test_a_target_that_peft_cannot_apply_gets_a_warning(tiny_model):
    with pytest.warns(treadle.Warning, match="PEFT can't apply an adapter on out_proj"):
        treadle.LoraModel(tiny_model("mamba"), targets="out_proj")
