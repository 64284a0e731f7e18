"""A name that the server does not read is refused if it looks meant, and otherwise logged once."""

import re

import pytest

from server.replies import CHAT, COMPLETIONS, HELLO, chat, function, post

BODIES = {
    CHAT: {"messages": HELLO, "max_tokens": 1},
    COMPLETIONS: {"prompt": "a", "max_tokens": 1},
    "/v1/embeddings": {"input": "a"},
    "/v1/rerank": {"query": "a", "documents": ["b"]},
    "/tokenize": {"prompt": "a"},
    "/detokenize": {"tokens": [1]},
    "/tokenizer_info": {},
}
OBJECT = {"type": "object"}


@pytest.fixture(scope="module")
def server(serve_module, chat_model, embedder, reranker):
    return serve_module(chat_model, embedder, reranker)


def tool(outer=None, **inner):
    return {"tools": [{"type": "function", "function": {"name": "f", **inner}, **(outer or {})}]}


def said(**fields):
    return {"messages": [{"role": "assistant", "content": "a", **fields}]}


@pytest.mark.parametrize(
    ("path", "fields", "wrong", "right"),
    [
        (CHAT, {"max_token": 5}, "max_token", "max_tokens"),
        (CHAT, {"maxNewTokens": 5}, "maxNewTokens", "max_tokens"),
        (CHAT, {"system": "Be brief"}, "system", "role system"),
        (CHAT, {"options": {"temperature": 0}}, "options", "top level"),
        (CHAT, {"messages": None, "message": HELLO}, "message", "messages"),
        (CHAT, tool(input_schema=OBJECT), "tools[0].function.input_schema", "use parameters"),
        (CHAT, tool(paramaters=OBJECT), "tools[0].function.paramaters", "parameters"),
        (CHAT, tool({"parameters": OBJECT}), "tools[0].parameters", "function.parameters"),
        (
            CHAT,
            {"tools": [{"name": "f", "inputSchema": OBJECT}]},
            "tools[0].inputSchema",
            "function.parameters",
        ),
        (
            CHAT,
            {"tools": [{"name": "f", "description": "Does f.", "input_schema": OBJECT}]},
            "tools[0].input_schema",
            "function.parameters",
        ),
        (CHAT, said(toolCalls=[]), "messages[0].toolCalls", "tool_calls"),
        (
            CHAT,
            said(tool_calls=[{"function": {"name": "f", "args": {}}}]),
            "messages[0].tool_calls[0].function.args",
            "arguments",
        ),
        (CHAT, {"stream_options": {"includeUsage": True}}, "stream_options.includeUsage", "include_usage"),
        (
            CHAT,
            {"chat_template_kwargs": {"enable_thinkng": False}},
            "chat_template_kwargs.enable_thinkng",
            "enable_thinking",
        ),
        (
            CHAT,
            {"response_format": {"type": "text", "schema": OBJECT}},
            "response_format.schema",
            "json_schema",
        ),
        (COMPLETIONS, {"temprature": 0}, "temprature", "temperature"),
        (COMPLETIONS, {"cache_slat": "a"}, "cache_slat", "cache_salt"),
        ("/v1/embeddings", {"dimension": 2}, "dimension", "dimensions"),
        ("/v1/rerank", {"topN": 1}, "topN", "top_n"),
        ("/tokenize", {"add_special_token": False}, "add_special_token", "add_special_tokens"),
        ("/tokenize", {"messages": HELLO, "tool": []}, "tool", "tools"),
        ("/detokenize", {"modle": "a"}, "modle", "model"),
        ("/tokenizer_info", {"Model": "a"}, "Model", "model"),
    ],
)
def test_a_wrong_name_is_refused_with_the_right_one(server, path, fields, wrong, right):
    answer = server.post(path, BODIES[path] | fields)
    assert answer.status == 400
    error = answer.json()["error"]
    assert error["param"] == wrong
    assert right in error["message"].removeprefix(wrong)


def test_a_schema_holds_wherever_the_format_has_it(server):
    schema = {"const": 7}
    for format_ in (
        {"type": "json_object", "json_schema": {"schema": schema}},
        {"type": "json_schema", "schema": schema},
    ):
        (choice,) = chat(server, response_format=format_, max_tokens=9)["choices"]
        assert choice["message"]["content"].strip() == "7"


CLIENTS_FIELDS = """
    user store metadata service_tier prediction prompt_cache_key safety_identifier request_id priority
    spaces_between_special_tokens mm_processor_kwargs kv_transfer_params vllm_xargs stream_interval id_slot
    n_keep n_discard timings_per_token return_progress return_tokens mirostat_tau mirostat_eta dry_base
    dry_allowed_length dry_penalty_last_n dry_sequence_breakers dynatemp_exponent xtc_threshold penalize_nl
    verbose chat_id session_id id features variables files tool_ids keep_alive num_ctx models mode provider
    route transforms usage plugins safe_prompt tags timeout
"""


def test_what_real_clients_send_is_accepted(server):
    for path, body in BODIES.items():
        post(server, path, body | dict.fromkeys(CLIENTS_FIELDS.split(), 1))
    call = {"id": "1", "index": 0, "function": {"name": "f", "arguments": "{}", "parsed_arguments": {}}}
    cached = {"cache_control": {"type": "ephemeral"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "a", **cached}], "name": "ann", "images": []},
        {"role": "assistant", "tool_calls": [call], "annotations": [], "prefix": False, "context": {}},
        {"role": "tool", "content": "b", "tool_call_id": "1", "name": "f", "status": "success"},
    ]
    usage = {"include_usage": True, "continuous_usage_stats": True}
    tools = [function("f") | cached]
    chat(
        server, messages=messages, tools=tools, stream_options=usage, system="", max_token=None, max_tokens=1
    )


def test_other_names_are_logged_once_and_within_bounds(serve, chat_model):
    server = serve(chat_model)
    for _ in range(2):
        chat(
            server,
            max_tokens=1,
            user="ann",
            flavour="secret",
            **said(mood="secret"),
            **{"a\n" + "b" * 999: 1},
        )
    chat(server, max_tokens=1, **{f"extra_{i}": 1 for i in range(200)})
    many = BODIES[CHAT] | {f"extra_{i}": 1 for i in range(300)}
    assert server.post(CHAT, many).refusal() == (400, "too_many_values")
    server.stop()
    logged = re.findall(r'warning: (.*) has the unknown field "(.*)"', server.log())
    assert logged[:4] == [
        ("a chat request", "flavour"),
        ("a chat request", "a\\x0a" + "b" * 62),
        ("a message", "mood"),
        ("a chat request", "extra_0"),
    ]
    assert len(logged) == 100
    assert "secret" not in server.log()
