"""Small random checkpoints that see pictures, in the published layouts, with their processors' files.

    folder = gemma3(vision={"layer_norm_eps": 0.1}, images={"resample": 3}, head_dim=16).write(tmp_path)

`vision` overrides the tower's config, and `images` the image processor's. Other keywords go to the language
model, as those of `tiny_models.llama` do. Each template takes text, or a list of text and image parts.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from support import tiny_families, tiny_gemma4, tiny_hybrids
from support.raw_safetensors import Tensor
from support.tiny_families import with_towers
from support.tiny_models import VOCAB_SIZE, RandomWeights, TinyModel, llama, merged, noise

Settings = dict[str, Any]

SIGLIP = {
    "hidden_size": 40,
    "intermediate_size": 70,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "image_size": 24,
    "patch_size": 4,
}
NORMALIZED = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.5, 0.3, 0.4], "rescale_factor": 1 / 255}
IDEFICS3_TOKENS = [
    "<image>",
    "<fake_token_around_image>",
    "<global-img>",
    "<end_of_utterance>",
    *(f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)),
]
GEMMA3_TOKENS = {
    "image_token": "<image_soft_token>",
    "boi_token": "<start_of_image>",
    "eoi_token": "<end_of_image>",
}
GEMMA4_TOKENS = {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
QWEN_TOKENS = ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|video_pad|>"]
ROW_TOKEN = VOCAB_SIZE
"""The id that a picture's rows have, in every family."""


def pixels(width: int, height: int, seed: int = 0, channels: int = 3) -> NDArray[np.uint8]:
    """Patches of colour with sharp edges, under noise."""
    patches = noise(seed, "patches", (height // 7 + 1, width // 5 + 1, channels))
    coarse = patches.repeat(7, axis=0).repeat(5, axis=1)[:height, :width]
    return np.clip(128 + 80 * coarse + 20 * noise(seed, "grain", coarse.shape), 0, 255).astype(np.uint8)


def _text_options(tokens: list[str], picture: str, options: Settings) -> Settings:
    template = (
        "{% for message in messages %}{{ '<|im_start|>' + message['role'] + '\\n' }}"
        "{% if message['content'] is string %}{{ message['content'] }}{% else %}"
        "{% for part in message['content'] %}"
        f"{{{{ '{picture}' if part['type'] == 'image' else part['text'] }}}}"
        "{% endfor %}{% endif %}{{ '<|im_end|>\\n' }}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
    )
    return {"vocab_size": VOCAB_SIZE + len(tokens), "chat_template": template} | options


def _finish(model: TinyModel, weights: RandomWeights, tokens: list[str], files: Settings) -> TinyModel:
    tokenizer = model.files["tokenizer.json"]
    for number, text in enumerate(tokens, VOCAB_SIZE):
        tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | {"id": number, "content": text})
        tokenizer["model"]["vocab"][text] = number
    return TinyModel(model.config, model.tensors | weights.tensors, model.files | files)


def _weights(options: Settings) -> RandomWeights:
    return RandomWeights(options.get("seed", 0), options.get("dtype", "F32"), None)


def _add_patch_filters(weights: RandomWeights, name: str, shape: tuple[int, ...]) -> None:
    weights.add(f"{name}.weight", shape, 1 / math.sqrt(math.prod(shape[1:])), weights.dtype)
    weights.add(f"{name}.bias", shape[:1], 0.3, weights.dtype)


def _add_siglip(weights: RandomWeights, module: str, vision: Settings) -> None:
    width, inner, patch = vision["hidden_size"], vision["intermediate_size"], vision["patch_size"]
    _add_patch_filters(weights, f"{module}.embeddings.patch_embedding", (width, 3, patch, patch))
    places = (vision["image_size"] // patch) ** 2
    weights.add(f"{module}.embeddings.position_embedding.weight", (places, width), 0.5, weights.dtype)
    for index in range(vision["num_hidden_layers"]):
        layer = f"{module}.encoder.layers.{index}"
        for name in ("q", "k", "v", "out"):
            weights.linear(f"{layer}.self_attn.{name}_proj", width, width, bias=True)
        weights.linear(f"{layer}.mlp.fc1", width, inner, bias=True)
        weights.linear(f"{layer}.mlp.fc2", inner, width, bias=True)
        weights.norm(f"{layer}.layer_norm1", width, bias=True)
        weights.norm(f"{layer}.layer_norm2", width, bias=True)
    weights.norm(f"{module}.post_layernorm", width, bias=True)


def idefics3(
    vision: Settings | None = None,
    images: Settings | None = None,
    name: str = "Idefics3",
    scale_factor: int = 2,
    **options: Any,
) -> TinyModel:
    """`name` may be `SmolVLM`."""
    vision = merged(SIGLIP, vision or {})
    config = {
        "model_type": name.lower(),
        "architectures": [f"{name}ForConditionalGeneration"],
        "image_token_id": ROW_TOKEN,
        "pad_token_id": 0,
        "scale_factor": scale_factor,
        "vision_config": vision,
    }
    text = llama(**_text_options(IDEFICS3_TOKENS, "<image>", options))
    model = with_towers(text, config, [], "model.text_model.", "model.")
    weights = _weights(options)
    _add_siglip(weights, "model.vision_model", vision)
    block = vision["hidden_size"] * scale_factor**2
    weights.linear("model.connector.modality_projection.proj", block, text.config["hidden_size"])
    side = vision["image_size"]
    usual = NORMALIZED | {
        "image_processor_type": f"{name}ImageProcessor",
        "max_image_size": {"longest_edge": side},
        "size": {"longest_edge": 3 * side},
    }
    rows = (side // vision["patch_size"] // scale_factor) ** 2
    files = {
        "preprocessor_config.json": merged(usual, images or {}),
        "processor_config.json": {"processor_class": f"{name}Processor", "image_seq_len": rows},
    }
    return _finish(model, weights, IDEFICS3_TOKENS, files)


def gemma3(vision: Settings | None = None, images: Settings | None = None, **options: Any) -> TinyModel:
    vision = merged(SIGLIP | {"model_type": "siglip_vision_model", "vision_use_head": False}, vision or {})
    tokens = list(GEMMA3_TOKENS.values())
    model = tiny_families.gemma3(**_text_options(tokens, "<start_of_image>", {"head_dim": 16} | options))
    model.config |= {"vision_config": vision, "mm_tokens_per_image": 9}
    model.config |= {f"{key}_index": number for number, key in enumerate(GEMMA3_TOKENS, VOCAB_SIZE)}
    model.files["tokenizer_config.json"] |= GEMMA3_TOKENS | {"extra_special_tokens": GEMMA3_TOKENS}
    weights = _weights(options)
    _add_siglip(weights, "vision_tower.vision_model", vision)
    shape = vision["hidden_size"], model.config["text_config"]["hidden_size"]
    weights.add("multi_modal_projector.mm_soft_emb_norm.weight", shape[:1], 0.2, weights.dtype)
    weights.add("multi_modal_projector.mm_input_projection_weight", shape, 0.2, weights.dtype)
    usual = NORMALIZED | {
        "image_processor_type": "Gemma3ImageProcessor",
        "do_pan_and_scan": None,
        "size": {"height": vision["image_size"], "width": vision["image_size"]},
    }
    files = {
        "preprocessor_config.json": merged(usual, images or {}),
        "processor_config.json": {"processor_class": "Gemma3Processor", "image_seq_length": 9},
    }
    return _finish(model, weights, tokens, files)


def _add_gemma4_layer(weights: RandomWeights, layer: str, vision: Settings) -> None:
    width, inner, size = vision["hidden_size"], vision["intermediate_size"], vision["head_dim"]
    queries, keys = size * vision["num_attention_heads"], size * vision["num_key_value_heads"]
    products = {
        "self_attn.q_proj": (width, queries),
        "self_attn.k_proj": (width, keys),
        "self_attn.v_proj": (width, keys),
        "self_attn.o_proj": (queries, width),
        "mlp.gate_proj": (width, inner),
        "mlp.up_proj": (width, inner),
        "mlp.down_proj": (inner, width),
    }
    for name, sides in products.items():
        weights.linear(f"{layer}.{name}.linear", *sides)
        bounds = {"input_min": -1.5, "input_max": 2.0, "output_min": -2.5, "output_max": 2.0}
        for end, bound in bounds.items() if vision["use_clipped_linears"] else ():
            key = f"{layer}.{name}.{end}"
            is_open = name.endswith("o_proj") and end == "input_max"
            value = math.inf if is_open else bound + 0.2 * noise(weights.seed, key, (1,))[0]
            weights.tensors[key] = Tensor.of(np.array(value), weights.dtype)
    # Scores are not scaled, so the norms must keep them small.
    weights.add(f"{layer}.self_attn.q_norm.weight", (size,), 0.1, weights.dtype, mean=0.5)
    weights.norm(f"{layer}.self_attn.k_norm", size)
    for name in ("input", "post_attention", "pre_feedforward", "post_feedforward"):
        weights.norm(f"{layer}.{name}_layernorm", width)


def gemma4(vision: Settings | None = None, images: Settings | None = None, **options: Any) -> TinyModel:
    usual: Settings = {
        "model_type": "gemma4_vision",
        "hidden_size": 40,
        "intermediate_size": 70,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "num_hidden_layers": 2,
        "patch_size": 4,
        "pooling_kernel_size": 3,
        "position_embedding_size": 256,
        "use_clipped_linears": True,
        "standardize": False,
    }
    vision = merged(usual, vision or {})
    tokens = list(GEMMA4_TOKENS.values())
    small = {"global_head_dim": 32, "hidden_size_per_layer_input": 12}
    small["vocab_size_per_layer_input"] = VOCAB_SIZE + len(tokens)
    model = tiny_gemma4.gemma4(**_text_options(tokens, "<|image|>", small | options))
    model.tensors = {
        name: each for name, each in model.tensors.items() if "language_model" in name or "lm_head" in name
    }
    model.config |= {"vision_config": vision, "audio_config": None}
    model.config |= {f"{key}_id": number for number, key in enumerate(GEMMA4_TOKENS, VOCAB_SIZE)}
    model.files["tokenizer_config.json"] |= GEMMA4_TOKENS
    weights, width, tower = _weights(options), vision["hidden_size"], "model.vision_tower"
    weights.linear(f"{tower}.patch_embedder.input_proj", 3 * vision["patch_size"] ** 2, width)
    tables = (2, vision["position_embedding_size"], width)
    weights.add(f"{tower}.patch_embedder.position_embedding_table", tables, 0.5, weights.dtype)
    for index in range(vision["num_hidden_layers"]):
        _add_gemma4_layer(weights, f"{tower}.encoder.layers.{index}", vision)
    if vision["standardize"]:
        weights.add(f"{tower}.std_bias", (width,), 3, weights.dtype)
        weights.add(f"{tower}.std_scale", (width,), 0.03, weights.dtype, mean=0.1)
    weights.linear(
        "model.embed_vision.embedding_projection", width, model.config["text_config"]["hidden_size"]
    )
    usual = {"image_processor_type": "Gemma4ImageProcessor", "max_soft_tokens": 70}
    usual |= {key: vision[key] for key in ("patch_size", "pooling_kernel_size")}
    processor = {"processor_class": "Gemma4Processor", "image_processor": merged(usual, images or {})}
    return _finish(model, weights, tokens, {"processor_config.json": processor})


def _with_qwen_tower(
    model: TinyModel, vision: Settings, images: Settings, weights: RandomWeights
) -> TinyModel:
    usual = {
        "model_type": model.config["model_type"],
        "hidden_size": 48,
        "intermediate_size": 70,
        "num_heads": 2,
        "depth": 3,
        "patch_size": 4,
        "temporal_patch_size": 2,
        "spatial_merge_size": 2,
        "num_position_embeddings": 25,
        "out_hidden_size": model.config["text_config"]["hidden_size"],
    }
    vision = merged(usual, vision)
    names = ("image", "vision_start", "vision_end", "video")
    model.config |= {"vision_config": vision}
    model.config |= {f"{name}_token_id": number for number, name in enumerate(names, VOCAB_SIZE)}
    width, inner, patch = vision["hidden_size"], vision["intermediate_size"], vision["patch_size"]
    filters = (width, 3, vision["temporal_patch_size"], patch, patch)
    _add_patch_filters(weights, "model.visual.patch_embed.proj", filters)
    weights.add(
        "model.visual.pos_embed.weight", (vision["num_position_embeddings"], width), 0.5, weights.dtype
    )
    for index in range(vision["depth"]):
        layer = f"model.visual.blocks.{index}"
        weights.linear(f"{layer}.attn.qkv", width, 3 * width, bias=True)
        weights.linear(f"{layer}.attn.proj", width, width, bias=True)
        weights.linear(f"{layer}.mlp.linear_fc1", width, inner, bias=True)
        weights.linear(f"{layer}.mlp.linear_fc2", inner, width, bias=True)
        weights.norm(f"{layer}.norm1", width, bias=True)
        weights.norm(f"{layer}.norm2", width, bias=True)
    block = width * vision["spatial_merge_size"] ** 2
    tapped = range(len(vision["deepstack_visual_indexes"]))
    for name, normed in ({"merger": width} | {f"deepstack_merger_list.{i}": block for i in tapped}).items():
        weights.norm(f"model.visual.{name}.norm", normed, bias=True)
        weights.linear(f"model.visual.{name}.linear_fc1", block, block, bias=True)
        weights.linear(f"model.visual.{name}.linear_fc2", block, vision["out_hidden_size"], bias=True)
    usual = NORMALIZED | {
        "processor_class": "Qwen3VLProcessor",
        "image_processor_type": "Qwen2VLImageProcessorFast",
        "size": {"shortest_edge": 600, "longest_edge": 4000},
        "patch_size": patch,
        "temporal_patch_size": vision["temporal_patch_size"],
        "merge_size": vision["spatial_merge_size"],
    }
    return _finish(model, weights, QWEN_TOKENS, {"preprocessor_config.json": merged(usual, images)})


def _qwen_options(rope_key: str, rope: Settings, options: Settings) -> Settings:
    usual = {"head_dim": 32, rope_key: {"rope_type": "default", "mrope_interleaved": True} | rope}
    return _text_options(QWEN_TOKENS, "<|vision_start|><|image_pad|><|vision_end|>", usual | options)


def qwen3_vl(vision: Settings | None = None, images: Settings | None = None, **options: Any) -> TinyModel:
    options = {"rope_theta": 300.0, "num_hidden_layers": 3} | options
    text = tiny_families.qwen3(**_qwen_options("rope_scaling", {"mrope_section": [6, 5, 5]}, options))
    text.config["model_type"] = "qwen3_vl_text"
    config = {"model_type": "qwen3_vl", "architectures": ["Qwen3VLForConditionalGeneration"]}
    model = with_towers(text, config, [], "model.language_model.", "model.")
    vision = {"deepstack_visual_indexes": [0, 1]} | (vision or {})
    return _with_qwen_tower(model, vision, images or {}, _weights(options))


def qwen3_5(vision: Settings | None = None, images: Settings | None = None, **options: Any) -> TinyModel:
    options = {"layer_types": ["linear_attention", "full_attention"], "num_hidden_layers": 2} | options
    rope = {"rope_theta": 300.0, "partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2]}
    model = tiny_hybrids.qwen3_5(**_qwen_options("rope_parameters", rope, options))
    vision = {"deepstack_visual_indexes": []} | (vision or {})
    return _with_qwen_tower(model, vision, images or {}, _weights(options))
