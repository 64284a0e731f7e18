"""A checkpoint with Qwen3-0.6B's config and random weights, which serves for speed alone."""

from pathlib import Path

import torch
import transformers

from models.random_shapes import write_tokenizer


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
    write_tokenizer(tokenizer_folder, config.vocab_size, output)
