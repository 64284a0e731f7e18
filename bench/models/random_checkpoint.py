"""A checkpoint with Qwen3-0.6B's config and random weights, which serves for speed alone."""

import json
from pathlib import Path

import torch
import transformers


def write_random_qwen3(tokenizer_folder: Path, output: Path) -> None:
    config = transformers.Qwen3Config(
        hidden_size=1024,
        intermediate_size=3072,
        num_hidden_layers=28,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=128,
        vocab_size=151936,
        max_position_embeddings=40960,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        tie_word_embeddings=True,
        bos_token_id=1,
        eos_token_id=2,
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(output)

    # Converters want a token for every row of the embedding.
    tokenizer = json.loads((tokenizer_folder / "tokenizer.json").read_text(encoding="utf-8"))
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {f"<unused{id_}>": id_ for id_ in range(len(vocabulary), config.vocab_size)}
    (output / "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8")
    (output / "tokenizer_config.json").write_bytes((tokenizer_folder / "tokenizer_config.json").read_bytes())
