"""`convert.py FORMAT MODEL_FOLDER OUTPUT_FOLDER PROMPT_TOKENS` writes a checkpoint in a peer's format."""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers

from engines import import_openvino
from gguf_writer import write_gguf


def causal_attention(_layer: Any, query: Any, key: Any, value: Any, *_: Any, **_options: Any) -> Any:
    """transformers' own mask cannot be traced, and a peer can skip masked work only if told it is causal."""
    group = int(query.shape[1]) // int(key.shape[1])
    if group > 1:
        key, value = (each.unsqueeze(2).expand(-1, -1, group, -1, -1).flatten(1, 2) for each in (key, value))
    output = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    return output.transpose(1, 2).contiguous(), None


class LastLogits(torch.nn.Module):  # type: ignore[misc]
    """A prompt's work and no more. Its length is fixed and it keeps no KV cache, which favours the peer."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        transformers.AttentionInterface.register("causal", causal_attention)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="causal"
        )

    def forward(self, ids: Any) -> Any:
        return self.model(ids, use_cache=False, logits_to_keep=1).logits


def convert(form: str, folder: Path, output: Path, prompt_tokens: int) -> None:
    example = torch.zeros((1, prompt_tokens), dtype=torch.int64)
    if form == "openvino":
        openvino = import_openvino()
        model = openvino.convert_model(torch.export.export(LastLogits(folder).eval(), (example,)))
        openvino.save_model(model, output / "model.xml", compress_to_fp16=False)
    elif form == "onnxruntime":
        path = str(output / "model.onnx")
        torch.onnx.export(LastLogits(folder).eval(), (example,), path, input_names=["ids"], dynamo=False)
    elif form == "ctranslate2":
        import ctranslate2

        converter = ctranslate2.converters.TransformersConverter(str(folder))
        converter.convert(str(output), quantization="float32", force=True)
    else:
        write_gguf(folder, output / "model.gguf", form.removeprefix("gguf-"))


if __name__ == "__main__":
    with torch.no_grad():
        convert(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
