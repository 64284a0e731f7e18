"""Records the logits that transformers gives, in fp32, for the pictures of tests/models/images.py."""

import torch
from PIL import Image
from safetensors.numpy import save_file
from transformers import ConvNextImageProcessorPil, ResNetForImageClassification

from models.images import RECORDED_LOGITS, sample_images

MODEL = "microsoft/resnet-50"


def main() -> None:
    torch.set_num_threads(1)  # PyTorch's sums depend on its thread count.
    images = [Image.fromarray(pixels) for pixels in sample_images()]
    inputs = ConvNextImageProcessorPil.from_pretrained(MODEL)(images, return_tensors="pt")
    with torch.no_grad():
        logits = ResNetForImageClassification.from_pretrained(MODEL, dtype=torch.float32)(**inputs).logits
    save_file({"logits": logits.numpy()}, RECORDED_LOGITS)


if __name__ == "__main__":
    main()
