"""`--lora`, against PEFT in fp32 and against checkpoints that were merged beforehand."""

import copy
import json
import shutil

import numpy as np
import pytest

from models.adapter_cases import ADAPTER_CASES, targeting
from models.cases import TINY_PROMPT
from models.recording import Recording
from support.raw_safetensors import Tensor
from support.tiny_adapters import PREFIX, RANK, lora
from support.tiny_encoders import bert
from support.tiny_experts import qwen3_moe
from support.tiny_models import CHATML, VOCAB_SIZE, gpt2, llama

TOLERANCE = 5e-4
GREEDY = ["--raw", "--ignore-eos", "--temperature", 0]
Q_PROJ = f"{PREFIX}model.layers.0.self_attn.q_proj"


def write(folder, model, adapter):
    """The arguments that load the two."""
    return model.write(folder / "model"), "--lora", adapter.write(folder / "adapter")


def build(name):
    model = ADAPTER_CASES[name].model()
    return model, ADAPTER_CASES[name].adapter(model)


@pytest.mark.parametrize("name", ADAPTER_CASES)
def test_outputs_match_peft(pestle, score, tmp_path, name):
    recording, arguments = Recording.load(name), write(tmp_path, *build(name))
    scored = score(*arguments)
    assert recording.worst_error(scored.logits) <= TOLERANCE
    assert "warning" not in scored.stderr
    assert recording.worst_error(score(arguments[0]).logits) > 100 * TOLERANCE
    expected = recording.reply("raw")["ids"]
    assert pestle.json("run", *arguments, TINY_PROMPT, *GREEDY, "-n", len(expected))["ids"] == expected


@pytest.mark.parametrize(
    ("name", "key"), [(name, key) for name, case in ADAPTER_CASES.items() for key in case.features]
)
def test_dropping_a_field_is_noticed(pestle, score, tmp_path, name, key):
    model, adapter = build(name)
    del adapter.config[key]
    arguments = write(tmp_path, model, adapter)
    if key in ("lora_alpha", "alpha_pattern", "use_rslora", "target_parameters"):
        assert Recording.load(name).worst_error(score(*arguments).logits) > 10 * TOLERANCE
    else:
        assert "adapter_model.safetensors" in pestle.error("inspect", *arguments)


@pytest.mark.parametrize("name", ["lora-experts", "lora-single-experts"])
def test_either_form_of_adapter_fits_either_form_of_experts(score, tmp_path, name):
    other_form = qwen3_moe(fused=name == "lora-single-experts")
    scored = score(*write(tmp_path, other_form, build(name)[1]))
    assert Recording.load(name).worst_error(scored.logits) <= TOLERANCE


def test_a_checkpoint_saved_without_its_wrapper(score, tmp_path):
    model, adapter = build("lora-gpt2")
    model.tensors = {name.removeprefix("transformer."): tensor for name, tensor in model.tensors.items()}
    assert (
        Recording.load("lora-gpt2").worst_error(score(*write(tmp_path, model, adapter)).logits) <= TOLERANCE
    )


def adapter_and_sum(model, modules):
    """The factors have so few bits that B * A is exact, and adding it rounds once in any order."""
    adapter, merged = lora(model, modules, lora_alpha=2 * RANK), copy.deepcopy(model)
    factors = {name: np.rint(tensor.array() * 64) / 64 for name, tensor in adapter.tensors.items()}
    adapter.tensors = {name: Tensor.of(values) for name, values in factors.items()}
    for name, tensor in model.tensors.items():
        a, b = (factors.get(f"{PREFIX}{name.removesuffix('weight')}lora_{which}.weight") for which in "AB")
        merged.tensors[name] = Tensor.of(tensor.array() + (0 if a is None else 2 * b @ a))
    return adapter, merged


@pytest.mark.parametrize("quant", ["none", "q8", "q4"])
@pytest.mark.parametrize(
    ("family", "modules"), [(llama, "(q|v|up|down)_proj"), (qwen3_moe, r"experts\.[13]\.(up|down)_proj")]
)
def test_the_sum_is_taken_in_fp32_before_quantizing(score, tmp_path, family, modules, quant):
    model = family(dtype="BF16")
    adapter, merged = adapter_and_sum(model, modules)
    expected = score(merged.write(tmp_path / "merged"), "--quant", quant, "--threads", 1)
    score(*write(tmp_path, model, adapter), "--quant", quant, "--threads", 3).assert_same_bits(expected)


@pytest.mark.parametrize(
    ("encoder", "command"),
    [({"prefix": "bert."}, "embed"), ({"labels": 1}, "rerank")],
    ids=["embed", "rerank"],
)
def test_encoders_are_adapted_too(pestle, tmp_path, encoder, command):
    model = bert(dtype="BF16", **encoder)
    adapter, merged = adapter_and_sum(model, "query|value|dense|classifier")
    texts = ["the tide", "the sea is", "of tea"]
    folder, *flag = write(tmp_path, model, adapter)
    adapted = pestle(command, folder, *texts, *flag).stdout
    assert adapted == pestle(command, merged.write(tmp_path / "merged"), *texts).stdout
    assert adapted != pestle(command, folder, *texts).stdout


def test_the_cache_tells_adapters_apart_and_sees_edits(pestle, score, tmp_path):
    model, env = llama(), {"PESTLE_CACHE": tmp_path / "cache"}
    folder, _, first = write(tmp_path, model, targeting(model, "q_proj"))

    def files():
        return {path: path.stat().st_ino for path in env["PESTLE_CACHE"].iterdir()}

    plain, adapted = score(folder, env=env), score(folder, "--lora", first, env=env)
    cached = files()
    score(folder, env=env).assert_same_bits(plain)
    score(folder, "--lora", first, env=env).assert_same_bits(adapted)
    assert files() == cached
    assert len(cached) == 2
    assert pestle("cache", "list", env=env).stdout.count(str(folder)) == 2

    for edit in ({"seed": 1}, {"lora_alpha": 9}):
        edited = targeting(model, "q_proj", **({"seed": 1} | edit))
        if "seed" in edit:
            edited.write(first)
        else:
            (first / "adapter_config.json").write_text(json.dumps(edited.config))
        expected = score(folder, "--lora", edited.write(tmp_path / "copy"))
        score(folder, "--lora", first, env=env).assert_same_bits(expected)
    assert len(files()) == 2

    shutil.rmtree(first)
    score(folder, "--quant", "q8", env=env)
    assert len(files()) == 2


@pytest.mark.usefixtures("unpaced")
def test_a_draft_of_itself_is_adapted_and_another_model_is_not(pestle, tmp_path):
    model = llama()
    arguments = [
        *write(tmp_path, model, lora(model, "_proj|lm_head", lora_alpha=30)),
        "tea",
        *GREEDY,
        "-n",
        100,
    ]
    expected = pestle.json("run", *arguments)["ids"]
    assert pestle.json("run", *arguments, "--draft", gpt2().write(tmp_path / "other"))["ids"] == expected

    env = {"PESTLE_CACHE": tmp_path / "cache"}
    assert pestle.json("run", *arguments, "--draft", "self", env=env)["ids"] == expected
    cached = set(env["PESTLE_CACHE"].iterdir())
    pestle("run", *arguments, "--quant", "q4", env=env)
    assert set(env["PESTLE_CACHE"].iterdir()) == cached


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"peft_type": "IA3"}, "IA3"),
        ({"peft_type": "ADALORA"}, "ADALORA"),
        ({"peft_type": None}, "peft_type"),
        ({"use_dora": True}, "DoRA"),
        ({"alora_invocation_tokens": [5]}, "alora_invocation_tokens"),
        ({"layer_replication": [[0, 2], [1, 2]]}, "layer_replication"),
        ({"trainable_token_indices": [0]}, "trainable_token_indices"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa_niter_4"),
        ({"init_lora_weights": "olora"}, "olora"),
        ({"use_newlora": True}, "use_newlora"),
        ({"r": 0}, '"r" must be'),
        ({"lora_alpha": "5"}, "lora_alpha"),
        ({"lora_alpha": 1e300}, "lora_alpha"),
        ({"rank_pattern": ["q_proj"]}, "rank_pattern"),
        ({"rank_pattern": {"q_proj": 1.5}}, "rank_pattern.q_proj"),
        ({"alpha_pattern": {"q_(proj": 1}}, "q_(proj"),
        ({"alpha_pattern": {r"(.*)*(.*)*\d": 1}}, "too long"),
        ({"modules_to_save": [1]}, "modules_to_save"),
        ({"target_modules": ["v_proj"]}, "does not target"),
    ],
)
def test_other_kinds_and_bad_fields_are_refused_by_name(pestle, tmp_path, config, named):
    adapter = targeting(llama(), "q_proj")
    adapter.config |= config
    message = pestle.error("inspect", *write(tmp_path, llama(), adapter))
    assert named in message
    assert "adapter_config.json" in message


def test_unset_fields_are_accepted_and_unknown_ones_named(pestle, tmp_path):
    unset = {"use_dora": False, "arrow_config": None, "loftq_config": {}, "use_newlora": False}
    adapter = targeting(llama(), "q_proj", **unset, init_lora_weights="Gaussian", trainer="mine")
    warnings = pestle("inspect", *write(tmp_path, llama(), adapter)).stderr
    assert warnings.count("warning") == 1
    assert '"trainer"' in warnings


@pytest.mark.parametrize(
    ("name", "tensor", "named"),
    [
        (f"{Q_PROJ}.lora_B.weight", None, "no lora_B"),
        (f"{Q_PROJ}.lora_A.weight", Tensor.of([]), "must be matrices"),
        (f"{Q_PROJ}.lora_A.weight", Tensor.of(np.ones((3, 64)), "I32"), "I32"),
        (f"{Q_PROJ}.lora_A.weight", Tensor.of(np.full((3, 64), np.nan)), "NaN"),
        (f"{Q_PROJ}.lora_magnitude_vector", Tensor.of(np.ones(64)), "DoRA"),
        (f"{Q_PROJ}.lora_E", Tensor.of(np.ones(3)), "lora_E"),
        pytest.param("a." * 100_000, Tensor.of(np.ones(3)), "limit of 1024", id="long-name"),
        (f"{PREFIX}score.weight", Tensor.of(np.ones((2, 64))), "score.weight"),
        (f"{PREFIX}lm_head.weight", Tensor.of(np.ones((300, 64))), "[300, 64]"),
    ],
)
def test_a_tensor_that_cannot_be_merged_is_named(pestle, tmp_path, name, tensor, named):
    adapter = targeting(llama(), "q_proj")
    adapter.tensors = {key: value for key, value in (adapter.tensors | {name: tensor}).items() if value}
    message = pestle.error("run", *write(tmp_path, llama(), adapter), "tea", "-n", 1, "--quant", "q8")
    assert named in message
    assert "adapter_model.safetensors" in message


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (gpt2(), "no tensor"),
        (llama(hidden_size=32), "[32, 32]"),
        (llama(num_hidden_layers=1), "layers.1"),
        (llama(num_hidden_layers=3), "layers.2"),
    ],
)
def test_an_adapter_for_another_model_is_an_error(pestle, tmp_path, model, named):
    message = pestle.error("inspect", *write(tmp_path, model, targeting(llama(), "q_proj")))
    assert "for another model" in message
    assert named in message


def test_an_adapter_does_not_hide_that_the_head_is_missing(pestle, tmp_path):
    model = llama(tie_word_embeddings=False)
    del model.tensors["lm_head.weight"]
    assert "lm_head.weight" in pestle.error("inspect", *write(tmp_path, model, targeting(model, "q_proj")))


@pytest.mark.parametrize("saved", ["model.embed_tokens.weight", "lm_head.weight"])
def test_tied_tables_share_an_update_if_the_adapter_says_so(score, tmp_path, saved):
    model = llama(tie_word_embeddings=True)
    adapter = targeting(model, "embed_tokens", ensure_weight_tying=True)
    a, b = (adapter.tensors[f"{PREFIX}model.embed_tokens.lora_embedding_{each}"].array() for each in "AB")
    table = model.tensors.pop("model.embed_tokens.weight")
    merged = copy.deepcopy(model)
    model.tensors[saved] = table
    merged.tensors[saved] = Tensor.of(table.array() + adapter.config["lora_alpha"] / RANK * (b @ a).T)
    expected = score(merged.write(tmp_path / "merged")).logits
    np.testing.assert_allclose(score(*write(tmp_path, model, adapter)).logits, expected, atol=TOLERANCE)


def test_an_adapter_in_the_models_folder_applies_unless_another_is_named(score, tmp_path):
    adapter = targeting(llama(), "q_proj", base_model_name_or_path="owner/base")
    apart = write(tmp_path, llama(), adapter)
    together = score(adapter.write(llama().write(tmp_path / "both")))
    together.assert_same_bits(score(*apart))
    assert "warning" not in together.stderr
    other = targeting(llama(), "v_proj").write(tmp_path / "other")
    score(tmp_path / "both", "--lora", other).assert_same_bits(score(apart[0], "--lora", other))


def test_an_adapter_that_names_another_folder_says_so(pestle, tmp_path):
    def said(base):
        adapter = targeting(llama(), "q_proj", base_model_name_or_path=str(base))
        return pestle("inspect", *write(tmp_path, llama(), adapter)).stderr

    assert "trained on owner/other" in said("owner/other")
    assert "trained on" in said(llama(seed=1).write(tmp_path / "other" / "model"))
    assert said(tmp_path / "model") == said("owner/model") == ""


def write_resized(folder, family, change, inside="", **config):
    """A model whose tokens an adapter has changed in number, and one that had as many all along."""
    model = family(**config)
    if change < 0:  # the model's tables are padded, as Qwen's are
        model = family(vocab_size=model.config["vocab_size"] - change, **config)
    resized = family(vocab_size=model.config["vocab_size"] + change, **config)
    adapter = lora(resized, "q_proj|c_attn|query|embed_tokens")
    factors = copy.deepcopy(adapter).write(folder / "factors")
    for name, tensor in resized.tensors.items():
        if tensor.shape != model.tensors[name].shape:
            adapter.tensors[PREFIX + name.replace(".weight", f".{inside}weight")] = tensor
    arguments = write(folder, model, adapter)
    if change > 0:
        added = resized.files["tokenizer.json"]["added_tokens"]
        added.append(added[-1] | {"id": model.config["vocab_size"], "content": "<new>"})
        for name, content in resized.files.items():
            (folder / "adapter" / name).write_text(json.dumps(content))
    return arguments, (resized.write(folder / "resized"), "--lora", factors)


@pytest.mark.parametrize(
    ("family", "change", "inside"),
    [(llama, 1, ""), (llama, 5, "base_layer."), (llama, -3, ""), (gpt2, 1, "")],
)
def test_an_adapter_may_resize_the_vocabulary_and_bring_its_tokenizer(
    score, tmp_path, family, change, inside
):
    adapted, expected = (
        score(*each, text="the <new> tea") for each in write_resized(tmp_path, family, change, inside)
    )
    adapted.assert_same_bits(expected)
    assert (VOCAB_SIZE in adapted.ids) == (change > 0)


def test_an_encoders_adapter_may_add_tokens(pestle, tmp_path):
    adapted, expected = (
        pestle("embed", *each, "a <new>").stdout for each in write_resized(tmp_path, bert, 1)
    )
    assert adapted == expected


def test_added_tokens_need_a_tokenizer(pestle, tmp_path):
    arguments, _ = write_resized(tmp_path, llama, 1)
    (tmp_path / "adapter" / "tokenizer.json").unlink()
    assert "no tokenizer" in pestle.error("inspect", *arguments)


def test_an_adapters_chat_template_is_used(pestle, tmp_path):
    arguments = write(tmp_path, llama(chat_template=CHATML), targeting(llama(), "q_proj"))
    (tmp_path / "adapter" / "chat_template.jinja").write_text("Q: {{ messages[0].content }}")
    reply = ["--ignore-eos", "--temperature", 0, "-n", 8]
    expected = pestle.json("run", *arguments, "Q: tea", "--raw", *reply)["ids"]
    assert pestle.json("run", *arguments, "tea", *reply)["ids"] == expected


def test_what_is_not_an_adapter_is_an_error(pestle, tmp_path):
    model, _, folder = write(tmp_path, llama(), lora(llama(), "nothing"))
    weights = folder / "adapter_model.safetensors"
    assert "nothing that changes" in pestle.error("inspect", model, "--lora", folder)
    assert "adapter's folder" in pestle.error("inspect", model, "--lora", weights)
    weights.rename(folder / "adapter_model.bin")
    assert "pickle" in pestle.error("inspect", model, "--lora", folder)
    assert "no adapter_config.json" in pestle.error("inspect", model, "--lora", model)
    assert "--lora" in pestle.error("inspect", folder)
    assert "no such folder" in pestle.error("inspect", model, "--lora", tmp_path / "missing")
    assert "--lora" in pestle.error("inspect", model, "--lora", "", status=2)
    assert "one adapter" in pestle.error("inspect", model, "--lora", folder, "--lora", folder, status=2)
