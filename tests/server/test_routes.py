"""The routes that generate nothing, and the requests that are refused."""

import pytest

from server.replies import CHAT, COMPLETIONS, HELLO, complete, function, post, refusal
from support.tiny_models import CHATML, IM_END, VOCAB_SIZE, llama

TOOLS = [function("f")]


@pytest.fixture(scope="module")
def server(serve_module, chat_model):
    return serve_module(chat_model, "--served-model-name", "owner/tiny")


def test_models_are_listed_and_found_by_name(server):
    listing = server.get("/v1/models").json()
    (model,) = listing["data"]
    assert (listing["object"], model["object"], model["id"]) == ("list", "model", "owner/tiny")
    assert server.get("/v1/models/owner/tiny").json() == server.get("/v1/models/owner%2Ftiny").json() == model
    assert server.get("/v1/models/other").refusal() == (404, "model_not_found")
    assert complete(server, model="owner/tiny")["model"] == "owner/tiny"
    error = refusal(server, CHAT, {"model": "gpt-4", "messages": HELLO}, status=404)
    assert (error["code"], error["param"]) == ("model_not_found", "model")
    assert "owner/tiny" in error["message"]


def test_tokenizer_routes(server):
    tokens = post(server, "/tokenize", {"prompt": "é<|im_end|>"})["tokens"]
    assert tokens == [0xC3, 0xA9, IM_END]
    assert post(server, "/detokenize", {"tokens": tokens}) == {"prompt": "é<|im_end|>"}
    assert post(server, "/detokenize", {"tokens": [0xC3]}) == {"prompt": "\ufffd"}
    assert post(server, "/detokenize", {"tokens": []}) == {"prompt": ""}
    assert refusal(server, "/detokenize", {"tokens": [1, VOCAB_SIZE]})["param"] == "tokens[1]"
    assert refusal(server, "/tokenize", {})["param"] == "prompt"
    info = {
        "eos_token": "<|im_end|>",
        "bos_token": "<|endoftext|>",
        "pad_token": None,
        "chat_template": CHATML,
    }
    assert (
        server.get("/tokenizer_info").json()
        == post(server, "/tokenizer_info", {"model": "owner/tiny"})
        == info
    )


def test_llama_cpp_spellings(server):
    def reply(**fields):
        return complete(server, prompt=[5] * 990, temperature=0, ignore_eos=True, **fields)["choices"]

    assert server.get("/v1/health").json() == server.get("/health").json()
    assert post(server, "/tokenize", {"content": "ab"}) == {"tokens": [97, 98]}
    assert reply(max_tokens=-1) == reply(n_predict=-1) == reply(max_tokens=34) != reply()
    assert reply(n_predict=3) == reply(max_tokens=3)
    assert reply(repeat_penalty=5, repeat_last_n=-1) == reply(repetition_penalty=5) != reply()
    assert reply(repeat_penalty=1, repeat_last_n=64, min_keep=0, reasoning_format="deepseek") == reply()


def test_errors_do_not_say_where_the_model_is(serve, tmp_path):
    template = "{{ raise_exception('no') }}"
    folder = llama(chat_template=template).write(tmp_path / "model")
    (tmp_path / "own.jinja").write_text(template)
    for flags, name in [
        ((), "tokenizer_config.json"),
        (("--chat-template", tmp_path / "own.jinja"), "own.jinja"),
    ]:
        message = refusal(serve(folder, *flags), CHAT, {"messages": HELLO})["message"]
        assert name in message
        assert str(tmp_path) not in message


def test_unknown_paths_and_methods(server):
    assert server.get("/v1/nothing").refusal() == (404, "unknown_url")
    assert "/v1" in refusal(server, "/chat/completions", {}, status=404)["message"]
    assert (
        server.get(CHAT).refusal() == server.post("/v1/models", {}).refusal() == (405, "method_not_allowed")
    )


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b'{"prompt": "\xff"}', b'{"prompt": "\\ud80"}', b'{"a":' * 200 + b"1" + b"}" * 200],
)
def test_a_body_that_is_no_json_object(server, body):
    assert server.post(COMPLETIONS, body).refusal() == (400, "invalid_json")


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (r"a\ud83d", "a\ufffd"),
        (r"\uDE00\ud83d\ud83d\ude00\ud83d\n", "\ufffd\ufffd\U0001f600\ufffd\n"),
        (r"\\ud83d\\\ud83d", "\\ud83d\\\ufffd"),
    ],
)
def test_half_an_emoji_is_a_replacement_character(server, written, read):
    tokens = post(server, "/tokenize", f'{{"content": "{written}"}}'.encode())["tokens"]
    assert post(server, "/detokenize", {"tokens": tokens})["prompt"] == read


def said(content, **fields):
    return {"messages": [{"role": "user", "content": content} | fields]}


LACKING_NUMBERS = [
    "adaptive_target",
    "min_keep",
    "n_cmpl",
    "n_indent",
    "reasoning_budget",
    "t_max_predict_ms",
    "thinking_budget_tokens",
]
EITHER = [
    ({"n": 0}, "n"),
    ({"n": 129}, "n"),
    ({"n": 1.5}, "n"),
    ({"temperature": -0.1}, "temperature"),
    ({"temperature": float("nan")}, "temperature"),
    ({"temperature": "1"}, "temperature"),
    ({"top_p": 1.1}, "top_p"),
    ({"presence_penalty": 3}, "presence_penalty"),
    ({"repetition_penalty": 0}, "repetition_penalty"),
    ({"max_tokens": -2}, "max_tokens"),
    ({"seed": 2**64}, "seed"),
    ({"stop": ["a"] * 65}, "stop"),
    ({"stop": ["a", 5]}, "stop[1]"),
    ({"stop": "a" * 1025}, "stop"),
    ({"logit_bias": {"one": 1}}, "logit_bias"),
    ({"logit_bias": {str(VOCAB_SIZE): 1}}, "logit_bias"),
    ({"logit_bias": {"1": 101}}, "logit_bias.1"),
    ({"stream_options": True}, "stream_options"),
    ({"response_format": {"type": "yaml"}}, "response_format.type"),
    ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
    ({"best_of": 2}, "best_of"),
    ({"modalities": ["text", "audio"]}, "modalities"),
    ({"functions": [{"name": "f"}]}, "functions"),
    ({"guided_regex": "a+"}, "guided_regex"),
    ({"mirostat": 2}, "mirostat"),
    *(({name: 5}, name) for name in LACKING_NUMBERS),
    ({"repeat_last_n": 64, "repeat_penalty": 1.1}, "repeat_last_n"),
    ({"reasoning_format": "none"}, "reasoning_format"),
    ({"parse_tool_calls": False}, "parse_tool_calls"),
    ({"logprob_token_ids": [1]}, "logprob_token_ids"),
    ({"repetition_detection": {"min_count": 2}}, "repetition_detection"),
]
COMPLETION_ONLY = [
    ({"prompt": None}, "prompt"),
    ({"prompt": []}, "prompt"),
    ({"prompt": [[1], []]}, "prompt[1]"),
    ({"prompt": [1, -1]}, "prompt[1]"),
    ({"prompt": [[VOCAB_SIZE]]}, "prompt[0][0]"),
    ({"prompt": ["a"] * 600, "n": 2}, "prompt"),
    ({"logprobs": 21}, "logprobs"),
    ({"tools": TOOLS}, "tools"),
]
CHAT_ONLY = [
    ({"suffix": "end"}, "suffix"),
    ({"messages": None}, "messages"),
    ({"messages": []}, "messages"),
    ({"logprobs": 1}, "logprobs"),
    ({"top_logprobs": 2}, "top_logprobs"),
    ({"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
    ({"echo": True}, "echo"),
    ({"documents": [{"text": "The tide is out."}]}, "documents"),
    ({"tools": [{"type": "custom"}]}, "tools[0].type"),
    ({"tools": [{"type": "function"}]}, "tools[0].function.name"),
    ({"tools": TOOLS * 2}, "tools[1].function.name"),
    ({"tools": [function(f"f{i}") for i in range(129)]}, "tools"),
    ({"tool_choice": "required"}, "tool_choice"),
    ({"tools": TOOLS, "tool_choice": "any"}, "tool_choice"),
    ({"tools": TOOLS, "tool_choice": function("g")}, "tool_choice.function.name"),
]


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [(COMPLETIONS, *case) for case in EITHER + COMPLETION_ONLY]
    + [(CHAT, *case) for case in EITHER + CHAT_ONLY],
)
def test_a_bad_field_is_named(server, path, fields, param):
    error = refusal(server, path, ({"messages": HELLO} if path == CHAT else {"prompt": "a"}) | fields)
    assert (error["type"], error["param"]) == ("invalid_request_error", param)
    assert error["message"].startswith(param)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            said([{"type": "image_url", "image_url": {"url": "data:,"}}]),
            "content[0] has the type 'image_url'",
        ),
        (said([{"type": "text"}]), "messages[0].content[0].text"),
        (said(None), "messages[0].content"),
        (said(5), "messages[0].content"),
        (said("a", role="wizard"), "messages[0].role"),
        (said("a", role="assistant", tool_calls=[{}]), "messages[0].tool_calls[0].function.name"),
        ({"messages": ["a"]}, "messages[0]"),
        (said("a") | {"chat_template": "x"}, "chat_template"),
    ],
)
def test_a_bad_message_is_named(server, body, cause):
    assert cause in refusal(server, CHAT, body)["message"]
