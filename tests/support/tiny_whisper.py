"""A small random Whisper checkpoint in the published layout. Its window is two seconds long."""

from typing import Any

from support.raw_safetensors import Tensor
from support.tiny_models import END_OF_TEXT, RandomWeights, TinyModel, merged, noise, tokenizer_files

WINDOW_SECONDS = 2
LANGUAGES = ["en", "de", "fr"]
MARKS = ["endoftext", "startoftranscript", *LANGUAGES, "translate", "transcribe"]
MARKS += ["startoflm", "startofprev", "nospeech", "notimestamps"]
TIMES = [f"{index / 50:.2f}" for index in range(50 * WINDOW_SECONDS + 1)]
IDS = {name: END_OF_TEXT + index for index, name in enumerate(MARKS + TIMES)}

CONFIG: dict[str, Any] = {
    "architectures": ["WhisperForConditionalGeneration"],
    "model_type": "whisper",
    "is_encoder_decoder": True,
    "vocab_size": END_OF_TEXT + len(IDS),
    "decoder_start_token_id": IDS["startoftranscript"],
    "bos_token_id": END_OF_TEXT,
    "eos_token_id": END_OF_TEXT,
    "pad_token_id": END_OF_TEXT,
    "d_model": 48,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 72,
    "decoder_ffn_dim": 88,
    "num_mel_bins": 80,
    "max_source_positions": 50 * WINDOW_SECONDS,
    "max_target_positions": 48,
    "tie_word_embeddings": False,
}


def _tokenizer() -> Any:
    tokenizer = tokenizer_files()["tokenizer.json"]
    vocabulary = tokenizer["model"]["vocab"]
    tokenizer["model"]["vocab"] = {text: id_ for text, id_ in vocabulary.items() if id_ < END_OF_TEXT}
    like = tokenizer["added_tokens"][0]
    tokenizer["added_tokens"] = [
        like | {"id": id_, "content": f"<|{name}|>", "special": name in MARKS} for name, id_ in IDS.items()
    ]
    return tokenizer


def _generation(config: dict[str, Any], multilingual: bool) -> dict[str, Any]:
    tokens = {key: value for key, value in config.items() if key.endswith("_token_id")}
    languages = {
        "lang_to_id": {f"<|{code}|>": IDS[code] for code in LANGUAGES},
        "task_to_id": {task: IDS[task] for task in ("transcribe", "translate")},
    }
    return (tokens | languages if multilingual else tokens) | {
        "is_multilingual": multilingual,
        "no_timestamps_token_id": IDS["notimestamps"],
        "prev_sot_token_id": IDS["startofprev"],
        "max_initial_timestamp_index": 10,
        "max_length": config["max_target_positions"],
        # All but letters and merges, so that every segment has text.
        "suppress_tokens": [
            *range(ord("A")),
            *range(ord("z") + 1, 256),
            *(IDS[name] for name in MARKS[1:-1]),
        ],
        "begin_suppress_tokens": [END_OF_TEXT, *range(ord("A"), ord("z"))],
    }


def whisper(seed: int = 4, multilingual: bool = True, **overrides: Any) -> TinyModel:
    config = merged(CONFIG, overrides)
    width, bins = config["d_model"], config["num_mel_bins"]
    weights = RandomWeights(seed, "F32", None)
    for name, inputs in [("conv1", bins), ("conv2", width)]:
        weights.add(f"model.encoder.{name}.weight", (width, inputs, 3), 2 / (3 * inputs) ** 0.5, "F32")
        weights.add(f"model.encoder.{name}.bias", (width,), 0.3, "F32")
    weights.add("model.decoder.embed_tokens.weight", (config["vocab_size"], width), 3, "F32")
    head = 0.5 * noise(seed, "head", (config["vocab_size"], width))
    head[IDS["0.00"] :] *= 0.585  # Or the many timestamps would crowd out the text.
    weights.tensors["proj_out.weight"] = Tensor.of(head)
    for side, positions, attentions in [
        ("encoder", config["max_source_positions"], ["self_attn"]),
        ("decoder", config["max_target_positions"], ["self_attn", "encoder_attn"]),
    ]:
        weights.add(f"model.{side}.embed_positions.weight", (positions, width), 1, "F32")
        weights.norm(f"model.{side}.layer_norm", width, bias=True)
        for index in range(config[f"{side}_layers"]):
            layer = f"model.{side}.layers.{index}"
            for name in attentions:
                for projection in ("q", "k", "v", "out"):
                    weights.linear(f"{layer}.{name}.{projection}_proj", width, width, bias=projection != "k")
                weights.norm(f"{layer}.{name}_layer_norm", width, bias=True)
            weights.linear(f"{layer}.fc1", width, config[f"{side}_ffn_dim"], bias=True)
            weights.linear(f"{layer}.fc2", config[f"{side}_ffn_dim"], width, bias=True)
            weights.norm(f"{layer}.final_layer_norm", width, bias=True)
    extractor = {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "feature_size": bins,
        "chunk_length": WINDOW_SECONDS,
    }
    files = {
        "tokenizer.json": _tokenizer(),
        "generation_config.json": _generation(config, multilingual),
        "preprocessor_config.json": extractor,
    }
    return TinyModel(config, weights.tensors, files)
