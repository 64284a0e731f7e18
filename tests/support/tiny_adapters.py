"""Small random LoRA adapters, in PEFT's files.

adapter = lora(model, r"[qv]_proj$", target_modules=["q_proj", "v_proj"]).write(tmp_path / "adapter")
"""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from support.raw_safetensors import Tensor, write_safetensors
from support.tiny_models import TinyModel, noise

PREFIX = "base_model.model."
RANK = 3


@dataclass
class TinyAdapter:
    config: dict[str, Any]
    shapes: dict[str, tuple[int, ...]]
    """Of the model's tensors."""
    tensors: dict[str, Tensor]
    seed: int = 0
    dtype: str = "F32"

    def add(self, name: str, shape: tuple[int, ...], deviation: float, mean: float = 0) -> None:
        self.tensors[PREFIX + name] = Tensor.of(
            mean + deviation * noise(self.seed + 1, name, shape), self.dtype
        )

    def factors(self, module: str, outputs: int, inputs: int, rank: int) -> Self:
        self.add(f"{module}.lora_A.weight", (rank, inputs), 1 / math.sqrt(inputs))
        self.add(f"{module}.lora_B.weight", (outputs, rank), 0.15)
        if self.config.get("lora_bias"):
            self.add(f"{module}.lora_B.bias", (outputs,), 0.15)
        return self

    def adapt(self, pattern: str, rank: int = RANK) -> Self:
        """Gives factors to each module whose name has a match."""
        for name, shape in self.shapes.items():
            module = name.removesuffix(".weight")
            if len(shape) != 2 or not re.search(pattern, module):
                continue
            if module.endswith(("embed_tokens", "wte", "wpe", "_embeddings")):
                self.add(f"{module}.lora_embedding_A", (rank, shape[0]), 0.2)
                self.add(f"{module}.lora_embedding_B", (shape[1], rank), 0.15)
            else:
                outputs, inputs = shape[::-1] if ".c_" in module else shape
                self.factors(module, outputs, inputs, rank)
        return self

    def replace(self, pattern: str, inside: str = "") -> Self:
        """Gives new values to each tensor whose name has a match, saved `inside` a wrapper of PEFT's."""
        for name, shape in self.shapes.items():
            if re.search(pattern, name):
                module, kind = name.rsplit(".", 1)
                deviation = 1.5 / math.sqrt(shape[-1]) if len(shape) > 1 else 0.2
                self.add(f"{module}.{inside}{kind}", shape, deviation, len(shape) == 1 and kind == "weight")
        return self

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "adapter_config.json").write_text(json.dumps(self.config, indent=1), encoding="utf-8")
        write_safetensors(folder / "adapter_model.safetensors", self.tensors)
        return folder


def lora(model: TinyModel, modules: str, seed: int = 0, dtype: str = "F32", **config: Any) -> TinyAdapter:
    """`modules` is a pattern, and other keywords go to adapter_config.json."""
    shapes = {name: tensor.shape for name, tensor in model.tensors.items()}
    for name, shape in list(shapes.items()):
        if name.endswith(("embed_tokens.weight", "wte.weight")):
            shapes.setdefault("lm_head.weight", shape)
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": 5} | config
    return TinyAdapter(config, shapes, {}, seed, dtype).adapt(modules)
