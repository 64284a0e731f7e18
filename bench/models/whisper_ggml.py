"""Writes a Whisper checkpoint as whisper.cpp's file of 16-bit weights: `python -m ... FOLDER FILE`."""

import json
import re
import struct
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

MAGIC = 0x67676D6C
SIZES = [
    "vocab_size",
    "max_source_positions",
    "d_model",
    "encoder_attention_heads",
    "encoder_layers",
    "max_target_positions",
    "d_model",
    "decoder_attention_heads",
    "decoder_layers",
    "num_mel_bins",
]
RENAMINGS = [
    (r"^model\.", ""),
    ("layers", "blocks"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("final_layer_norm", "mlp_ln"),
    ("_layer_norm", "_ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
]


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def token_bytes(folder: Path) -> list[bytes]:
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    byte_of = {chr(byte): byte for byte in shown} | {chr(256 + i): byte for i, byte in enumerate(hidden)}
    vocabulary = json.loads((folder / "vocab.json").read_text(encoding="utf-8"))
    return [bytes(byte_of[letter] for letter in token) for token in sorted(vocabulary, key=vocabulary.get)]


def write(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    filters = np.array(json.loads((folder / "preprocessor_config.json").read_text())["mel_filters"], "<f4")
    tokens = token_bytes(folder)
    with output.open("wb") as file:
        file.write(integers(MAGIC, *(config[key] for key in SIZES), 1, *filters.shape) + filters.tobytes())
        file.write(integers(len(tokens)) + b"".join(integers(len(each)) + each for each in tokens))
        for stored, tensor in load_file(folder / "model.safetensors").items():
            name = stored
            for old, new in RENAMINGS:
                name = re.sub(old, new, name)
            is_narrow = tensor.ndim > 1 and "positional" not in name
            values = tensor[:, None] if re.search(r"conv\d.bias", name) else tensor
            file.write(integers(values.ndim, len(name), is_narrow, *reversed(values.shape)) + name.encode())
            file.write(values.astype("<f2" if is_narrow else "<f4").tobytes())


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]))
