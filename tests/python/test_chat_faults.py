"""Faulty chats and templates, constructs that aren't supported, and the limits."""

import contextlib
import random
import re

import pytest

import treadle
from support.chats import STYLES, write_tokenizer

CHAT = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return treadle.Tokenizer(write_tokenizer(tmp_path_factory.mktemp("chat"), chat_template="ok"))


@pytest.mark.parametrize(
    ("messages", "options", "complaint"),
    [
        ([], {}, "messages is empty"),
        ("Hi", {}, "messages must be a list"),
        (["Hi"], {}, "messages[0] must be a dict"),
        ([{"role": "user"}], {}, 'messages[0] has no "content"'),
        ([{"role": "", "content": ""}], {}, "messages[0] has an empty role"),
        ([{"role": "user", "content": ["Hi"]}], {}, 'messages[0]["content"] must be a string'),
        ([{"role": "user", "content": "\ud800"}], {}, "lone surrogate"),
        ([CHAT[0] | {"name": "Al"}], {}, "has the key 'name'"),
        (CHAT, {"chat_template": ""}, "chat_template is empty"),
        (CHAT, {"variables": "{}"}, "variables must be a dict"),
        (CHAT, {"variables": {"x": {1}}}, "only what JSON can"),
        (CHAT, {"variables": {"x": 2**63}}, "64-bit integer"),
        (CHAT, {"variables": {"messages": []}}, "an argument of its own"),
    ],
)
def test_a_faulty_argument_is_named(tokenizer, messages, options, complaint):
    with pytest.raises(treadle.ArgumentError, match=re.escape(complaint)):
        tokenizer.render_chat(messages, **options)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("{{ raise_exception('No ' ~ 1) }}", "No 1"),
        ("{{ absent.x }}", '"absent" is undefined'),
        ("{{ 'a' + 1 }}", '"+" can\'t take a string and an integer'),
        ("{{ 1 % 0 }}", "division by zero"),
        ("{{ 'a }}", "a string is not closed"),
        ("{% if 1 %}{% endfor %}", 'expected "endif", not "endfor"'),
        ("{% for x in [] %}", 'expected "endfor", not the end'),
        ("{% endif %}", '"endif" belongs to no open block'),
        ("{% set a, b = [1] %}", "expected 2 values to unpack"),
        ("{% set messages.x = 1 %}", "expected a namespace"),
    ],
)
def test_a_fault_in_a_template_is_named_with_its_line(tokenizer, source, complaint):
    with pytest.raises(treadle.ArgumentError, match=re.escape(f"line 3: {complaint}")):
        tokenizer.render_chat(CHAT, chat_template="{# a\n#}\n" + source)


@pytest.mark.parametrize(
    ("source", "construct"),
    [
        ("{% include 'other' %}", 'the tag "include"'),
        ("{% call f() %}{% endcall %}", 'the tag "call"'),
        ("{% for x in [] recursive %}{% endfor %}", "a recursive loop"),
        ("{{ 'a' | wordwrap }}", 'the filter "wordwrap"'),
        ("{{ 'a' is escaped }}", 'the test "escaped"'),
        ("{{ messages.append(1) }}", 'the method "append" of a list'),
        ("{{ cycler(1) }}", 'the function "cycler"'),
        ("{{ messages[0, 1] }}", "a subscript with a comma"),
        ("{{ '{:>4}'.format(1) }}", 'the format "{:>4}"'),
        ("{{ 2 ** 64 }}", "an integer of more than 64 bits"),
        ("{% set n = namespace() %}{% set n.n = n %}{{ n }}", "printing a namespace"),
        (
            "{% set n = namespace() %}{% for x in 'a' %}{% set n.x = loop %}{% endfor %}"
            "{{ n.x.last }}",
            "using a loop after the end of its block",
        ),
    ],
)
def test_an_unsupported_construct_is_named_with_its_line(tokenizer, source, construct):
    with pytest.raises(treadle.UnsupportedError, match=re.escape(f"line 2: {construct} is not")):
        tokenizer.render_chat(CHAT, chat_template="\n" + source)


def repeated(first, step, times, then=""):
    loop = f"{{% for _ in range({times}) %}}{{% set n.x = {step} %}}{{% endfor %}}"
    return f"{{% set n = namespace(x={first}) %}}{loop}{then}"


EXCESSES = {
    "size": ("a" * 300_000, "bytes in a template"),
    "name": ("{{ " + "a" * 300 + " }}", "bytes in a name"),
    "brackets": ("{{ " + "(" * 9999 + " }}", "brackets and blocks"),
    "signs": ("{{ " + "-" * 9999 + "1 }}", "brackets and blocks"),
    "blocks": ("{% if 1 %}" * 9999, "brackets and blocks"),
    "targets": ("{% set " + "(" * 9999 + " %}", "brackets and blocks"),
    "chain": ("{{ 1" + " + 1" * 9999 + " }}", "operations and calls"),
    "recursion": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "operations and calls"),
    "nesting": (repeated(1, "[n.x]", 9999), "lists and dicts"),
    "range": ("{{ range(10 ** 12) }}", "items in a range"),
    "doubling": (repeated("'a'", "n.x ~ n.x", 99), "bytes made in all"),
    "string": ("{{ 'a' * 9999 * 9999 }}", "bytes in a string"),
    "items": (repeated("[1]", "n.x + n.x", 99), "items in a list"),
    "output": ("{% for _ in range(9999) %}{{ 'a' * 99 * 99 }}{% endfor %}", "or the output"),
    "list": ("{{ [1] * 10 ** 15 }}", "bytes made in all"),
    "copies": (repeated("'a' * 1000 * 1000", "n.x ~ 1", 9999), "bytes made in all"),
    "loops": (
        "{% set r = range(99999) %}{% for _ in r %}{{ -1 in r }}{% endfor %}",
        "steps",
    ),
    "search": ("{{ 'a' * 1000 * 1000 ~ 'b' in 'a' * 1000 * 9000 }}", "steps"),
    "shared": (
        repeated("[1], y=[1]", "[n.x, n.x] %}{% set n.y = [n.y, n.y]", 90, "{{ n.x == n.y }}"),
        "steps",
    ),
}


@pytest.mark.parametrize("excess", EXCESSES)
def test_a_limit_that_is_exceeded_is_named(tokenizer, excess):
    source, unit = EXCESSES[excess]
    with pytest.raises(treadle.ArgumentError, match=rf"the limit of \d+ .*{unit}"):
        tokenizer.render_chat(CHAT, chat_template=source)


@pytest.mark.parametrize("style", STYLES)
def test_a_long_chat_is_within_the_limits(tokenizer, style):
    turns = [{"role": role, "content": "word " * 400} for role in ("user", "assistant")]
    assert len(tokenizer.render_chat(turns * 2000, chat_template=STYLES[style])) > 7_900_000


@pytest.mark.parametrize("style", STYLES)
def test_a_damaged_template_gives_text_or_an_error(tokenizer, style):
    generator = random.Random(style)
    pieces = re.findall(r"\w+|\s+|.", STYLES[style])
    for _ in range(1000):
        damaged = pieces.copy()
        for _ in range(generator.randint(1, 2)):
            damaged[generator.randrange(len(pieces))] = generator.choice(["", *pieces])
        with contextlib.suppress(treadle.ArgumentError, treadle.UnsupportedError):
            tokenizer.encode_chat(CHAT, chat_template="".join(damaged))
