"""OpenAI's own client against a real server, beside the library's answers."""

import json

import numpy as np
import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

import treadle
from support.resources import ROOT
from support.served_models import siren_file, write_chat_model, write_every_task
from support.server import serving

# The client calls text completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

PROMPT = "the old miller counted"
MESSAGES = [{"role": "system", "content": "be brief"}, {"role": "user", "content": PROMPT}]
TWELVE = {"max_tokens": 12, "extra_body": {"min_tokens": 12}}
OURS = {"max_new_tokens": 12, "min_new_tokens": 12}


def client_of(server, key="unused"):
    """It raises for an answer that doesn't fit the API's schema."""
    return openai.OpenAI(
        base_url=f"http://127.0.0.1:{server.port}/v1",
        api_key=key,
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def server(program, folder):
    with serving(program, *write_every_task(folder)) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with client_of(server) as client:
        yield client


@pytest.fixture(scope="module")
def generator(server, folder):
    return treadle.Generator(folder / "chat", adapters={"tuned": folder / "tuned"})


def test_models_are_listed_with_the_adapters(client):
    names = [model.id for model in client.models.list()]
    assert names == ["chat", "translate", "transcribe", "embed", "tuned"]
    assert client.models.retrieve("embed").task == "embed"
    with pytest.raises(openai.NotFoundError, match="owner/other") as caught:
        client.models.retrieve("owner/other")
    assert caught.value.code == "model_not_found"


def test_a_completion_is_the_librarys(client, generator, folder):
    expected = generator.generate(PROMPT, **OURS)
    answer = client.completions.create(model="chat", prompt=PROMPT, **TWELVE)
    assert (answer.choices[0].text, answer.choices[0].finish_reason) == (expected.text, "length")
    ids = treadle.Tokenizer(folder / "chat").encode(PROMPT)
    assert (answer.usage.prompt_tokens, answer.usage.total_tokens) == (len(ids), len(ids) + 12)

    again = client.completions.create(model="chat", prompt=ids, echo=True, **TWELVE)
    assert again.choices[0].text == PROMPT + expected.text
    assert again.usage.prompt_tokens_details.cached_tokens == len(ids) - 1
    marked = client.completions.create(model="chat", prompt="a</s>b", echo=True, max_tokens=0)
    assert marked.choices[0].text == "a</s>b"


def test_each_prompt_gets_n_choices_with_seeds_of_their_own(client, generator):
    prompts = [PROMPT, "seven sacks"]
    answer = client.completions.create(
        model="chat", prompt=prompts, n=2, temperature=1, seed=5, **TWELVE
    )
    expected = [
        generator.generate(prompt, temperature=1, seed=seed, **OURS).text
        for prompt in prompts
        for seed in (5, 6)
    ]
    assert [(choice.index, choice.text) for choice in answer.choices] == list(enumerate(expected))
    assert len(set(expected)) == 4


def test_penalties_and_biases_reach_the_model(client, generator):
    options = {"presence_penalty": 1.5, "frequency_penalty": 0.5}
    answer = client.completions.create(
        model="chat", prompt=PROMPT, logit_bias={"290": 4}, **options, **TWELVE
    )
    expected = generator.generate(PROMPT, logit_bias={290: 4}, **options, **OURS)
    assert answer.choices[0].text == expected.text != generator.generate(PROMPT, **OURS).text


def test_an_adapter_is_named_as_a_model(client, generator):
    text = client.completions.create(model="tuned", prompt=PROMPT, **TWELVE).choices[0].text
    assert text == generator.generate(PROMPT, adapter="tuned", **OURS).text
    assert text != generator.generate(PROMPT, **OURS).text


def test_a_completion_has_log_probabilities_whole_or_streamed(server, client, generator):
    expected = generator.generate(PROMPT, return_log_probs=True, top_log_probs=3, **OURS)
    request = {"model": "chat", "prompt": PROMPT, "logprobs": 3, **TWELVE}
    whole = client.completions.create(**request).choices[0].logprobs
    assert "".join(whole.tokens) == expected.text
    assert whole.token_logprobs == pytest.approx(expected.log_probs)
    assert whole.text_offset == [len("".join(whole.tokens[:count])) for count in range(12)]
    assert [max(top.values()) for top in whole.top_logprobs] == pytest.approx(whole.token_logprobs)

    # The client's own schema has no place for the null finish reason that OpenAI streams.
    with client_of(server) as lenient:
        lenient._strict_response_validation = False
        pieces = [chunk.choices[0] for chunk in lenient.completions.create(stream=True, **request)]
    assert "".join(piece.text for piece in pieces) == expected.text
    assert [
        value for piece in pieces for value in piece.logprobs.token_logprobs
    ] == whole.token_logprobs
    assert [at for piece in pieces for at in piece.logprobs.text_offset] == whole.text_offset
    assert [piece.finish_reason for piece in pieces] == [None] * (len(pieces) - 1) + ["length"]


def test_a_chat_is_the_librarys_whole_or_streamed(client, generator):
    expected = generator.chat(MESSAGES, return_log_probs=True, top_log_probs=2, **OURS)
    request = {"model": "chat", "messages": MESSAGES, "logprobs": True, "top_logprobs": 2, **TWELVE}
    whole = client.chat.completions.create(**request)
    choice = whole.choices[0]
    assert (choice.message.role, choice.message.content) == ("assistant", expected.text)
    assert [token.logprob for token in choice.logprobs.content] == pytest.approx(expected.log_probs)
    seconds = [token.top_logprobs[1].logprob for token in choice.logprobs.content]
    assert seconds == pytest.approx([top[1][1] for top in expected.top_log_probs])
    for token in choice.logprobs.content:
        assert token.bytes == (None if "\ufffd" in token.token else list(token.token.encode()))

    *chunks, last = client.chat.completions.create(
        stream=True, stream_options={"include_usage": True}, **request
    )
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected.text
    assert [
        token for chunk in chunks for token in chunk.choices[0].logprobs.content
    ] == choice.logprobs.content
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    assert {chunk.id for chunk in chunks} == {last.id} != {whole.id}


def test_a_chat_takes_parts_a_developer_and_variables(client, generator):
    messages = [
        {"role": "developer", "content": "be brief"},
        {"role": "user", "content": [{"type": "text", "text": PROMPT}]},
    ]
    extra = {"min_tokens": 12, "chat_template_kwargs": {"mood": "calm"}}
    answer = client.chat.completions.create(
        model="chat", messages=messages, max_completion_tokens=12, extra_body=extra
    )
    expected = generator.chat(MESSAGES, variables={"mood": "calm"}, **OURS)
    assert answer.choices[0].message.content == expected.text
    assert answer.usage.prompt_tokens == expected.usage.prompt_tokens


def test_a_stop_string_takes_its_tokens_with_it(client, generator):
    text = generator.chat(MESSAGES, **OURS).text
    stop = text[8:12]
    with client.chat.completions.stream(
        model="chat", messages=MESSAGES, stop=[stop], logprobs=True, **TWELVE
    ) as stream:
        choice = stream.get_final_completion().choices[0]
    assert (choice.message.content, choice.finish_reason) == (text[: text.index(stop)], "stop")
    assert len("".join(token.token for token in choice.logprobs.content[:-1])) < text.index(stop)


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}], ids=["base64", "float"])
def test_embeddings_are_the_librarys(server, folder, options):
    texts = [PROMPT, "rain"]
    with client_of(server) as client:
        client._strict_response_validation = bool(options)  # its schema has no base64
        answer = client.embeddings.create(model="embed", input=texts, **options)
    vectors = np.float32([item.embedding for item in answer.data])
    np.testing.assert_array_equal(vectors, treadle.Encoder(folder / "embed").embed(texts))
    assert answer.usage.prompt_tokens == sum(
        len(treadle.Tokenizer(folder / "embed").encode(text)) for text in texts
    )


def test_warnings_go_to_the_client(server):
    _, answer = server.post("/v1/embeddings", {"input": "rain " * 600, "colour": "red"})
    assert '"colour" is unknown' in answer["warnings"][0]
    assert "of them are embedded" in answer["warnings"][1]
    assert "embedded" not in server.log.read_text()


@pytest.mark.filterwarnings("ignore:.*cut short:treadle.Warning")
def test_text_is_translated(server, folder):
    texts = [PROMPT, "", "seven sacks"]
    status, answer = server.post("/v1/translate", {"input": texts, "max_tokens": 9, "beam_size": 2})
    expected = treadle.Translator(folder / "translate").translate(
        texts, max_new_tokens=9, beam_size=2
    )
    assert status == 200
    assert [item["text"] for item in answer["data"]] == [result.text for result in expected]


def test_metrics_are_in_prometheus_format(server, client):
    before = server.metric("treadle_tokens_total", '"completion"')
    client.completions.create(model="chat", prompt=PROMPT, **TWELVE)
    assert server.metric("treadle_tokens_total", '"completion"') == before + 12
    families = {
        one.name: one for one in text_string_to_metric_families(server.get("/metrics")[1].decode())
    }
    assert families["treadle_first_token_seconds"].type == "histogram"
    assert families["treadle_tensor_bytes"].samples[0].value > 0
    assert json.loads(server.get("/health")[1]) == {"status": "ok"}


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"model": "embed"}, "model"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages"),
        ({"messages": [{"role": "user", "content": "rain " * 600}]}, "messages"),
        ({"max_tokens": 510}, "messages"),
        ({"max_tokens": 5000}, "max_tokens"),
        ({"temperature": "warm"}, "temperature"),
        ({"n": 65}, "n"),
        ({"n": 8, "extra_body": {"beam_size": 16}}, "n"),
        ({"n": 64, "logprobs": True, "top_logprobs": 20}, "max_tokens"),
        ({"logit_bias": dict.fromkeys(map(str, range(301)), 0)}, "logit_bias"),
        ({"messages": ["x"]}, "messages"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"extra_body": {"chat_template_kwargs": 5}}, "chat_template_kwargs"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logit_bias": {"x": 1}}, "logit_bias"),
        ({"stop": ["x"] * 17}, "stop"),
        ({"stop": [""]}, "stop"),
        ({"logit_bias": {"99999": 1}}, "logit_bias"),
        ({"logit_bias": {"5": 101}}, "logit_bias"),
        ({"extra_body": {"top_k": -2}}, "top_k"),
        ({"extra_body": {"repetition_penalty": 0}}, "repetition_penalty"),
        ({"temperature": 1, "extra_body": {"beam_size": 2}}, "beam_size"),
        ({"extra_body": {"chat_template_kwargs": {"messages": []}}}, "chat_template_kwargs"),
        ({"extra_body": {"chat_template_kwargs": {"mood": "a" * 20_000}}}, "chat_template_kwargs"),
        ({"tools": [{"type": "function"}]}, "tools"),
        ({"response_format": {"type": "json_object"}, "stream": True}, "response_format"),
    ],
)
def test_a_bad_field_is_named(client, options, param):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(**{"model": "chat", "messages": MESSAGES} | options)
    assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")


@pytest.mark.parametrize(
    ("route", "body", "param"),
    [
        ("completions", {"model": "chat", "prompt": [99999]}, "prompt"),
        ("completions", {"model": "chat", "prompt": [[]]}, "prompt"),
        ("translate", {"input": "a", "target_language": "fr"}, "target_language"),
        ("translate", {"input": "a", "source_language": "fr"}, "source_language"),
        (
            "translate",
            {"input": "a", "source_language": "fr", "target_language": "de"},
            "source_language",
        ),
    ],
)
def test_a_field_that_the_model_refuses_is_named(server, route, body, param):
    status, answer = server.post(f"/v1/{route}", body)
    assert (status, answer["error"]["param"]) == (400, param)


@pytest.mark.parametrize(
    ("options", "param"), [({"language": "xx"}, "language"), ({"file": b"not audio" * 9}, "file")]
)
def test_a_bad_field_of_a_form_is_named(client, options, param):
    with pytest.raises(openai.BadRequestError) as caught:
        client.audio.transcriptions.create(
            **{"model": "transcribe", "file": siren_file(0.5)} | options
        )
    assert caught.value.param == param


def test_a_templates_error_shows_no_path(program, tmp_path):
    model = write_chat_model(tmp_path / "a secret")
    (model / "chat_template.jinja").write_text("{{ raise_exception('a/b: no') }}")
    with serving(program, "--model", f"chat={model}") as server:
        error = server.post("/v1/chat/completions", {"messages": MESSAGES})[1]["error"]
    assert error["message"] == "chat_template.jinja, line 1: a/b: no"
    assert error["param"] == "messages"


def test_a_request_loads_no_model(client, folder):
    for name in (str(folder / "chat"), "openai-community/gpt2"):
        with pytest.raises(openai.NotFoundError):
            client.completions.create(model=name, prompt=PROMPT)


def test_a_key_is_required_if_there_is_one(program, server, folder, monkeypatch):
    monkeypatch.setenv("TREADLE_API_KEY", "sesame")
    with serving(program, "--model", folder / "embed") as guarded:
        for key in ("sesam", "sesamesesame", "Sesame"):
            with client_of(guarded, key) as client, pytest.raises(openai.AuthenticationError):
                client.models.list()
        with client_of(guarded, "sesame") as client:
            assert client.models.retrieve(str(folder / "embed")).task == "embed"
        assert (guarded.get("/metrics")[0], guarded.get("/health")[0]) == (401, 200)


def test_a_bad_recording_is_the_clients_fault(client):
    with pytest.raises(openai.BadRequestError, match="file: "):
        client.audio.transcriptions.create(model="transcribe", file=("a.wav", b"not audio" * 9))
    with pytest.raises(openai.BadRequestError, match="response_format must be one of"):
        client.audio.transcriptions.create(
            model="transcribe", file=("a.wav", siren_file(1)), response_format="tsv"
        )


def test_a_playlist_reads_no_file(client, tmp_path):
    (secret := tmp_path / "secret.wav").write_bytes(siren_file(1))
    lists = {
        "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{secret}\n#EXT-X-ENDLIST\n",
        "a.ffconcat": f"ffconcat version 1.0\nfile {secret}\n",
    }
    for name, text in lists.items():
        with pytest.raises(openai.BadRequestError):
            client.audio.transcriptions.create(model="transcribe", file=(name, text.encode()))


def test_real_speech_in_every_format(program, real_model):
    model, path = real_model("whisper-tiny"), ROOT / "samples/talk.mp3"
    transcriber = treadle.Transcriber(model)
    expected = transcriber.transcribe(path, word_timestamps=True)
    request = {"model": "whisper-1", "file": path}
    with serving(program, "--model", f"whisper-1={model}") as server, client_of(server) as client:
        transcribe = client.audio.transcriptions.create
        assert transcribe(**request).text == expected.text
        assert transcribe(**request, response_format="text") == expected.text + "\n"
        assert transcribe(**request, response_format="srt") == expected.format("srt")
        assert transcribe(**request, response_format="vtt") == expected.format("vtt")

        full = transcribe(
            **request, response_format="verbose_json", timestamp_granularities=["word"]
        )
        words = [word for segment in expected.segments for word in segment.words]
        assert [(word.word, word.end) for word in full.words] == [
            (word.text.strip(), word.end) for word in words
        ]
        assert [segment.tokens for segment in full.segments] == [
            segment.token_ids for segment in expected.segments
        ]

        *deltas, done = transcribe(**request, stream=True)
        assert "".join(event.delta for event in deltas) == done.text == expected.text
        translated = client.audio.translations.create(**request).text
        assert translated == transcriber.transcribe(path, task="translate").text
