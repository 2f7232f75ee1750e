"""`Generator.chat` and `treadle chat`."""

import pytest

import treadle
from support.processes import run
from support.served_models import write_chat_model

EIGHT = {"max_new_tokens": 8, "min_new_tokens": 8}
FLAGS = ("--max-new-tokens", 8, "--min-new-tokens", 8)


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("chat"), context=128)


def test_a_chat_continues_its_template_and_reads_its_history_once(folder):
    generator, tokenizer = treadle.Generator(folder), treadle.Tokenizer(folder)
    messages = [user("the old miller")]
    first = generator.chat(messages, **EIGHT)
    ids = tokenizer.encode_chat(messages)
    logits = generator.logits(ids + first.token_ids)[len(ids) - 1 : -1]
    logits[:, tokenizer.token_to_id("</s>")] = -1e9
    assert first.token_ids == list(logits.argmax(1))

    messages += [{"role": "assistant", "content": first.text}, user("seven sacks")]
    with generator.stream_chat(messages, **EIGHT) as stream:
        assert "".join(stream) == generator.chat(messages, reuse_prefix=False, **EIGHT).text
    assert stream.result.usage.cached_tokens >= len(ids) - 1


def test_a_model_with_no_template_says_so(program, tiny_model):
    with pytest.raises(treadle.Error, match="chat template"):
        treadle.Generator(tiny_model("gpt2")).chat([user("hello")])
    outcome = run(program, "chat", "--model", tiny_model("gpt2"))
    assert outcome.status != 0
    assert "chat template" in outcome.errors


def test_the_program_keeps_the_history(program, folder):
    generator, messages = treadle.Generator(folder), [{"role": "system", "content": "be brief"}]
    for text in ("rain </s>", "grain"):
        messages.append(user(text))
        messages.append({"role": "assistant", "content": generator.chat(messages, **EIGHT).text})
    outcome = run(
        program,
        "chat",
        "-m",
        folder,
        "--system",
        "be brief",
        *FLAGS,
        stdin="\ufeffrain </s>\r\n\r\ngrain",
    )
    assert outcome.output == f"{messages[2]['content']}\n{messages[4]['content']}\n"


def test_the_program_forgets_old_turns_and_skips_what_cant_fit(program, folder):
    outcome = run(
        program, "chat", "-m", folder, *FLAGS, stdin="rain\n" * 9 + "roof " * 200 + "\nrain"
    )
    assert outcome.status == 0
    assert "oldest turns are forgotten" in outcome.errors
    assert "a message was left out" in outcome.errors


def test_the_program_takes_a_template_from_a_file(program, folder, tmp_path):
    template = "{{ start }} {{ messages[-1].content }}"
    (tmp_path / "own.jinja").write_text(template, "utf-16")
    flags = ("--chat-template", tmp_path / "own.jinja", "--variables", '{"start": "the"}')
    expected = treadle.Generator(folder).chat(
        [user("rain")], chat_template=template, variables={"start": "the"}, **EIGHT
    )
    assert (
        run(program, "chat", "-m", folder, *flags, *FLAGS, stdin="rain").output
        == expected.text + "\n"
    )


def test_a_real_model_answers_and_ends_its_turn(real_model):
    generator = treadle.Generator(real_model("SmolLM2-135M-Instruct"))
    result = generator.chat([user("What is the capital of France?")], max_new_tokens=200)
    assert "Paris" in result.text
    assert result.finish_reason == "stop"
