"""Chat templates give the text that Jinja2 gives, and are found in a model's files."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jinja2
import pytest

import treadle
from support.chats import STYLES, WORDS, random_chat, render_with_jinja2, write_tokenizer

CHAT = [{"role": "user", "content": "Hi"}]
TOOLS = [{"name": "add", "about": "a < b, é", "takes": {"y": [1, 2.0], "x": {}}, "returns": None}]
VARIABLES = {
    "s": " Straße, ÉTÉ\tΟΔΟΣ 日本🙂 it's\n",
    "n": [3, 1, 2, 1],
    "d": {"b": 1, "A": [None, True, 0.5], "items": 'x"\x01\x7f'},
    "people": [{"name": "bo", "age": 7}, {"name": "Al", "age": 7}, {"name": "Cy", "age": 3}],
}

EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, -7 // 2, -7 % 3, 7 % -3, 7.5 // -2, -7.5 % 2, 2 ** 3 ** 2, 2 ** -1, -2 ** 2
1e16, 1e15, 1.5e-5, 0.0001, 1_000, 0x1F, 0b11, 0o17, 100.0, -0.0, 0.1 + 0.2, true + 1, +true
1 < 2 < 2, 1 == 1.0, [1] == (1,), 'a' < 'b', [1, 2] <= [1], 2 not in n, not 1 in n, u == u
0 or 'x', 1 and [], none or none, 1 if u, 1 if 0 else 2 if 0 else 3, 1 ~ none ~ u, 2 * 3 ~ 4
'a' 'b', '\x41\u00e9\U0001F642\101\q\0', "it's", 'ab' * 2, 2 * [0], (1,) + (2,), (), {1: {2: 3}}
s, d, [s], s[3], s[-3], s[99], s[2:6], s[::-1], s[-2::-3], s[1::4], s[5:2], n[-9:9], n[::-2], n.0
d.b, d['items'], d.items() | list, d.keys() | list, d.values() | list, d.get('z'), d.get('z', 1)
s.strip(), s.lstrip(' S'), s.rstrip('\ns'), s.split(), s.split(None, 1), s.rsplit(None, 2)
s.split('t'), s.rsplit('t', 1), s.split(sep=' ', maxsplit=0), 'a\r\nb\n\nc\x0b'.splitlines()
s.upper(), s.lower(), s.title(), s.capitalize(), s | title, s | capitalize, 'ßﬁ ǆ'.title()
s.find('🙂'), s.rfind('t'), s.find('t', 3, -1), s.index('É'), s.count('t'), s.count(''), s.find('q')
s.startswith((' S', 'x')), s.endswith('\n'), s.startswith('t', 2), ''.startswith('', 1)
s.replace('t', '日'), s.replace('', '-', 9), 'é'.replace('', '-'), s | replace('t', 1, 1)
s.partition('t'), s.rpartition('t'), s.rpartition('q'), s.removeprefix(' '), s.removesuffix('\n')
'12'.isdigit(), ''.isalpha(), 'é1'.isalnum(), ' \x1f'.isspace(), 'a1'.islower(), 'É' is upper
'-'.join(d), '{} {{{}}}'.format(1, 'a'), '{1}{x}'.format(0, n, x=2), '%s %d%%' % ('a', 2)
'%s!' | format(n), n.count(1), n.index(2), d.copy(), s | length, u | length, d | count, s | list
n | first, s | last, [] | first, d | first, n | reverse | list, s | reverse, n | join(', ')
n | sort, n | sort(reverse=true), n | unique | list, n | min, n | max, n | sum, [] | max
people | sort(attribute='age', reverse=true), people | sort(attribute='name'), d | dictsort
people | map(attribute='name') | map('upper') | list, people | map(attribute='x', default=0) | list
people | selectattr('age', 'gt', 3) | join('+', 'name'), people | rejectattr('x') | list | length
n | select('odd') | list, n | reject('in', [1]) | list, none | select | list, 1 if [] | select
d | items | list, u | items | list, people | sum('age'), people | max(attribute='name')
u | default(1), none | default(1), '' | d(1, true), none | string, u | trim, 'xax' | trim('x')
' 4 ' | int, '4.7' | int, 'x' | int(9), -4.7 | int, '1e3' | float, none | float, -3 | abs
2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), 3 | round, range(5, 0, -2) | list
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent('> ', first=true)
[s | e, '<' + ('<' | safe) + '<', '<' ~ ('<' | safe), '<' | e | e] | join
range(*n[1:3]) | list, dict(z=0, **d), n | join(**{'d': '-'})
d | tojson, d | tojson(indent=2), s | tojson(ensure_ascii=true), {1: (), none: 2} | tojson(indent=0)
d | tojson(sort_keys=true, separators=(',', ':')), dict(d, b=2), dict([(1, 2)]), namespace(a=1).a
u is defined, u is iterable, d is sequence, s is iterable, 1 is iterable, d is mapping, u is none
true is number, true is integer, 1 is true, 1.0 is float, 6 is divisibleby 3, 1 is not even
false is sameas false, 0 is sameas false, 1 is in n, range is callable, none.x is undefined
bos_token, pad_token is defined, tools, documents, strftime_now('%Y %% %-m') | length > 6
""".strip().splitlines()

STATEMENTS = [
    "{% for x in n %}{{ [loop.index, loop.revindex0, loop.last, loop.length] }}{% endfor %}",
    "{% for x in n %}{{ loop.previtem }}{{ loop.cycle('a', 'b') }}{{ loop.nextitem }}{% endfor %}",
    "{% for x in n if x > 1 %}{{ x }}/{{ loop.length }}{% else %}none{% endfor %}",
    "{% for x in u %}{% else %}none{% endfor %}{% for x in n %}{% break %}{% else %}!{% endfor %}",
    "{% for x in n %}{% if x == 1 %}{% continue %}{% endif %}{{ x }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{{ b }}{{ a }}{% endfor %}",
    "{% set x = 1 %}{% for y in n %}{{ x }}{% set x = y %}{{ x }}{% endfor %}{{ x }}{{ y }}",
    "{% set k = namespace(a=1) %}{% for x in n if k.a %}{% set k.a = x > 1 %}{{ x }}{% endfor %}",
    "{% for x in n %}{% set o = loop %}{% for y in 'ab' %}{{ o.index }}{% endfor %}{% endfor %}",
    "{% macro f(a, b=a ~ '!', c=2) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ f(1, c=3) }}{{ f() }}",
    "{% macro f(k) %}{{ k ~ f(k - 1) if k }}{{ late }}{% endmacro %}{% set late = 0 %}{{ f(30) }}",
    "{% macro f() %}{{ x }}{% endmacro %}{% for x in n %}{{ f() }}{% endfor %}",
    "{% set t | upper | trim %} a{% set inner = 1 %} {% endset %}{{ t }}{{ inner }}",
    "{% filter upper %}a{% endfilter %}{% with n = 1, m = n %}{{ n }}{{ m }}{% endwith %}{{ n }}",
    "a\n  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "{% if 0 %}a{% elif u %}b{% elif 1: %}c{% else %}d{% endif %}{{ '}}' }}{{ {1: {}}}}\r\n\n",
    "{% if false %}{{ 1 | no_such_filter }}{% endif %}{% set strip = s.strip %}{{ strip() }}",
]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return treadle.Tokenizer(write_tokenizer(tmp_path_factory.mktemp("chat")))


def check(tokenizer, source, messages=CHAT, prompt=True, variables=VARIABLES):
    expected = render_with_jinja2(
        source, messages=messages, add_generation_prompt=prompt, **variables
    )
    options = {"add_generation_prompt": prompt, "chat_template": source, "variables": variables}
    assert tokenizer.render_chat(messages, **options) == expected, (source, messages)


@pytest.mark.parametrize("style", STYLES)
def test_each_style_gives_jinja2s_text_on_random_chats(tokenizer, style):
    generator = random.Random(style)
    rendered = 0
    for _ in range(200):
        messages = random_chat(generator, [*WORDS, "<think>", "</think>", "<|im_end|>"])
        variables = generator.choice([{}, {"enable_thinking": False}, {"tools": TOOLS}])
        try:
            check(tokenizer, STYLES[style], messages, generator.random() < 0.7, variables)
            rendered += 1
        except jinja2.TemplateError as error:
            with pytest.raises(treadle.ArgumentError, match=str(error)):
                tokenizer.render_chat(messages, chat_template=STYLES[style])
    assert rendered > 150


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("expressions", EXPRESSIONS)
def test_expressions_have_jinja2s_values(tokenizer, expressions):
    check(tokenizer, "{{ [" + expressions + "] }}")


@pytest.mark.parametrize("source", STATEMENTS)
def test_statements_give_jinja2s_text(tokenizer, source):
    check(tokenizer, source)


def test_white_space_around_random_tags_is_jinja2s(tokenizer):
    generator = random.Random(0)

    def tag(opener, inside, closer):
        closings = ["", "", "-"] if closer == "}}" else ["", "", "-", "+"]
        gap = "".join(generator.choices([" ", "\t", "\n", "\r\n", "a", "\u00a0"], k=3))
        left, right = generator.choice(["", "", "-", "+"]), generator.choice(closings)
        return f"{opener}{left} {inside} {right}{closer}{gap[: generator.randrange(4)]}"

    kinds = [("{{", "1", "}}"), ("{#", "note", "#}"), ("{%", "set x = 1", "%}")]
    for _ in range(500):
        tags = [tag(*kind) for kind in generator.choices(kinds, k=4)]
        check(tokenizer, generator.choice(["", " ", "\n "]) + "".join(tags))


def test_random_slices_and_searches_count_characters(tokenizer):
    generator = random.Random(0)
    source = (
        "{{ [s[a:b:c], (s | list)[a:b:c], s[c], s.find(t, a, b), s.rfind(t, a, b),"
        " s.count(t, a, b), s.endswith(t, a, b), s.replace(t, '-', c), s.strip(t),"
        " s.split(t or none, c), s.rsplit(t or none, c)] }}"
    )
    for _ in range(1000):
        s, t = ("".join(generator.choices("aé🙂 ", k=generator.randrange(k))) for k in (9, 3))
        a, b = generator.choices([None, *range(-9, 10)], k=2)
        c = generator.choice([-3, -2, -1, 1, 2, 3])
        check(tokenizer, source, variables={"s": s, "t": t, "a": a, "b": b, "c": c})


NAMED = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "named"}]


@pytest.mark.parametrize(
    ("setting", "files", "expected"),
    [
        ("{{ eos_token }}", [], "</s>"),
        (NAMED, ["chat_template.json"], "named"),
        (None, ["chat_template.json"], "older"),
        ("setting", ["chat_template.json", "chat_template.jinja"], "file"),
    ],
)
def test_the_template_comes_from_the_first_file_that_has_one(tmp_path, setting, files, expected):
    contents = {"chat_template.json": json.dumps({"chat_template": "older"})}
    for name in files:
        (tmp_path / name).write_text(contents.get(name, "file\n"))
    tokenizer = treadle.Tokenizer(write_tokenizer(tmp_path, chat_template=setting))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(tokenizer.render_chat, [CHAT] * 16)) == {expected}


@pytest.mark.parametrize(
    ("setting", "error", "message"),
    [
        (None, treadle.ArgumentError, "has no chat template"),
        (NAMED[:1], treadle.ArgumentError, 'is named "default"'),
        (7, treadle.FormatError, '"chat_template" must be a string'),
        ("\n{% if %}", treadle.ArgumentError, "tokenizer_config.json: chat_template, line 2"),
    ],
)
def test_a_faulty_template_stops_only_chats_that_use_it(tmp_path, setting, error, message):
    tokenizer = treadle.Tokenizer(write_tokenizer(tmp_path, chat_template=setting))
    for _ in range(2):
        with pytest.raises(error, match=message):
            tokenizer.encode_chat(CHAT)
    assert tokenizer.render_chat(CHAT, chat_template="{{ messages[0].content }}") == "Hi"


def test_a_converted_model_keeps_its_template(tiny_model, tmp_path):
    original = Path(tiny_model("llama"))
    (original / "chat_template.jinja").write_text("{{ messages[0].content }}!")
    treadle.convert(original, tmp_path)
    assert treadle.Tokenizer(tmp_path).render_chat(CHAT) == "Hi!"
