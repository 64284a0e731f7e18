"""The adapters whose outputs scripts/record_references.sh records from PEFT."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from models.cases import FULL, LINEAR, ODD
from support.tiny_adapters import PREFIX, RANK, TinyAdapter, lora
from support.tiny_experts import qwen3_moe
from support.tiny_families import gemma3, gemma3_text, phi3
from support.tiny_hybrids import granite_mamba, lfm2, lfm2_moe, lfm3, qwen3_5, qwen3_next
from support.tiny_models import TinyModel, gpt2, llama


@dataclass(frozen=True)
class AdapterCase:
    model: Callable[[], TinyModel]
    adapter: Callable[[TinyModel], TinyAdapter]
    features: tuple[str, ...] = ()
    """Config keys without which the result changes, or the adapter is refused."""


def targeting(model: TinyModel, *names: str, **config: Any) -> TinyAdapter:
    return lora(model, rf"(^|\.)({'|'.join(names)})$", target_modules=list(names), **config)


def patterns(model: TinyModel) -> TinyAdapter:
    # A key matches from a dot on, and the first that matches counts.
    ranks = {
        "_proj": 9,
        "layers.0.self_attn.q_proj": 5,
        r"^model\.layers\.\d\.mlp\.(up|down)_proj": 2,
        "q_proj": 1,
    }
    alphas = {"^v_proj": 90, "1.mlp.down_proj": 1.5, "[kv]_proj": 11}
    names = ["q_proj", "v_proj", "up_proj", "down_proj"]
    adapter = targeting(model, *names, rank_pattern=ranks, alpha_pattern=alphas, use_rslora=True)
    return adapter.adapt("q_proj", 1).adapt("0.self_attn.q_proj", 5).adapt("(up|down)_proj", 2)


def saving(model: TinyModel, *modules: str, **config: Any) -> TinyAdapter:
    adapter = targeting(model, "o_proj", modules_to_save=list(modules), **config)
    return adapter.replace(rf"(^|\.)({'|'.join(modules)})\.")


def tied_copies(model: TinyModel) -> TinyAdapter:
    adapter = saving(model, "embed_tokens", ensure_weight_tying=True)
    adapter.tensors[f"{PREFIX}lm_head.weight"] = adapter.tensors[f"{PREFIX}model.embed_tokens.weight"]
    return adapter


def biases(model: TinyModel) -> TinyAdapter:
    adapter = targeting(model, "q_proj", bias="all", lora_bias=True)
    return adapter.replace(r"[kvo]_proj\.bias").replace(r"q_proj\.bias", "base_layer.")


def fused_experts(model: TinyModel) -> TinyAdapter:
    parameters = ["gate_up_proj", "down_proj", "gate.weight"]
    config: dict[str, Any] = {
        "rank_pattern": {r".*\.gate_up_proj": 2},
        "alpha_pattern": {"down_proj": 7, "gate.weight": 2},
    }
    adapter = lora(
        model, r"(q_proj|gate)$", target_modules=["q_proj"], target_parameters=parameters, **config
    )
    width, inner, experts = (
        model.config[key] for key in ("hidden_size", "moe_intermediate_size", "num_experts")
    )
    for layer in range(model.config["num_hidden_layers"]):
        adapter.factors(f"model.layers.{layer}.mlp.experts.base_layer", 2 * inner, width, 2 * experts)
        adapter.factors(f"model.layers.{layer}.mlp.experts", width, inner, RANK * experts)
    return adapter


def text_part(model: TinyModel) -> TinyAdapter:
    """The model in memory has other names than its checkpoint."""
    adapter = lora(model, r"q_proj$", target_modules=r".*language_model.*\.q_proj")
    return renamed(adapter, "language_model.model.", "model.language_model.")


def renamed(adapter: TinyAdapter, saved: str, in_memory: str) -> TinyAdapter:
    adapter.tensors = {name.replace(saved, in_memory): tensor for name, tensor in adapter.tensors.items()}
    return adapter


def with_experts(adapter: TinyAdapter, module: str, experts: int, width: int, inner: int) -> TinyAdapter:
    adapter.factors(f"{module}.base_layer", 2 * inner, width, RANK * experts)
    return adapter.factors(module, width, inner, RANK * experts)


def lfm_experts(model: TinyModel) -> TinyAdapter:
    adapter = targeting(model, "in_proj", target_parameters=["gate_up_proj", "down_proj"])
    return with_experts(adapter, "model.layers.2.feed_forward.experts", 6, 64, 24)


def granite_layers(model: TinyModel) -> TinyAdapter:
    adapter = lora(
        model,
        r"(in_proj|out_proj|q_proj|_linear|router\.layer)$",
        target_modules=["in_proj", "out_proj", "q_proj", "input_linear", "output_linear"],
        target_parameters=["gate_up_proj", "down_proj", "router.weight"],
    )
    for layer in range(2):
        with_experts(adapter, f"model.layers.{layer}.block_sparse_moe.experts", 8, 64, 24)
    return renamed(adapter, "router.layer", "router")


def qwen_text(model: TinyModel, *names: str) -> TinyAdapter:
    """transformers loads neither the prediction head nor, for text, the vision tower."""
    adapter = lora(model, rf"^model\.(?!visual).*\.({'|'.join(names)})$", target_modules=list(names))
    return renamed(adapter, "model.language_model.", "model.")


QWEN_LAYERS: dict[str, Any] = {"layer_types": [LINEAR, FULL], "num_hidden_layers": 2}
TIED = partial(llama, tie_word_embeddings=True)
GEMMA: dict[str, Any] = {"head_dim": 22, "sliding_window": 37} | ODD

ADAPTER_CASES = {
    "lora-bf16": AdapterCase(
        partial(llama, dtype="BF16", **ODD),
        lambda model: targeting(model, "q_proj", "v_proj", "gate_proj", dtype="BF16"),
        ("r", "lora_alpha"),
    ),
    "lora-patterns": AdapterCase(llama, patterns, ("rank_pattern", "alpha_pattern", "use_rslora")),
    "lora-some-layers": AdapterCase(
        partial(llama, num_hidden_layers=3),
        lambda model: lora(
            model,
            r"0\.mlp\.up_proj|[02]\.self_attn\.k_proj",
            dtype="F16",
            target_modules=["k_proj", "up_proj"],
            layers_to_transform=[0, 2],
            exclude_modules=["2.mlp.up_proj"],
        ),
        ("layers_to_transform", "exclude_modules"),
    ),
    "lora-gpt2": AdapterCase(gpt2, lambda model: targeting(model, "c_attn", "c_proj", fan_in_fan_out=True)),
    # PEFT corrects the flag for each layer, whichever way it is wrong.
    "lora-gpt2-flag-unset": AdapterCase(gpt2, lambda model: targeting(model, "c_proj", "wpe")),
    "lora-flag-set": AdapterCase(llama, lambda model: targeting(model, "o_proj", fan_in_fan_out=True)),
    "lora-biases": AdapterCase(partial(llama, attention_bias=True), biases, ("lora_bias",)),
    "lora-saved-modules": AdapterCase(llama, lambda model: saving(model, "lm_head", "norm", "mlp")),
    "lora-tied-saved-head": AdapterCase(TIED, lambda model: saving(model, "lm_head")),
    "lora-tied-saved-embedding": AdapterCase(TIED, lambda model: saving(model, "embed_tokens")),
    "lora-tied-saved-both": AdapterCase(TIED, tied_copies),
    "lora-tied-head": AdapterCase(
        TIED, lambda model: targeting(model, "lm_head").replace("lm_head", "base_layer.")
    ),
    "lora-tied-embedding": AdapterCase(
        partial(gemma3_text, **GEMMA),
        lambda model: targeting(model, "embed_tokens").replace("embed_tokens", "base_layer."),
    ),
    "lora-gemma3": AdapterCase(partial(gemma3, **GEMMA), text_part),
    "lora-phi3": AdapterCase(
        partial(phi3, **ODD), lambda model: targeting(model, "qkv_proj", "gate_up_proj")
    ),
    "lora-experts": AdapterCase(
        partial(qwen3_moe, fused=True), fused_experts, ("rank_pattern", "alpha_pattern", "target_parameters")
    ),
    # As PEFT saved them before transformers fused its experts.
    "lora-single-experts": AdapterCase(
        qwen3_moe, lambda model: targeting(model, "gate_proj", "up_proj", "down_proj", "gate")
    ),
    "lora-lfm2": AdapterCase(
        partial(lfm2, tie_word_embeddings=True),
        lambda model: targeting(model, "in_proj", "out_proj", "q_proj", "w1", "w2", "lm_head"),
    ),
    "lora-lfm2-moe": AdapterCase(lfm2_moe, lfm_experts),
    "lora-lfm3": AdapterCase(
        partial(lfm3, num_hidden_layers=3),
        lambda model: renamed(
            lora(model, "(gate|o)_proj$", target_modules=["g_proj", "o_proj"]), "gate_proj", "g_proj"
        ),
    ),
    "lora-granite-mamba": AdapterCase(
        partial(granite_mamba, layer_types=["mamba", "attention"], attention_multiplier=0.25), granite_layers
    ),
    "lora-qwen3.5": AdapterCase(
        partial(qwen3_5, dtype="BF16", **QWEN_LAYERS),
        lambda model: qwen_text(model, "in_proj_qkv", "in_proj_a", "out_proj", "q_proj", "up_proj"),
    ),
    "lora-qwen3-next": AdapterCase(
        partial(qwen3_next, **QWEN_LAYERS),
        lambda model: qwen_text(
            model,
            "in_proj_qkvz",
            "in_proj_ba",
            "q_proj",
            "gate_proj",
            "up_proj",
            "down_proj",
            "shared_expert_gate",
        ),
    ),
}
