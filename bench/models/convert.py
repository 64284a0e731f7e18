"""`models.convert FORMAT MODEL_FOLDER OUTPUT_FOLDER PROMPT_TOKENS` writes a checkpoint in a peer's format."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from checks.divergence import WINDOW, write_logits
from harness.corpus import passages
from models.gguf_writer import write_gguf
from models.random_checkpoint import write_random_qwen3
from peers.imports import import_openvino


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


def write_reference(folder: Path, output: Path) -> None:
    """transformers' fp32 logits for a window of each passage, and two of any `chats.json` in `output`."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    text = "".join(tokenizer.decode(tokenizer.encode(each).ids[:WINDOW]) for each in passages())
    if (chats := output / "chats.json").exists():
        text += tokenizer.decode(json.loads(chats.read_text())[: 2 * WINDOW], skip_special_tokens=False)
    (output / "text.txt").write_text(text, encoding="utf-8")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    write_logits(
        output / "logits.safetensors",
        tokenizer.encode(text).ids,
        lambda ids: model(torch.tensor([ids])).logits[0].numpy(),
    )


def write_ctranslate2(folder: Path, output: Path, weight_type: str) -> None:
    import ctranslate2

    # Its llama converter takes a head to be the hidden size over the number of heads.
    spec = ctranslate2.specs.TransformerDecoderModelSpec
    if head_size := getattr(transformers.AutoConfig.from_pretrained(folder), "head_dim", None):
        spec.from_config = partial(spec.from_config, head_dim=head_size)
    converter = ctranslate2.converters.TransformersConverter(str(folder))
    converter.convert(str(output), quantization=weight_type, force=True)


def convert(form: str, folder: Path, output: Path, prompt_tokens: int) -> None:
    example = torch.zeros((1, prompt_tokens), dtype=torch.int64)
    if form == "openvino":
        openvino = import_openvino()
        model = openvino.convert_model(torch.export.export(LastLogits(folder).eval(), (example,)))
        openvino.save_model(model, output / "model.xml", compress_to_fp16=False)
    elif form == "onnxruntime":
        path = str(output / "model.onnx")
        torch.onnx.export(LastLogits(folder).eval(), (example,), path, input_names=["ids"], dynamo=False)
    elif form == "reference":
        write_reference(folder, output)
    elif form == "random-qwen3":
        write_random_qwen3(folder, output)
    elif form.startswith("ctranslate2"):
        write_ctranslate2(folder, output, form.partition("-")[2] or "float32")
    else:
        write_gguf(folder, output / "model.gguf", form.removeprefix("gguf-"))


if __name__ == "__main__":
    with torch.no_grad():
        convert(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
