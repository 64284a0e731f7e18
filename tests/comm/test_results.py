"""A split model gives what one process does."""

import numpy as np
import pytest

from comm.launching import QUICK_START, mpirun
from models.adapter_cases import ADAPTER_CASES
from models.cases import ONE_OF_EACH, TEXT, TINY_PROMPT
from support.tiny_families import qwen3
from support.tiny_hybrids import granite_mamba, lfm2, qwen3_5_text
from support.tiny_models import llama

SHORT_TEXT = TEXT[:300]
SPLITS = ["tensor", "pipeline"]
FAMILIES = ["gpt2-odd-sizes", "llama-both-biases", "gemma3-text-new-keys", "phi3-longrope-long", *ONE_OF_EACH]
# Under a sanitizer, a few stand for all.
EVERY_FAMILY = [
    pytest.param(
        case,
        ranks,
        marks=[] if ranks == 3 and case in ("gemma3-text", "qwen3-moe") else [pytest.mark.release_only],
    )
    for case in FAMILIES
    for ranks in (2, 3, 4)
]


def largest_difference(expected, actual):
    return np.abs(expected.log_probabilities - actual.log_probabilities).max()


@pytest.mark.parametrize(("case", "ranks"), EVERY_FAMILY)
def test_by_tensor_it_is_close_and_repeats_exactly_however_it_is_batched(
    score, score_split, tiny_case, case, ranks
):
    split = score_split(tiny_case(case), ranks, "tensor", "--kv", "f32")
    assert largest_difference(score(tiny_case(case), text=SHORT_TEXT), split) < 1e-3
    score_split(tiny_case(case), ranks, "tensor", "--batch-tokens", 5, "--threads", 2).assert_same_bits(split)


@pytest.mark.parametrize(("case", "ranks"), EVERY_FAMILY)
def test_as_a_pipeline_it_has_the_same_bits(score, score_split, tiny_case, case, ranks):
    score_split(tiny_case(case), ranks, "pipeline").assert_same_bits(score(tiny_case(case), text=SHORT_TEXT))


@pytest.mark.release_only
@pytest.mark.parametrize("split", SPLITS)
def test_with_open_mpis_own_choice_of_transport(score_split, tiny_case, split):
    launcher = [word for word in mpirun(2) if word not in QUICK_START]
    model = tiny_case("llama")
    score_split(model, 2, split, prefix=launcher).assert_same_bits(score_split(model, 2, split))


@pytest.mark.release_only
@pytest.mark.parametrize("quant", ["q8", "q4"])
@pytest.mark.parametrize("case", ["gpt2", "gemma3-text", "gemma4-text", "qwen3-moe", "granite-mamba-groups"])
def test_quantized(score, score_split, tiny_case, case, quant):
    model = tiny_case(case)
    exact, whole = (score(model, "--quant", each, text=SHORT_TEXT) for each in ("none", quant))
    score_split(model, 3, "pipeline", "--quant", quant).assert_same_bits(whole)
    assert 0 < exact.mean_kl(score_split(model, 2, "tensor", "--quant", quant)) < 1.5 * exact.mean_kl(whole)


@pytest.mark.release_only
@pytest.mark.parametrize("split", SPLITS)
def test_more_ranks_than_there_are_heads_layers_or_hidden_values(score, score_split, tmp_path, split):
    model = llama(num_hidden_layers=1, num_attention_heads=2, intermediate_size=3).write(tmp_path)
    assert largest_difference(score(model, text=SHORT_TEXT), score_split(model, 6, split)) < 1e-3


@pytest.mark.release_only
@pytest.mark.parametrize("split", SPLITS)
def test_one_rank_is_one_process(score, score_split, tiny_case, split):
    score_split(tiny_case("llama"), 1, split).assert_same_bits(score(tiny_case("llama"), text=SHORT_TEXT))


@pytest.mark.release_only
@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.usefixtures("unpaced")
def test_replies_are_the_same_with_any_draft_and_are_printed_once(pestle, tiny_case, split):
    command = ["run", tiny_case("mistral"), TINY_PROMPT * 2, "--raw", "--ignore-eos", "-n", 60]
    ranks = {"prefix": mpirun(3)}
    assert pestle(*command, "--parallel", split, **ranks).stdout == pestle(*command).stdout
    command += ["--temperature", 0.7, "--top-k", 5, "--seed", 3]
    expected = pestle.json(*command)["ids"]
    for draft in ("ngram", "self", tiny_case("mistral")):
        reply = pestle.json(*command, "--parallel", split, "--draft", draft, **ranks)
        assert reply["ids"] == expected
        assert draft != "self" or reply["timings"]["drafted_tokens"] > 0
    assert pestle.json(*command, "--parallel", split, "--no-kv-cache", **ranks)["ids"] == expected


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("heads", "kv_heads", "ranks"), [(9, 3, 2), (10, 5, 3), (14, 2, 3), (16, 8, 3), (20, 5, 2)]
)
def test_heads_that_do_not_divide(score, score_split, tmp_path, heads, kv_heads, ranks):
    model = qwen3(num_attention_heads=heads, num_key_value_heads=kv_heads, head_dim=8).write(tmp_path)
    assert largest_difference(score(model, text=SHORT_TEXT), score_split(model, ranks, "tensor")) < 1e-3


@pytest.mark.release_only
@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.usefixtures("unpaced")
def test_a_quantized_draft_is_split_as_its_model_is(pestle, tmp_path, split):
    """It shares the model's pages, though its head, which is large here, keeps more bits than its layers."""
    model = llama(
        num_hidden_layers=8, vocab_size=2048, num_attention_heads=6, num_key_value_heads=3, head_dim=16
    )
    command = ["run", model.write(tmp_path), "hello", "--ignore-eos", "-n", 200, "--parallel", split]
    plain, drafted = (pestle.json(*command, *more, prefix=mpirun(2)) for more in ([], ["--draft", "self"]))
    assert drafted["ids"] == plain["ids"]
    assert drafted["timings"]["drafted_tokens"] > 0


# These have next to no weights but those of their recurrent layers.
WIDE = {"hidden_size": 256, "num_hidden_layers": 2}
ONLY_RECURRENT = {
    "convolution": lambda: lfm2(**WIDE, full_attn_idxs=[], intermediate_size=32, block_multiple_of=1),
    "mamba": lambda: granite_mamba(**WIDE, num_local_experts=0, shared_intermediate_size=32),
    "delta": lambda: qwen3_5_text(
        **WIDE, intermediate_size=32, linear_key_head_dim=64, linear_value_head_dim=128
    ),
}


@pytest.mark.release_only
@pytest.mark.parametrize("name", ONLY_RECURRENT)
def test_each_of_two_ranks_holds_half_of_a_recurrent_layer(pestle, tmp_path, name):
    model = ONLY_RECURRENT[name]().write(tmp_path)
    whole = pestle.json("inspect", model, "--parallel", "tensor", prefix=mpirun(2))
    shares = [rank["weight_bytes"] / whole["weight_bytes"] for rank in whole["ranks"]]
    assert shares == pytest.approx([0.5, 0.5], abs=0.05)


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("build", "sizes", "ranks"),
    [
        # A norm for each group, and a rank that gets none.
        (granite_mamba, {"mamba_n_groups": 2}, 3),
        (granite_mamba, {"mamba_n_heads": 1}, 2),
        # Each rank has a whole group of heads and half of another.
        (qwen3_5_text, {"linear_num_key_heads": 3, "linear_num_value_heads": 6}, 2),
    ],
)
def test_recurrent_heads_that_do_not_divide(score, score_split, tmp_path, build, sizes, ranks):
    model = build(**sizes).write(tmp_path)
    assert largest_difference(score(model, text=SHORT_TEXT), score_split(model, ranks, "tensor")) < 1e-3


@pytest.mark.release_only
@pytest.mark.parametrize("name", ["lora-gpt2", "lora-experts", "lora-qwen3.5"])
def test_an_adapter_is_split_with_its_model(score, score_split, tmp_path, name):
    model = ADAPTER_CASES[name].model()
    folder = model.write(tmp_path / "model")
    lora = ["--lora", ADAPTER_CASES[name].adapter(model).write(tmp_path / "adapter")]
    assert (
        largest_difference(score(folder, *lora, text=SHORT_TEXT), score_split(folder, 3, "tensor", *lora))
        < 1e-3
    )


@pytest.mark.release_only
def test_score_can_split_two_models(pestle, tiny_case, tmp_path):
    (tmp_path / "text").write_text(TEXT[:700])
    command = [
        "score",
        tiny_case("qwen2"),
        "--file",
        tmp_path / "text",
        "--quant",
        "q4",
        "--kl",
        "--context",
        200,
    ]
    assert pestle.json(*command, "--parallel", "pipeline", prefix=mpirun(2)) == pestle.json(*command)


@pytest.mark.real_model
@pytest.mark.parametrize("ranks", [2, 4])
def test_smollm2_whose_heads_do_not_divide(score, score_split, ranks):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert largest_difference(score(model, text=SHORT_TEXT), score_split(model, ranks, "tensor")) < 1e-3


@pytest.mark.real_model
@pytest.mark.parametrize("quant", ["none", "q4"])
def test_each_of_two_ranks_holds_about_half(pestle, quant):
    command = ["inspect", "HuggingFaceTB/SmolLM2-135M-Instruct", "--quant", quant]
    whole = pestle.json(*command, "--parallel", "tensor", prefix=mpirun(2))
    assert len(whole["ranks"]) == 2
    assert max(rank["weight_bytes"] for rank in whole["ranks"]) <= 0.6 * whole["weight_bytes"]
    assert [3 * rank["kv_bytes_per_token"] for rank in whole["ranks"]] == [
        2 * whole["kv_bytes_per_token"]
    ] * 2


@pytest.mark.release_only
def test_the_stages_of_a_pipeline_are_even(pestle, tmp_path):
    model = llama(num_hidden_layers=12).write(tmp_path)
    whole = pestle.json("inspect", model, "--parallel", "pipeline", prefix=mpirun(4))
    weights, pages = (
        [rank[name] / whole[name] for rank in whole["ranks"]]
        for name in ("weight_bytes", "kv_bytes_per_token")
    )
    assert weights == pytest.approx([0.25] * 4, abs=0.05)
    # Rank 0 has the vocabulary's projection, and a cut may fall between a layer's halves.
    assert [12 * share for share in pages] == pytest.approx([2, 3, 4, 3])


@pytest.mark.release_only
def test_each_rank_keeps_its_own_packed_weights(pestle, score_split, tiny_case, tmp_path):
    cache = {"PESTLE_CACHE": tmp_path}
    assert "packing" in score_split(tiny_case("llama"), 2, "tensor", env=cache).stderr
    written = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
    score_split(tiny_case("llama"), 2, "tensor", env=cache)
    assert len(written) == 2
    assert {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()} == written
