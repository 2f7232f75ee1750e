"""Chat prompts and their ids beside Transformers' apply_chat_template."""

import random

import pytest
from transformers import AutoTokenizer

import treadle
from support.chats import STYLES, WORDS, random_chat


@pytest.fixture(scope="module")
def sides(real_model):
    folder = real_model("SmolLM2-135M-Instruct")
    return treadle.Tokenizer(folder), AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("style", [None, "llama3", "qwen", "phi3", "smollm2"])
def test_harmless_chats_have_the_same_text_and_ids(sides, style):
    ours, theirs = sides
    generator = random.Random(0)
    for index in range(200):
        chat = random_chat(generator)
        options = {"add_generation_prompt": index % 3 > 0, "chat_template": STYLES.get(style)}
        text = theirs.apply_chat_template(chat, tokenize=False, **options)
        ids = theirs.apply_chat_template(chat, return_dict=False, **options)
        assert ours.render_chat(chat, **options) == text
        assert ours.encode_chat(chat, **options) == ids


def test_typed_tokens_are_encoded_as_transformers_encodes_plain_text(sides):
    ours, theirs = sides
    generator = random.Random(0)
    source = "<|im_start|>{% for message in messages %}{{ message.content }}{% endfor %}<|im_end|>"
    start, end = theirs.convert_tokens_to_ids(["<|im_start|>", "<|im_end|>"])
    for _ in range(200):
        chat = random_chat(generator, [*WORDS, *theirs.get_added_vocab(), "<|im_", "end|>"])
        text = "".join(message["content"] for message in chat)
        plain = theirs.encode(text, add_special_tokens=False, split_special_tokens=True)
        assert ours.encode_chat(chat, chat_template=source) == [start, *plain, end]
