"""What scripts/record_towers.py has transformers and torchvision compute."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from support import tiny_towers
from support.tiny_models import ABSENT, TinyModel

RECORDING = Path(__file__).parent.parent / "models/recorded/towers.safetensors"
REAL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
REAL_SIZE = (900, 200)

FILTERS = ("bilinear", "bicubic", "lanczos")
RESIZINGS = [
    ((97, 61), (40, 23)),
    ((33, 45), (100, 131)),
    ((700, 70), (9, 70)),
    ((400, 3), (400, 17)),
    ((1, 1), (5, 2)),
]

# Wide, tall, smaller than a patch, and a sliver. Qwen scales the first down and the third up.
SIZES = [(131, 77), (36, 60), (3, 2), (190, 2)]

OTHER_SIGLIP = {
    "hidden_act": "gelu",
    "layer_norm_eps": 0.05,
    "image_size": 26,
    "hidden_size": 45,
    "num_attention_heads": 3,
}
USUAL_LEVELS = dict.fromkeys(("image_mean", "image_std", "rescale_factor"), ABSENT)

TOWERS: dict[str, Callable[..., TinyModel]] = {
    "idefics3": tiny_towers.idefics3,
    "idefics3-unsplit": partial(
        tiny_towers.idefics3, images={"do_image_splitting": False, "resample": 3, "do_normalize": False}
    ),
    "smolvlm": partial(
        tiny_towers.idefics3,
        OTHER_SIGLIP,
        USUAL_LEVELS | {"size": {"longest_edge": 61}},
        name="SmolVLM",
        scale_factor=3,
        dtype="BF16",
    ),
    "gemma3": tiny_towers.gemma3,
    "gemma3-other": partial(tiny_towers.gemma3, OTHER_SIGLIP, {"resample": 1, "rescale_factor": 0.003}),
    "gemma4": tiny_towers.gemma4,
    "gemma4-standardized": partial(
        tiny_towers.gemma4,
        {
            "use_clipped_linears": False,
            "standardize": True,
            "num_key_value_heads": 1,
            "pooling_kernel_size": 2,
            "rms_norm_eps": 0.05,
            "hidden_activation": "silu",
            "rope_parameters": {"rope_type": "default", "rope_theta": 20.0},
        },
        dtype="BF16",
    ),
    "qwen3-vl": tiny_towers.qwen3_vl,
    "qwen3.5": partial(
        tiny_towers.qwen3_5,
        {"spatial_merge_size": 3, "hidden_act": "silu", "temporal_patch_size": 1},
        USUAL_LEVELS | {"min_pixels": 1500, "max_pixels": 6000},
        dtype="BF16",
    ),
}


def checksum(data: bytes) -> NDArray[np.uint32]:
    return np.array([zlib.crc32(data)], np.uint32)


def sample(rows: NDArray[Any]) -> NDArray[Any]:
    """Values from all over. A prime stride meets every row and every column."""
    return rows.ravel()[np.arange(400) * 7919 % rows.size]
