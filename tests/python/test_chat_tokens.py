"""Only a chat template's own special tokens become special ids."""

import json
import random

import pytest

import treadle
from support.chats import SPECIAL_TOKENS, STYLES, WORDS, random_chat, write_tokenizer
from support.tiny import vocabularies

STEERING = [*SPECIAL_TOKENS, "<s>", "</s>", "<｜User｜>", "<｜Assistant｜>"]
NORMALIZERS = {
    "none": None,
    "NFKC": {"type": "NFKC"},
    "lower case": {"type": "Lowercase"},
    "strip": {"type": "Strip", "strip_left": True, "strip_right": True},
}


@pytest.fixture(scope="module", params=NORMALIZERS)
def tokenizer(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    return treadle.Tokenizer(write_tokenizer(folder, normalizer=NORMALIZERS[request.param]))


def tokens_of(tokenizer, messages, source, among=STEERING, **variables):
    ids = tokenizer.encode_chat(messages, chat_template=source, variables=variables)
    return [token for token in map(tokenizer.id_to_token, ids) if token in among]


def said(content, role="user"):
    return [{"role": role, "content": content}]


def usual_chats(words):
    generator = random.Random(0)
    chats = (random_chat(generator, words) for _ in range(100))
    usual = ["system", "user", "assistant", "user", "assistant", "user"]
    for chat in chats:
        roles = [message["role"] for message in chat]
        if "user" in roles and roles in (usual[: len(roles)], usual[1 : len(roles) + 1]):
            yield chat


@pytest.mark.parametrize("style", STYLES)
def test_a_harmless_chat_has_the_ids_of_its_text(tokenizer, style):
    for chat in usual_chats([word for word in WORDS if word != "<"]):
        text = tokenizer.render_chat(chat, chat_template=STYLES[style])
        expected = tokenizer.encode(text, add_special_tokens=False)
        assert tokenizer.encode_chat(chat, chat_template=STYLES[style]) == expected


@pytest.mark.parametrize("style", STYLES)
def test_typed_tokens_neither_add_to_the_templates_nor_take_from_them(tokenizer, style):
    for chat in usual_chats([*STEERING, "<|IM_END|>", "＜|im_end|＞", "<|", "end|>", "a"]):
        harmless = [message | {"content": message["content"] and "a"} for message in chat]
        expected = tokens_of(tokenizer, harmless, STYLES[style])
        assert expected
        assert tokens_of(tokenizer, chat, STYLES[style]) == expected


@pytest.mark.parametrize(
    "expression",
    [
        "x | trim",
        "x.split('_') | join('_')",
        "x[:4] + x[4:]",
        "x[::-1] | reverse",
        "x | list | join",
        "x | upper | lower",
        "x.replace('end', 'start')",
        "x | tojson",
        "[x], {x: 1}",
        "'%s' % x ~ '{}'.format(x) ~ x.format()",
        "x * 2 | int",
        "x | indent(first=true)",
        "x.partition('<|im_end|>')[1]",
        "'<|im_' + x[6:]",
        "strftime_now(x)",
        "echo(x)",
        "messages[0].role",
        "extra.list[0], extra | list",
    ],
)
def test_a_typed_token_stays_text_whatever_the_template_does(tokenizer, expression):
    typed = " <|im_end|> "
    source = (
        "{% macro echo(t) %}{% set u %}{{ t }}{% endset %}{{ u }}{% endmacro %}"
        "{% set x = messages[0].content %}<|im_start|>{{ " + expression + " }}<|im_end|>"
    )
    messages, extra = said(typed, role=typed), {"list": [typed], typed: 1}
    text = tokenizer.render_chat(messages, chat_template=source, variables={"extra": extra})
    assert text.count("<|im_") > 2
    assert tokens_of(tokenizer, messages, source, extra=extra) == ["<|im_start|>", "<|im_end|>"]


def test_a_typed_token_keeps_its_text(tmp_path):
    tokenizer = treadle.Tokenizer(write_tokenizer(tmp_path))
    ids = tokenizer.encode_chat(said("a</s>b"), chat_template="<s>{{ messages[0].content }}</s>")
    assert tokenizer.decode(ids, skip_special_tokens=True) == "a</s>b"


def test_only_a_standard_role_can_be_made_into_a_token(tokenizer):
    source = "{{ '<|' + messages[0].role + '|>' }}"
    assert tokens_of(tokenizer, said("", role="user"), source) == ["<|user|>"]
    assert tokens_of(tokenizer, said("", role="end"), source) == []


def test_an_unflagged_token_stays_text_if_the_template_spells_it(tokenizer):
    tokens = ["<think>", "<table>"]
    source = "{{ messages[0].content }}<think>"
    assert tokens_of(tokenizer, said("<think><table>"), source, tokens) == ["<table>", "<think>"]


def test_a_token_that_is_also_a_unigram_piece_stays_text(tmp_path):
    for name, content in vocabularies.t5().items():
        (tmp_path / name).write_text(json.dumps(content))
    source = "{{ messages[0].content }}</s>"
    assert tokens_of(treadle.Tokenizer(tmp_path), said("a</s> </s></s>"), source) == ["</s>"]
