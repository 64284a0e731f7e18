"""/v1/embeddings and /v1/rerank: what they take and give, beside a chat model."""

import base64

import numpy as np
import openai
import pytest
from langchain_openai import OpenAIEmbeddings

from server.serving import SHORT
from support.raw_safetensors import Tensor
from support.tiny_encoders import bert, dense, pooling
from support.tiny_models import CHATML

TEXTS = ["the tide", "", "Dvořák 😀 [SEP]", "sea " * 400, "the query is"]
MESSAGES = [{"role": "user", "content": "Hello"}]


def named(**models):
    return [*models.values(), *(f"--served-model-name={name}" for name in models)]


@pytest.fixture(scope="module")
def server(serve_module, reranker, embedder, chat_model):
    return serve_module(*named(ranks=reranker, embeds=embedder, chats=chat_model), "--truncate")


@pytest.fixture(scope="module")
def expected(pestle, embedder):
    return np.float32(pestle.json("embed", embedder, *TEXTS)["embeddings"])


def post(server, path="/v1/embeddings", **body):
    answer = server.post(path, body)
    assert answer.status == 200, answer.text
    return answer.json()


def vectors(answer):
    return np.float32([item["embedding"] for item in answer["data"]])


def test_the_answer_has_openais_shape_and_the_commands_bits(server, expected):
    answer = post(server, input=TEXTS, user="someone", encoding_format=None, dimensions=None)
    assert vectors(answer).tobytes() == expected.tobytes()
    assert [(item["object"], item["index"]) for item in answer.pop("data")] == [
        ("embedding", i) for i in range(5)
    ]
    tokens = sum(
        min(len(post(server, "/tokenize", model="embeds", prompt=text)["tokens"]), 300) for text in TEXTS
    )
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    assert answer == {"object": "list", "model": "embeds", "usage": usage, "truncated": [3]}
    assert np.array_equal(vectors(post(server, input="tide", prefix="the ")), expected[:1])


def test_a_large_request_keeps_its_order(server, expected):
    answer = post(server, input=TEXTS * 60)
    assert np.array_equal(vectors(answer), np.tile(expected, (60, 1)))
    assert answer["truncated"] == list(range(3, 300, 5))


def test_base64_is_of_little_endian_floats(serve, tmp_path):
    constant = dense(64, 2, "linear.Identity")
    constant.tensors.update(
        {"linear.weight": Tensor.of(np.zeros((2, 64))), "linear.bias": Tensor.of(np.array([1.0, -2.0]))}
    )
    server = serve(bert().with_modules(pooling("cls"), constant).write(tmp_path))
    assert post(server, input="a", encoding_format="base64")["data"][0]["embedding"] == "AACAPwAAAMA="
    assert '"embedding":[1.0,-2.0]' in server.post("/v1/embeddings", {"input": "a"}).text


@pytest.mark.parametrize("dimensions", [1, 2, 3, 64])
def test_dimensions_in_both_formats(server, expected, dimensions):
    floats = vectors(post(server, input=TEXTS[0], dimensions=dimensions, encoding_format="float"))[0]
    kept = expected[0, :dimensions]
    np.testing.assert_allclose(floats, kept / np.linalg.norm(kept), atol=1e-6)
    [item] = post(server, input=TEXTS[0], dimensions=dimensions, encoding_format="base64")["data"]
    assert item["embedding"] == base64.b64encode(floats.tobytes()).decode()


def test_the_openai_package(server, expected):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client:
        answer = client.embeddings.create(model="embeds", input=TEXTS)
        assert np.array_equal(np.float32([item.embedding for item in answer.data]), expected)
        assert answer.truncated == [3]


def test_langchain(server, expected):
    client = OpenAIEmbeddings(
        model="embeds", base_url=f"{server.url}/v1", api_key="unused", check_embedding_ctx_length=False
    )
    assert np.array_equal(np.float32(client.embed_documents(TEXTS)), expected)
    assert np.array_equal(np.float32(client.embed_query(TEXTS[0])), expected[0])


@pytest.mark.parametrize(
    "ids", [[5, 6], [[5, 6], [100_000]], [[7] * 300] * 1000], ids=["one", "foreign", "many"]
)
def test_token_ids_are_refused_by_default(server, ids):
    answer = server.post("/v1/embeddings", {"input": ids})
    assert answer.refusal() == (400, "unsupported_value")
    assert "check_embedding_ctx_length=False" in answer.text


def test_token_ids_can_be_allowed(serve, embedder, expected):
    server = serve(embedder, "--allow-token-ids")
    first, second = (post(server, "/tokenize", prompt=text)["tokens"] for text in TEXTS[:2])
    assert np.array_equal(vectors(post(server, input=first)), expected[:1])
    assert np.array_equal(vectors(post(server, input=[first, second])), expected[:2])
    assert post(server, input=[first, [5] * 301], truncate=True)["truncated"] == [1]
    for ids, param in (
        ([[5], [100_000]], "input[1][0]"),
        ([[]], "input[0]"),
        ([5, "a"], "input[1]"),
        ([-1], "input[0]"),
    ):
        answer = server.post("/v1/embeddings", {"input": ids})
        assert (answer.status, answer.json()["error"]["param"]) == (400, param)


def test_a_text_is_cut_only_if_that_is_asked_for(serve, embedder, reranker):
    server = serve(embedder, reranker)
    long = ["sea", "sea " * 700]
    for path, body in ("/v1/embeddings", {"input": long}), ("/v1/rerank", {"query": "a", "documents": long}):
        answer = server.post(path, body)
        assert answer.refusal() == (400, "context_length_exceeded")
        assert "index 1" in answer.text and "--truncate" in answer.text
        for asking in ({"truncate": True}, {"truncation": True}, {"truncate_prompt_tokens": -1}):
            assert post(server, path, **body, **asking)["truncated"] == [1]


def test_the_input_type_picks_the_models_prompt(pestle, serve, tmp_path):
    prompts = {"query": "query ", "document": "", "passage": "sea ", "code": "the "}
    settings = {"prompts": prompts, "default_prompt_name": "code"}
    folder = bert().with_modules(pooling("mean"), model=settings).write(tmp_path)
    server = serve(folder)
    for input_type, prefix in [
        ("query", "query "),
        ("search_query", "query "),
        ("document", "sea "),
        ("search_document", "sea "),
        ("code", "the "),
        ("clustering", ""),
        (None, "the "),
    ]:
        typed = vectors(post(server, input="tide", input_type=input_type))
        assert np.array_equal(typed, vectors(post(server, input=prefix + "tide", prefix=""))), input_type
    query = np.float32(pestle.json("embed", folder, "tide", "--input-type", "query")["embeddings"])
    assert np.array_equal(query, vectors(post(server, input="tide", input_type="passage", prefix="query ")))


@pytest.mark.parametrize(("default", "query"), [(None, "is"), ("document", "sea is")])
def test_a_pair_gets_only_the_models_default_prompt(serve, reranker, tmp_path, default, query):
    prompts = {"query": "query ", "document": "sea "}
    settings = {"model_type": "CrossEncoder", "prompts": prompts, "default_prompt_name": default}
    prompted = bert(labels=1).with_modules(
        model=settings, transformer_task="sequence-classification", module_output_name="scores"
    )
    server = serve(*named(plain=reranker, prompted=prompted.write(tmp_path)))
    expected = post(server, "/v1/rerank", query=query, documents=["tide"])["results"]
    assert post(server, "/v1/rerank", model="prompted", query="is", documents=["tide"])["results"] == expected


@pytest.mark.parametrize("route", ["embeddings", "rerank"])
def test_a_long_query_or_prefix_is_tokenized_once(serve, embedder, reranker, route):
    """To this tokenizer a long word is one unknown token, so its size costs nothing but tokenizing."""
    server = serve(embedder if route == "embeddings" else reranker, "--threads", 1)

    def cost_and_answer(word, count):
        shared, each = ("prefix", "input") if route == "embeddings" else ("query", "documents")
        before = server.cpu_ticks()
        answer = post(server, f"/v1/{route}", **{shared: word, each: ["s tide"] * count})
        return server.cpu_ticks() - before, answer.get("data") or answer["results"]

    short_cost, expected = cost_and_answer("a" * 2000, 200)
    single_cost, _ = cost_and_answer("b" * 262_000, 1)
    long_cost, answer = cost_and_answer("a" * 262_000, 200)
    assert answer == expected
    assert long_cost <= 3 * (short_cost + single_cost) + 5


def test_truncation_can_be_forbidden(server):
    answer = server.post("/v1/embeddings", {"input": TEXTS, "truncate": False})
    assert answer.refusal() == (400, "context_length_exceeded")
    assert "index 3 is longer than the context of 300" in answer.text
    assert post(server, input="sea " * 298, truncate=False)["truncated"] == []


@pytest.mark.parametrize(
    ("route", "change", "param"),
    [
        ("embeddings", {"input": None}, "input"),
        ("embeddings", {"input": []}, "input"),
        ("embeddings", {"input": 5}, "input"),
        ("embeddings", {"input": ["a", None]}, "input[1]"),
        ("embeddings", {"input": ["a"] * 2049}, "input"),
        ("embeddings", {"dimensions": 0}, "dimensions"),
        ("embeddings", {"dimensions": 65}, "dimensions"),
        ("embeddings", {"encoding_format": "int8"}, "encoding_format"),
        ("embeddings", {"truncate_prompt_tokens": 5}, "truncate_prompt_tokens"),
        ("embeddings", {"prompt_name": "query"}, "prompt_name"),
        ("embeddings", {"output_dimension": 8}, "output_dimension"),
        ("embeddings", {"output_dtype": "int8"}, "output_dtype"),
        ("embeddings", {"truncation": "END"}, "truncation"),
        ("embeddings", {"input_type": "poem"}, "input_type"),
        ("rerank", {"truncation_direction": "Left"}, "truncation_direction"),
        ("rerank", {"instruction": "Find the tides"}, "instruction"),
        ("rerank", {"top_k": 0}, "top_k"),
        ("rerank", {"query": None}, "query"),
        ("rerank", {"query": "a" * 300_000}, "query"),
        ("rerank", {"documents": "a"}, "documents"),
        ("rerank", {"documents": []}, "documents"),
        ("rerank", {"documents": ["a"] * 16385}, "documents"),
        ("rerank", {"documents": ["a", 5]}, "documents[1]"),
        ("rerank", {"documents": [{"title": "a"}]}, "documents[0].text"),
        ("rerank", {"top_n": 0}, "top_n"),
        ("rerank", {"max_tokens_per_doc": 10}, "max_tokens_per_doc"),
    ],
)
def test_a_refusal_names_the_field(server, route, change, param):
    answer = server.post(f"/v1/{route}", {"input": "a", "query": "a", "documents": ["a"]} | change)
    assert (answer.status, answer.json()["error"]["param"]) == (400, param)


def test_rerank_sorts_by_score_and_then_by_index(pestle, server, reranker):
    documents = [*TEXTS, TEXTS[0]]
    results = pestle.json("rerank", reranker, "the tide", *documents)["results"]
    assert results == sorted(results, key=lambda result: (-result["relevance_score"], result["index"]))
    answer = post(server, "/v1/rerank", query="the tide", documents=documents, top_n=99)
    assert (answer["results"], answer["model"], answer["truncated"]) == (results, "ranks", [3])
    neutral = {"instruction": "", "truncation": True, "output_dtype": "float"}
    answer = post(server, "/v1/rerank", query="the tide", documents=documents, top_k=1, **neutral)
    assert answer["results"] == results[:1]
    objects = [{"text": text} for text in documents]
    for path in ("/v1/rerank", "/v2/rerank", "/rerank"):
        options = {"top_n": 2, "return_documents": True, "max_tokens_per_doc": 4096}
        answer = post(server, path, query="the tide", documents=objects, **options)
        assert answer["results"] == [
            {**result, "document": objects[result["index"]]} for result in results[:2]
        ]


def test_several_scores_make_no_ranking(serve, tmp_path):
    answer = serve(bert(labels=3).write(tmp_path)).post("/v1/rerank", {"query": "a", "documents": ["b"]})
    assert answer.refusal() == (400, "wrong_model_kind")
    assert "gives 3 scores" in answer.text


ROUTES = [
    ("/v1/embeddings", {"input": "a"}, "embeds"),
    ("/v1/rerank", {"query": "a", "documents": ["b"]}, "ranks"),
    ("/v1/completions", SHORT, "chats"),
    ("/v1/chat/completions", {"messages": MESSAGES, "max_tokens": 1}, "chats"),
]


@pytest.mark.parametrize(("path", "body", "able"), ROUTES)
def test_a_route_takes_the_first_model_of_its_kind_and_no_other_kind(server, path, body, able):
    assert post(server, path, **body)["model"] == able
    assert server.post(path, {**body, "model": "nobody"}).refusal() == (404, "model_not_found")
    for other in {"embeds", "ranks", "chats"} - {able}:
        answer = server.post(path, {**body, "model": other})
        assert answer.refusal() == (400, "wrong_model_kind")
        assert f"such as '{able}'" in answer.text


def test_the_other_routes_know_encoders(server):
    models = server.get("/v1/models").json()["data"]
    assert [(model["id"], model["kind"]) for model in models] == [
        ("ranks", "reranker"),
        ("embeds", "embedder"),
        ("chats", "decoder"),
    ]
    assert models[1]["max_model_len"] == 300
    tokens = post(server, "/tokenize", prompt="the tide")["tokens"]
    assert post(server, "/detokenize", tokens=tokens)["prompt"] == "[CLS] the tide [SEP]"
    assert post(server, "/tokenize", messages=MESSAGES) == post(
        server, "/tokenize", messages=MESSAGES, model="chats"
    )
    assert server.get("/tokenizer_info").json()["chat_template"] is None
    assert server.get("/v1/embeddings").headers["Allow"] == "POST, OPTIONS"


def test_a_server_says_what_it_lacks(serve, embedder, chat_model):
    for model, path in (embedder, "/v1/completions"), (chat_model, "/v1/embeddings"):
        answer = serve(model).post(path, {"input": "a", "prompt": "a"})
        assert answer.refusal() == (400, "wrong_model_kind")
        assert "which this server lacks" in answer.text


def test_a_decoders_flags_leave_encoders_alone(pestle, serve, embedder, chat_model, tmp_path):
    (tmp_path / "template").write_text(CHATML)
    flags = [
        "--kv-memory",
        "1M",
        "--context",
        400,
        "--draft",
        "ngram",
        "--chat-template",
        tmp_path / "template",
    ]
    mixed = serve(*named(embeds=embedder, chats=chat_model), *flags)
    assert mixed.metric("pestle_kv_pages") == serve(chat_model, *flags).metric("pestle_kv_pages")
    assert [model["max_model_len"] for model in mixed.get("/v1/models").json()["data"]] == [300, 400]
    assert post(mixed, "/tokenizer_info", model="embeds")["chat_template"] is None
    assert "--draft needs" in pestle.error("serve", embedder, "--port", 0, "--draft", "ngram", status=2)
