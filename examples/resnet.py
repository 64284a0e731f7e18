"""Classifies an image with microsoft/resnet-50. It needs Pillow and huggingface_hub.

python resnet.py IMAGE
"""

import json
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image

from pestle import graph

MODEL = "microsoft/resnet-50"


def resnet(x: graph.Array, weights: dict[str, graph.Array]) -> graph.Array:
    def convolve(x: graph.Array, name: str, stride: int = 1) -> graph.Array:
        kernel = weights[f"{name}.convolution.weight"]
        mean, variance, scale, bias = (
            weights[f"{name}.normalization.{part}"]
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        x = graph.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return graph.batch_norm(x, mean, variance, scale, bias)

    x = graph.relu(convolve(x, "resnet.embedder.embedder", stride=2))
    x = graph.max_pool2d(x, 3, stride=2, padding=1)
    for stage, depth in enumerate([3, 4, 6, 3]):
        for index in range(depth):
            block = f"resnet.encoder.stages.{stage}.layers.{index}"
            stride = 2 if stage > 0 and index == 0 else 1
            y = graph.relu(convolve(x, f"{block}.layer.0"))
            y = graph.relu(convolve(y, f"{block}.layer.1", stride))
            shortcut = convolve(x, f"{block}.shortcut", stride) if index == 0 else x
            x = graph.relu(convolve(y, f"{block}.layer.2") + shortcut)
    return graph.linear(x.mean((2, 3)), weights["classifier.1.weight"], weights["classifier.1.bias"])


def read_image(path: str) -> NDArray[np.float32]:
    """As the model's own preprocessor does: the shorter side becomes 256, and the middle is cut out."""
    image = Image.open(path).convert("RGB")
    width, height = (256 * side // min(image.size) for side in image.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    image = image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + 224, top + 224))
    pixels = (np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def main(path: str) -> None:
    image = graph.input("image", (1, 3, 224, 224))
    classify = graph.compile([image], graph.softmax(resnet(image, graph.load_weights(MODEL))))
    chances = classify(read_image(path))[0]
    labels = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_bytes())["id2label"]
    for label in np.argsort(-chances)[:5]:
        print(f"{chances[label]:6.1%}  {labels[str(label)]}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
