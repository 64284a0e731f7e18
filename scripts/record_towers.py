"""Records what transformers' processors and vision towers make of the pictures in tests/pictures."""

import argparse
import itertools
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from safetensors.numpy import save_file
from torchvision.transforms.v2 import functional

from pictures.tower_cases import (
    FILTERS,
    REAL_MODEL,
    REAL_SIZE,
    RECORDING,
    RESIZINGS,
    SIZES,
    TOWERS,
    checksum,
    sample,
)
from support.tiny_towers import pixels


def record_resizing() -> dict[str, Any]:
    recorded = {}
    for name, (before, after) in itertools.product(FILTERS, RESIZINGS):
        picture = torch.from_numpy(pixels(*before)).permute(2, 0, 1).contiguous()
        resized = functional.resize(picture, after[::-1], functional.InterpolationMode(name), antialias=True)
        recorded[f"{name} {before}"] = checksum(resized.permute(1, 2, 0).numpy().tobytes())
    return recorded


def load_processor(folder: Path, model_type: str) -> Any:
    """The processors of these two families also want what only video and sound need."""
    if model_type == "smolvlm":
        rows = transformers.SmolVLMProcessor.get_processor_dict(folder)[0]["image_seq_len"]
        images = transformers.AutoImageProcessor.from_pretrained(folder)
        return transformers.Idefics3Processor(
            images, transformers.AutoTokenizer.from_pretrained(folder), rows
        )
    if model_type == "gemma4":
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        own = SimpleNamespace(image_processor=transformers.AutoImageProcessor.from_pretrained(folder))
        own.replace_image_token = lambda *given: transformers.Gemma4Processor.replace_image_token(
            tokenizer, *given
        )
        return own
    return transformers.AutoProcessor.from_pretrained(folder)


def record_tower(name: str, folder: Path, sizes: list[tuple[int, int]]) -> dict[str, Any]:
    model, report = transformers.AutoModelForImageTextToText.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    processor = load_processor(folder, model.config.model_type)
    is_tiled = model.config.model_type in ("idefics3", "smolvlm")
    recorded = {}
    for size in sizes:
        options = {"return_row_col_info": True} if is_tiled else {}
        inputs = processor.image_processor([Image.fromarray(pixels(*size))], return_tensors="pt", **options)
        given = [
            inputs[key] for key in ("pixel_values", "image_grid_thw", "image_position_ids") if key in inputs
        ]
        with torch.no_grad():
            result = model.model.get_image_features(*given)
        parts = [result.pooler_output[0], *(getattr(result, "deepstack_features", None) or [])]
        rows = torch.cat([part if torch.is_tensor(part) else part[0] for part in parts], dim=-1)
        recorded[f"{name} {size} rows"] = sample(rows.numpy())
        recorded[f"{name} {size} text"] = checksum(processor.replace_image_token(inputs, 0).encode())
    return recorded


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    recorded = record_resizing()
    with tempfile.TemporaryDirectory() as scratch:
        for name, make in TOWERS.items():
            recorded |= record_tower(name, make().write(Path(scratch) / name), SIZES)
    real = snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"])
    save_file(recorded | record_tower("real", Path(real), [REAL_SIZE]), RECORDING)


if __name__ == "__main__":
    main()
