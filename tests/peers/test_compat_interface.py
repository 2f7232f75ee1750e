"""`treadle.compat.ctranslate2` has the names, arguments, defaults and errors of `ctranslate2`."""

import ast
import inspect
import logging

import ctranslate2 as theirs
import numpy as np
import pytest

import treadle.compat.ctranslate2 as ours
from support.resources import data_path

# Its own modules, and the models that docs/ctranslate2.md lists as absent.
ABSENT = {"sys", "extensions", "logging", "version", "omnivoice", "SileroVAD"}
ABSENT_FAMILIES = ("Drama3", "OmniVoice")
WORD = list("آتزمون")


def public(owner):
    names = (name for name in dir(owner) if not name.startswith(("_", *ABSENT_FAMILIES)))
    return [name for name in names if name not in ABSENT]


def parameters(function):
    """Each one's name, kind and default, but for `self`. pybind11 puts them in the docstring."""
    if not inspect.isfunction(function):
        tree = ast.parse(f"def {function.__doc__.splitlines()[0]}: pass")
        for argument in ast.walk(tree):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        tree.body[0].returns = None
        scope = {}
        exec(compile(tree, "<signature>", "exec"), scope)
        function = scope[tree.body[0].name]
    listed = inspect.signature(function).parameters.values()
    own = ("self", "translator", "generator", "cls")
    return [(each.name, each.kind, each.default) for each in listed if each.name not in own]


def members():
    for their_module, our_module in ((theirs, ours), (theirs.models, ours.models)):
        for name in set(public(their_module)) - {"converters", "specs", "models"}:
            yield name, getattr(their_module, name), getattr(our_module, name)


def test_every_function_and_method_has_the_same_signature():
    compared = set()
    for name, their_member, our_member in members():
        if not inspect.isclass(their_member):
            assert parameters(our_member) == parameters(their_member), name
            continue
        is_model = hasattr(their_member, "unload_model")
        for attribute in public(their_member) + ["__init__"] * is_model:
            if callable(their_method := getattr(their_member, attribute)):
                our_method = getattr(our_member, attribute)
                our_method = getattr(our_method, "__func__", our_method)
                assert parameters(our_method) == parameters(their_method), f"{name}.{attribute}"
                compared.add(f"{name}.{attribute}")
    assert {"Translator.translate_file", "Generator.generate_tokens", "Whisper.align"} < compared


def test_every_class_has_the_same_attributes():
    for name, their_class, our_class in members():
        if hasattr(their_class, "__members__"):
            assert {key: member.value for key, member in our_class.__members__.items()} == {
                key: member.value for key, member in their_class.__members__.items()
            }
        elif inspect.isclass(their_class):
            fields = getattr(our_class, "__dataclass_fields__", {})
            assert set(public(their_class)) == {*public(our_class), *fields}, name


def outcome(action, *arguments):
    """The value, or the kinds of built-in exception."""
    kinds = (TypeError, ValueError, RuntimeError, AttributeError, IndexError)
    try:
        return action(*arguments)
    except kinds as error:
        return {kind for kind in kinds if isinstance(error, kind)}


@pytest.fixture(scope="module")
def folder():
    return str(data_path("ctranslate2/v2/aren-transliteration"))


MISTAKES = [
    "m.Translator('/no/such/model')",
    "m.Translator(None)",
    "m.Translator(folder, 'tpu')",
    "m.Translator(folder, device_index=1)",
    "m.Translator(folder, compute_type='int7')",
    "m.Translator(folder, inter_threads=-1)",
    "m.Translator(folder, files=[])",
    "m.Translator(folder, files={'model.bin': 5})",
    "m.Translator(folder, files={})",
    "m.Translator(folder, files={'model.bin': b'\\2\\0\\0\\0'})",
    "m.Generator(folder)",
    "m.Encoder(folder)",
    "m.get_supported_compute_types('tpu')",
    "m.set_log_level(7)",
    "m.set_random_seed('seed')",
    "t.translate_batch('text')",
    "t.translate_batch(['text'])",
    "t.translate_batch([[1, 2]])",
    "t.translate_batch(iter([WORD]))",
    "t.translate_batch([WORD, WORD], [['a']])",
    "t.translate_batch([WORD], beam=2)",
    "t.translate_batch([WORD], beam_size=0)",
    "t.translate_batch([WORD], beam_size=-1)",
    "t.translate_batch([WORD], beam_size=2.5)",
    "t.translate_batch([WORD], beam_size=None)",
    "t.translate_batch([WORD], patience=0)",
    "t.translate_batch([WORD], num_hypotheses=0)",
    "t.translate_batch([WORD], num_hypotheses=3)",
    "t.translate_batch([WORD], num_hypotheses=2, beam_size=1)",
    "t.translate_batch([WORD], batch_type='lines')",
    "t.translate_batch([WORD], max_decoding_length=0)",
    "t.translate_batch([WORD], min_decoding_length=9, max_decoding_length=8)",
    "t.translate_batch([WORD], repetition_penalty=0)",
    "t.translate_batch([WORD], prefix_bias_beta=1)",
    "t.translate_batch([WORD], prefix_bias_beta=0.5, return_alternatives=True)",
    "t.translate_batch([WORD], return_alternatives=True, min_alternative_expansion_prob=2)",
    "t.translate_batch([WORD], sampling_topp=0)",
    "t.translate_batch([WORD], sampling_topp=1.5)",
    "t.translate_batch([WORD], end_token='word')",
    "t.translate_batch([WORD], suppress_sequences=[['word']])",
    "t.translate_batch([WORD], return_scores='yes')",
    "t.translate_batch([WORD], callback=print)",
    "t.translate_batch([WORD], beam_size=0, asynchronous=True)[0].result()",
    "t.score_batch([WORD, WORD], [['a']])",
    "t.translate_file('/no/such/file', '/dev/null')",
    "t.translate_file('/dev/null', '/no/such/folder/file')",
    "t.translate_file('/dev/null', '/dev/null', source_tokenize_fn=list)",
    "t.score_file('/dev/null', '/dev/null', '/dev/null', target_tokenize_fn=list)",
    "list(t.translate_iterable([WORD], max_batch_size=0))",
    "list(t.score_iterable([WORD], []))",
    "list(t.generate_tokens(WORD, max_decoding_length=0))",
    "(t.unload_model(), t.translate_batch([WORD]))",
    "m.StorageView.from_array([1])",
    "m.StorageView.from_array(np.zeros(2))",
    "m.StorageView.from_array(np.zeros((2, 3), 'f').T)",
    "m.StorageView.from_array(np.frombuffer(bytes(4), 'f'))",
    "m.StorageView.from_array(np.zeros(2, 'f')).to(m.DataType.int8)",
    "m.StorageView.from_array(np.zeros(2, 'f')).to('float16')",
    "m.StorageView.from_array(np.zeros(2, 'f')).__cuda_array_interface__",
    "m.StorageView.from_array(np.zeros(2, 'f')).to(m.DataType.bfloat16).__array_interface__",
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_raises_the_same_kind_of_error(folder, mistake):
    def attempt(module):
        names = {"m": module, "t": module.Translator(folder), "folder": folder}
        eval(mistake, globals() | names)
        return set()

    assert set() < outcome(attempt, theirs) <= outcome(attempt, ours)


@pytest.mark.parametrize(
    "values",
    [np.arange(8, dtype="f") / 3, np.ones((2, 3), "i"), np.array(3, "b"), np.ones((0, 2), "h")],
)
def test_a_storage_view_looks_the_same(values):
    def facts(module):
        view = module.StorageView.from_array(values)
        copy = view.to_device(module.Device.cpu)
        return [repr(view), view.dtype.name, view.shape, view.device, view.device_index, str(copy)]

    assert facts(ours) == facts(theirs)


def test_sixteen_bit_floats_round_alike():
    values = np.random.default_rng(0).standard_normal(1000).astype("f")

    def rounded(module, name):
        view = module.StorageView.from_array(values).to(getattr(module.DataType, name))
        return np.array(view.to(module.DataType.float32))

    for name in ("float16", "bfloat16"):
        np.testing.assert_array_equal(rounded(ours, name), rounded(theirs, name))


def test_a_model_and_the_module_describe_themselves_alike(folder):
    def facts(module):
        model = module.Translator(folder, "auto", inter_threads=2, compute_type={"cuda": "int8"})
        names = [name for name in public(model) if not callable(getattr(model, name))]
        module.set_log_level(logging.ERROR)
        level = module.get_log_level()
        module.set_log_level(logging.WARNING)
        found = [module.contains_model(folder), module.contains_model(folder + "/..")]
        return {name: getattr(model, name) for name in names}, level, found

    assert facts(ours) == facts(theirs)
    assert ours.get_supported_compute_types("cpu") >= theirs.get_supported_compute_types("cpu")
