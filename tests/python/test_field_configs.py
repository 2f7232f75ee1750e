"""What configs mean, and what is refused."""

import copy
import json
import pickle

import numpy as np
import pytest

import treadle
from support.field_cases import SAMPLE, composite, grid, mlp, on
from treadle import fields


def encoded(dims, config, x, params=None, **options):
    field = fields.Field(dims, None, config, **options)
    params = np.arange(field.n_params, dtype=np.float32) if params is None else params
    return np.asarray(field(np.array(x, np.float32), params))


def network_inputs(dims, config, x):
    """Through a first matrix that is the identity."""
    field = fields.Field(dims, 16, {"encoding": config, "network": mlp(hidden=0)})
    params = np.concatenate([np.eye(16).ravel(), np.full(field.n_params - 256, 7)])
    return np.asarray(field(np.array(x), params.astype(np.float32)))


@pytest.mark.parametrize(
    ("config", "count"),
    [
        ({"per_level_scale": (1024 / 16) ** (1 / 15)}, 11_445_040),
        (
            {
                "base_resolution": 32,
                "per_level_scale": 1.5,
                "n_levels": 20,
                "log2_hashmap_size": 16,
            },
            2_555_904,
        ),
    ],
)
def test_grids_have_tiny_cuda_nns_parameter_counts(config, count):
    assert fields.Field(3, None, {"otype": "HashGrid"} | config).n_params == count


def test_the_defaults_are_one_blob_and_five_layers_of_128():
    assert fields.Field(3, 1, {}).n_params == 128 * 48 + 4 * 128 * 128 + 16 * 128


def test_parameters_start_within_their_bounds():
    def largest(activation):
        field = fields.Field(3, 1, {"encoding": grid(), "network": mlp(64, 2, activation)})
        pieces = np.split(np.asarray(field.initial_params()), np.cumsum([1024, 4096, 1024]))
        return [np.abs(piece).max() for piece in pieces]

    xavier = [(6 / 80) ** 0.5, (6 / 128) ** 0.5, (6 / 80) ** 0.5, 1e-4]
    assert largest("ReLU") == pytest.approx(xavier, rel=0.02)
    assert largest("Sine") == pytest.approx([30 / 16, *[(6 / 64) ** 0.5] * 2, 1e-4], rel=0.02)


def test_harmonics_start_with_the_known_four():
    found = encoded(3, {"otype": "SphericalHarmonics", "degree": 2}, [1, 0.75, 0.625])
    assert found == pytest.approx([0.2821, -0.4886 / 2, 0.4886 / 4, -0.4886], abs=1e-4)


def test_a_hash_level_of_resolution_65536_depends_on_every_coordinate():
    config = {"otype": "HashGrid", "n_levels": 1, "base_resolution": 65536}
    points = [[0.5, 0.5, 0.5], [0.25, 0.5, 0.5], [0.5, 0.25, 0.5], [0.5, 0.5, 0.25]]
    assert len(set(encoded(3, config, points)[:, 0])) == 4
    before = encoded(3, config, points, legacy_indexing=True)[:, 0]
    assert before[0] == before[3] != before[1]


def test_padding_follows_the_features():
    x = [0.1, 0.5, 0.8]
    blob = {"otype": "OneBlob", "n_bins": 4}
    assert network_inputs(3, blob, x).tolist() == [*encoded(3, blob, x), 1, 1, 1, 1]
    assert network_inputs(3, grid(), x) == pytest.approx([7] * 8 + [0] * 8)
    harmonics = {"otype": "SphericalHarmonics", "degree": 3}
    assert network_inputs(3, harmonics, x).tolist() == [1] * 7 + encoded(3, harmonics, x).tolist()


def test_a_grid_in_a_composite_starts_on_its_alignment():
    config = composite(on(1, {"otype": "Identity"}), grid(n_levels=1, n_features_per_level=4))
    assert network_inputs(3, config, [0.25, 0, 0]) == pytest.approx(
        [0.25, 1, 1, 1] + [7] * 4 + [0] * 8
    )


def test_max_level_zeroes_the_fine_levels_and_their_gradients():
    field = fields.Field(3, None, grid())
    x = np.random.default_rng(0).random((50, 3))
    for dtype in (np.float32, np.float64):
        params, mask = np.ones(field.n_params, dtype), np.array([1] * 4 + [0] * 4, dtype)
        coarse = pickle.loads(pickle.dumps(field.with_max_level(0.25)))
        assert np.array_equal(coarse(x, params), np.asarray(field(x, params)) * mask)
        ones = np.ones((50, 8))
        expected = field.gradients(x, params, ones * mask)[1]
        assert np.array_equal(coarse.gradients(x, params, ones)[1], expected)


def test_layers_hold_one_flat_parameter_and_take_any_leading_axes():
    layer = fields.Network(3, 2, mlp(), seed=4)
    x = np.random.default_rng(0).random((4, 5, 3))
    assert [(name, p.shape) for name, p in layer.named_parameters()] == [("params", (512,))]
    assert np.array_equal(layer(x), np.asarray(layer(x.reshape(20, 3))).reshape(4, 5, 2))
    assert np.array_equal(copy.deepcopy(layer)(x[0, 0]), layer(x)[0, 0].detach())
    assert layer(x[:0]).shape == (0, 5, 2)
    assert fields.Encoding(3, {"otype": "Empty"})(x).shape == (4, 5, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_may_be_a_file_with_comments_and_names_in_any_case(tmp_path, encoding):
    text = "// a sample\r\n" + json.dumps(SAMPLE).replace("HashGrid", "hashgrid") + "\r\n/* end */"
    (tmp_path / "config é.json").write_text(text, encoding)
    trainer = fields.Trainer(2, 3, tmp_path / "config é.json")
    assert np.array_equal(trainer.params, fields.Trainer(2, 3, SAMPLE).params)
    assert fields.Field(2, 3, text).n_params == trainer.field.n_params


@pytest.mark.parametrize("part", ["encoding", "network", "loss", "optimizer"])
def test_an_unknown_key_warns_and_an_unknown_type_lists_the_known(part):
    with pytest.warns(treadle.Warning, match='"n_nuerons" is ignored; .* takes .*otype'):
        fields.Trainer(1, 1, {part: {"n_nuerons": 3}})
    known = {
        "encoding": "OneBlob",
        "network": "CutlassMLP",
        "loss": "SMAPE",
        "optimizer": "Shampoo",
    }
    with pytest.raises(treadle.FormatError, match=f'"Nope", which is none of .*{known[part]}'):
        fields.Trainer(1, 1, {part: {"otype": "Nope"}})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"encoding": {"otype": "DenseGrid", "per_level_scale": 2}}, r"asks for \d+ parameters"),
        ({"encoding": grid(n_levels=40, per_level_scale=2)}, "level 30 a resolution"),
        ({"encoding": grid(per_level_scale=0)}, "must be above 0"),
        ({"encoding": grid(n_levels=129)}, "from 1 to 128, not 129"),
        ({"encoding": grid(n_features=8)}, "together with"),
        ({"encoding": grid(n_features_per_level=3)}, "1, 2, 4 or 8"),
        ({"encoding": grid(log2_hashmap_size="19")}, 'must be a 64-bit integer, not "19"'),
        ({"encoding": grid(hash="Rng")}, "none of CoherentPrime"),
        ({"encoding": {"otype": "Empty"}}, "gives the network no inputs"),
        ({"encoding": {"otype": "NRC"}}, "8 dimensions or more, not 3"),
        ({"encoding": {"n_bins": 65536}}, "more than 65536 columns"),
        ({"encoding": composite()}, "must be a list of encodings"),
        ({"encoding": composite({}, {})}, "may be left out once"),
        ({"encoding": composite(on(2, {}), on(2, {}))}, "encodes 4 dimensions, but has 3"),
        ({"encoding": composite(on(2, {}, 2))}, "from 0 to 1, not 2"),
        ({"encoding": composite(on(2, {}), {}, reduction="Sum")}, "not of 32 and 16"),
        ({"encoding": composite(*[on(3, grid(), 0)] * 2000)}, "over 4096 encodings and levels"),
        ({"encoding": []}, "must be an object"),
        ({"network": mlp(16384, 200)}, "and the limit is 2"),
        ({"network": mlp(-1)}, "from 1 to 16384"),
        ({"loss": {"otype": "RelativeL2Luminance"}}, "3 outputs or more, not 1"),
        ({"optimizer": {"beta1": 1}}, "must be below 1"),
        ("{", "not valid JSON"),
    ],
)
def test_a_faulty_config_is_refused_with_its_cause(config, message):
    with pytest.raises(treadle.FormatError, match=message):
        fields.Trainer(3, 1, config)


def test_an_optimizer_that_needs_absurd_memory_is_refused():
    config = {
        "encoding": {"otype": "HashGrid"},
        "optimizer": {"otype": "Average", "n_samples": 10**6},
    }
    with pytest.raises(treadle.OutOfMemoryError, match=r"need \d+\.\d GB, but this machine has"):
        fields.Trainer(3, 1, config)


def test_operands_of_the_wrong_shape_are_refused():
    trainer = fields.Trainer(2, 1, {"network": mlp()})
    x = np.zeros((4, 2))
    for call, message in [
        (lambda: trainer(x.T), r"inputs must be \[\.\.\., 2\], not float64 \[2, 4\]"),
        (lambda: trainer.step(x, x[:3, :1]), r"inputs are \[4, 2\], but the targets are \[3, 1\]"),
        (lambda: trainer.step(x[:0], x[:0, :1]), "no samples"),
        (lambda: trainer.accumulate(x), "either targets"),
        (trainer.update, "no batch has come"),
        (lambda: trainer.field(x, x), r"parameters must be \[768\]"),
        (lambda: fields.Field(0, 1, {}), "input_dims must be from 1"),
        (lambda: fields.Field(1, 1, {}, precison="float32"), "no option 'precison'"),
        (lambda: fields.loss("L2", x, x.T), "need one shape"),
    ]:
        with pytest.raises(treadle.ArgumentError, match=message):
            call()
