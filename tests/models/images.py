"""Pictures for the image classifier, whose logits scripts/record_resnet.py records."""

from pathlib import Path
from typing import Any

import numpy as np

RECORDED_LOGITS = Path(__file__).with_name("recorded") / "resnet.safetensors"


def sample_images() -> list[Any]:
    """A wide one of rings, and a tall one of squares."""
    y, x = np.mgrid[:300, :411]
    rings = ((x - 200) ** 2 + (y - 150) ** 2)[..., None] // [9, 13, 21] % 256
    squares = ((x // 25 + y // 25) % 2)[..., None] * [220, 180, 90] + (x % 31)[..., None]
    return [rings.astype(np.uint8), squares.transpose(1, 0, 2).astype(np.uint8)]
