"""Writes the benchmark's gpt2, llama and qwen3 checkpoints as GGUF, unquantized."""

from pathlib import Path
from typing import Any

import gguf
import torch
import transformers

from models.gguf_parts import describe_tokenizer, finish, stored_name


def write_gguf(folder: Path, path: Path, matrix_type: str) -> None:
    """`matrix_type` is f32, f16 or bf16; vectors are always f32."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    config = model.config
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    tensors = (_describe_gpt2 if config.model_type == "gpt2" else _describe_llama)(writer, model)
    splitting = "gpt-2" if config.model_type == "gpt2" else "smollm"
    describe_tokenizer(writer, folder, splitting, config.bos_token_id, config.eos_token_id)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers)
    for name, tensor in tensors.items():
        kind = gguf.GGMLQuantizationType[matrix_type.upper() if tensor.dim() == 2 else "F32"]
        data = gguf.quantize(tensor.detach().contiguous().numpy(), kind)
        writer.add_tensor(stored_name(names, name), data, raw_dtype=kind)
    finish(writer)


def _describe_gpt2(writer: Any, model: Any) -> dict[str, Any]:
    config = model.config
    writer.add_feed_forward_length(config.n_inner or 4 * config.n_embd)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    # Its layers store matrices as inputs by outputs.
    return {
        name: tensor.T if ".h." in name and tensor.dim() == 2 else tensor
        for name, tensor in model.state_dict().items()
    }


def _describe_llama(writer: Any, model: Any) -> dict[str, Any]:
    config = model.config
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    if config.model_type == "qwen3":
        return dict(model.named_parameters())

    def interleave_halves(matrix: Any) -> Any:
        """The `llama` of GGUF rotates neighbouring pairs of a head, where transformers pairs its halves."""
        return matrix.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)

    return {
        name: interleave_halves(tensor) if name.endswith(("q_proj.weight", "k_proj.weight")) else tensor
        for name, tensor in model.named_parameters()
    }
