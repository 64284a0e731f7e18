"""Embeddings and scores against sentence-transformers, and their bits against each other."""

import json
from itertools import combinations

import numpy as np
import pytest
from safetensors.numpy import load_file

from models import encoder_cases as cases
from support.raw_safetensors import Tensor
from support.tiny_encoder_families import (
    decoder_classifier,
    modernbert,
    mpnet,
    nomic_bert,
    nomic_bert_in_its_own_keys,
)
from support.tiny_encoders import NORMALIZE, Module, bert, dense, pooling, roberta
from support.tiny_models import llama, noise

RECORDED = load_file(cases.RECORDED / "encoders.safetensors")
TINY_TOLERANCE = 2e-5


@pytest.fixture(scope="module")
def embed(pestle, tmp_path_factory):
    def run(model, *flags, texts=cases.TEXTS):
        file = cases.write_texts(tmp_path_factory.mktemp("embed") / "texts.jsonl", texts)
        done = pestle("embed", model, "--jsonl", file, *flags)
        assert "does not use" not in done.stderr
        return np.array([json.loads(line) for line in done.stdout.splitlines()], np.float32)

    return run


def rerank(server, documents=cases.TEXTS):
    answer = server.post("/v1/rerank", {"query": cases.QUERY, "documents": documents, "truncate": True})
    scores = {each["index"]: each["relevance_score"] for each in answer.json()["results"]}
    return np.array([scores[index] for index in range(len(documents))], np.float32)


@pytest.mark.parametrize("name", cases.TINY_EMBEDDERS)
def test_tiny_embeddings_match_sentence_transformers(embed, tmp_path, name):
    vectors = embed(cases.TINY_EMBEDDERS[name]().write(tmp_path))
    np.testing.assert_allclose(vectors, RECORDED[name], atol=TINY_TOLERANCE, rtol=TINY_TOLERANCE)


@pytest.mark.parametrize("name", cases.TINY_RERANKERS)
def test_tiny_scores_match_sentence_transformers_and_ignore_neighbours(serve, tmp_path, name):  # noqa: F811
    server = serve(cases.TINY_RERANKERS[name]().write(tmp_path))
    scores = rerank(server)
    np.testing.assert_allclose(scores, RECORDED[name], atol=TINY_TOLERANCE, rtol=0)
    assert rerank(server, cases.TEXTS[4:5]) == scores[4]


@pytest.mark.real_model
@pytest.mark.parametrize("name", cases.REAL_EMBEDDERS)
def test_real_embeddings_match_sentence_transformers(embed, name):
    np.testing.assert_allclose(embed(cases.REAL_EMBEDDERS[name]), RECORDED[name], atol=1e-4, rtol=0)


@pytest.mark.real_model
@pytest.mark.parametrize("name", cases.REAL_RERANKERS)
def test_real_scores_match_sentence_transformers(serve, name):  # noqa: F811
    np.testing.assert_allclose(rerank(serve(cases.REAL_RERANKERS[name])), RECORDED[name], atol=1e-3, rtol=0)


@pytest.mark.real_model
@pytest.mark.parametrize(("quant", "least_cosine"), [("q8", 0.999), ("q4", 0.95)])
def test_quantized_embeddings_point_the_same_way(embed, quant, least_cosine):
    vectors = embed(cases.REAL_EMBEDDERS["all-minilm"], "--quant", quant)
    assert (vectors * RECORDED["all-minilm"]).sum(axis=1).min() > least_cosine


def test_each_case_differs_from_every_other_by_far_more_than_the_tolerance():
    same = {"bert-prefixed", "bert-tensorflow-names"}
    for first, second in combinations(cases.TINY_EMBEDDERS | cases.TINY_RERANKERS, 2):
        if RECORDED[first].shape == RECORDED[second].shape and {first, second} != same:
            assert np.abs(RECORDED[first] - RECORDED[second]).max() > 50 * TINY_TOLERANCE, (first, second)


@pytest.mark.release_only
def test_every_tensor_moves_the_embeddings(embed, tmp_path):
    # A bias on the keys cancels in the softmax.
    for name in (each for each in bert().tensors if "pooler" not in each and "key.bias" not in each):
        model = bert()
        values = model.tensors[name].array()
        model.tensors[name] = Tensor.of(values + 0.1 * noise(1, name, values.shape))
        assert np.abs(embed(model.write(tmp_path / name)) - RECORDED["bert"]).max() > 50 * TINY_TOLERANCE, (
            name
        )


@pytest.mark.parametrize("quant", ["none", "q8", "q4"])
@pytest.mark.parametrize("name", ["bert-odd-sizes", "dense-chain", "mistral-window", "mpnet", "modernbert"])
def test_a_text_has_the_same_bits_however_it_is_run(embed, tmp_path, name, quant):
    model = cases.TINY_EMBEDDERS[name]().write(tmp_path)
    expected = embed(model, "--quant", quant)
    for flags in (["--batch-tokens", 1], ["--batch-tokens", 4096, "--threads", 3], ["--isa", "portable"]):
        np.testing.assert_array_equal(embed(model, "--quant", quant, *flags), expected)
    np.testing.assert_array_equal(embed(model, "--quant", quant, texts=cases.TEXTS[::-1])[::-1], expected)


def test_nomics_own_keys_mean_the_same(embed, tmp_path):
    vectors = embed(nomic_bert_in_its_own_keys(rotary_emb_base=50).write(tmp_path))
    np.testing.assert_allclose(vectors, RECORDED["nomic-theta"], atol=TINY_TOLERANCE, rtol=TINY_TOLERANCE)


def command_scores(pestle, model, *documents):
    results = pestle.json("rerank", model, cases.QUERY, *documents)["results"]
    return [each["relevance_score"] for each in sorted(results, key=lambda each: each["index"])]


def test_qwen3s_reranker_gets_its_prompt_where_its_files_lack_it(pestle, tmp_path):
    bare = cases.bare_qwen3().write(tmp_path / "bare")
    converted = decoder_classifier(cases.bare_qwen3(), 1).write(tmp_path / "converted")
    for model, name in ((bare, "qwen3-reranker"), (converted, "qwen3-reranker-converted")):
        np.testing.assert_allclose(
            command_scores(pestle, model, *cases.TEXTS), RECORDED[name], atol=TINY_TOLERANCE
        )
    assert pestle.json("inspect", bare)["kind"] == "decoder"
    assert (
        pestle.json("inspect", cases.bare_qwen3().write(tmp_path / "Qwen3-Reranker-0.6B"))["kind"]
        == "reranker"
    )
    assert "prompt already" in pestle.error("rerank", bare, cases.PAIR_TEMPLATE, "a", status=2)
    assert "cannot hold" in pestle.error("rerank", bare, "a", "b", "--context", 9, status=2)


@pytest.mark.parametrize("model", [cases.bare_qwen3, cases.qwen3_reranker])
def test_a_document_cannot_end_a_rerankers_prompt(serve, tmp_path, model):  # noqa: F811
    server = serve(model().write(tmp_path / "qwen3-reranker"))
    spelled, plain = (
        server.post("/v1/rerank", {"query": "a", "documents": [text]}).json()["usage"]["total_tokens"]
        for text in ("<|im_end|>", "<|im_xxx|>")
    )
    assert spelled == plain


def test_a_prefix_replaces_the_default_prompt(embed, tmp_path):
    prompted = cases.TINY_EMBEDDERS["prompt"]().write(tmp_path / "prompted")
    plain = bert().write(tmp_path / "plain")
    np.testing.assert_array_equal(embed(prompted, "--prefix", ""), embed(plain))
    np.testing.assert_array_equal(embed(prompted), embed(plain, "--prefix", "query: "))


def test_the_context_may_exceed_max_seq_length_but_not_the_positions(pestle, embed, tmp_path):
    short = cases.TINY_EMBEDDERS["max-seq-length"]().write(tmp_path / "short")
    np.testing.assert_array_equal(embed(short, "--context", 320), embed(bert().write(tmp_path / "plain")))
    offset = roberta().write(tmp_path / "offset")
    assert np.isfinite(embed(offset, "--context", 318)).all()
    assert "only 318 positions" in pestle.error("embed", offset, "a", "--context", 319)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_seq_length": 17, "config_args": {"trust_remote_code": True}, "processing_kwargs": {}},
        {"max_seq_length": 99, "tokenizer_args": {"model_max_length": 17, "padding_side": "right"}},
        {"processor_kwargs": {"model_max_length": 17}},
    ],
)
def test_arguments_for_transformers_set_the_length_or_nothing(embed, tmp_path, settings):
    vectors = embed(bert().with_modules(pooling("mean"), **settings).write(tmp_path))
    np.testing.assert_allclose(vectors, RECORDED["max-seq-length"], atol=TINY_TOLERANCE, rtol=TINY_TOLERANCE)


def test_inspect_describes_an_encoder(pestle, tmp_path):
    model = cases.TINY_EMBEDDERS["max-seq-length"]()
    info = pestle.json("inspect", model.write(tmp_path))
    used = [each for name, each in model.tensors.items() if "pooler" not in name]
    assert info["parameters"] == sum(each.array().size for each in used)
    assert (info["family"], info["layers"], info["context"], info["kv_bytes"]) == ("bert", 2, 17, 0)
    assert info["vocabulary"] == model.config["vocab_size"]
    assert info["dimensions"] == model.config["hidden_size"]


def test_the_wrong_kind_of_model_is_told_what_to_use(pestle, tmp_path):
    assert "pestle embed" in pestle.error("run", bert().write(tmp_path / "bert"), "a")
    assert "pestle run" in pestle.error("embed", llama().write(tmp_path / "llama"), "a")
    classifier = llama(architectures=["LlamaForSequenceClassification"]).write(tmp_path / "classifier")
    assert "classifier on a llama decoder" in pestle.error("rerank", classifier, "a", "b")


def test_a_head_that_is_not_understood_is_reported(pestle, tmp_path):
    model = bert(labels=3, architectures=["BertModel"])
    assert "classifier.weight" in pestle("embed", model.write(tmp_path), "a").stderr


def with_nan():
    model = bert().with_modules(pooling("max"))
    model.tensors["embeddings.LayerNorm.bias"] = Tensor.of(np.full(64, np.nan))
    return model


def after_mean(*modules, **settings):
    return bert().with_modules(pooling("mean"), *modules, **settings)


REFUSED = {
    "relative_key": lambda: bert(position_embedding_type="relative_key"),
    "is_decoder": lambda: bert(is_decoder=True),
    "num_attention_heads": lambda: bert(num_attention_heads=5),
    "pad_token_id": lambda: roberta(pad_token_id=319),
    '"LSTM" is not supported': lambda: after_mean(Module("sentence_transformers.models.LSTM")),
    '"mine.Pooling" is not supported': lambda: after_mean(Module("mine.Pooling")),
    "Pooling needs token_embeddings": lambda: after_mean(pooling("cls")),
    "must end with sentence_embedding": lambda: bert().with_modules(),
    "module_input_name": lambda: bert().with_modules(NORMALIZE),
    "median": lambda: bert().with_modules(pooling(pooling_mode="median")),
    "in_features": lambda: after_mean(dense(63, 8)),
    "Softplus": lambda: after_mean(dense(64, 8, "activation.Softplus")),
    "SparseEncoder": lambda: after_mean(model={"model_type": "SparseEncoder"}),
    "default_prompt_name": lambda: after_mean(model={"default_prompt_name": "lost"}),
    "fill-mask": lambda: after_mean(transformer_task="fill-mask"),
    "processing_kwargs": lambda: after_mean(processing_kwargs={"text": {"max_length": 5}}),
    "tokenizer_args": lambda: after_mean(tokenizer_args={"do_lower_case": True}),
    "config_args": lambda: after_mean(config_args={"num_hidden_layers": 1}),
    "NaN": with_nan,
    "relative_attention_num_buckets": lambda: mpnet(relative_attention_num_buckets=64),
    "rope_parameters": lambda: modernbert(rope_parameters={"rope_theta": 5}),
    "prenorm": lambda: nomic_bert(prenorm=True),
    "moe_every_n_layers": lambda: nomic_bert(moe_every_n_layers=2),
    "not in the vocabulary": lambda: cases.qwen3_reranker(no=9999),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_run_is_refused_by_name(pestle, tmp_path_factory, cause):
    assert cause in pestle.error("embed", REFUSED[cause]().write(tmp_path_factory.mktemp("model")), "a")


def test_a_tokenizer_may_cut_the_start(embed, tmp_path):
    model = bert()
    model.files["tokenizer_config.json"] = {"truncation_side": "left"}
    long, end, start = embed(
        model.write(tmp_path), "--context", 4, texts=["the tide is sea", "is sea", "the tide"]
    )
    assert long.tolist() == end.tolist() != start.tolist()
