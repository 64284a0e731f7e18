"""Records transformers' greedy replies to the conversations with pictures in tests/pictures."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from safetensors.numpy import save_file

from pictures import reply_cases as cases
from record_towers import load_processor
from support.tiny_towers import pixels


def model_inputs(folder: Path, config: Any, conversation: cases.Conversation) -> dict[str, Any]:
    def part_of(part: str | tuple[int, int]) -> dict[str, str]:
        return {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    messages = [{"role": role, "content": list(map(part_of, parts))} for role, parts in conversation]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    sizes = [part for _, parts in conversation for part in parts if not isinstance(part, str)]
    pictures = [Image.fromarray(pixels(*size)) for size in sizes]
    processor = load_processor(folder, config.model_type)
    if config.model_type != "gemma4":
        return dict(processor(text=[text], images=[pictures], add_special_tokens=False, return_tensors="pt"))
    inputs = processor.image_processor(pictures, return_tensors="pt")
    first, *rest = text.split(tokenizer.image_token)
    text = first + "".join(processor.replace_image_token(inputs, i) + after for i, after in enumerate(rest))
    ids = tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids
    seen = {key: inputs[key] for key in ("pixel_values", "image_position_ids")}
    return seen | {"input_ids": ids, "mm_token_type_ids": (ids == config.image_token_id).long()}


def record(name: str, folder: Path, conversation: cases.Conversation, tokens: int) -> dict[str, Any]:
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    model.generation_config.eos_token_id = None
    inputs = model_inputs(folder, model.config, conversation)
    reply = model.generate(
        **inputs, max_new_tokens=tokens, do_sample=False, return_dict_in_generate=True, output_logits=True
    )
    likeliest = torch.cat(reply.logits).log_softmax(-1).topk(cases.LIKELIEST)
    return {
        f"{name} prompt": inputs["input_ids"][0].int().numpy(),
        f"{name} ids": reply.sequences[0, -tokens:].int().numpy(),
        f"{name} logprobs": likeliest.values.numpy(),
    }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    recorded: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, make in cases.MODELS.items():
            recorded |= record(name, make().write(Path(scratch) / name), cases.CONVERSATION, cases.TOKENS)
    real = Path(snapshot_download(cases.REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    for name, conversation in cases.REAL_CONVERSATIONS.items():
        recorded |= record(name, real, conversation, cases.REAL_TOKENS)
    save_file(recorded, cases.RECORDING)


if __name__ == "__main__":
    main()
