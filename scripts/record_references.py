"""Records transformers' and PEFT's fp32 outputs for tests/models, or compares a pestle binary with them."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from models.adapter_cases import ADAPTER_CASES
from models.cases import FAMILY_CASES, REAL_CASES, TEXT, TINY_CASES, TINY_PROMPT, TINY_TEXT, Prompt
from models.recording import Array, Recording, log_softmax
from support.raw_safetensors import read_safetensors

TOLERANCE = 2e-3


def is_idle(tensor_name: str) -> bool:
    """Whether it is for images or sound, or for predicting several tokens at once."""
    parts = ("_tower", "multi_modal_projector", "embed_vision", "embed_audio", "visual.", "mtp.")
    return any(part in tensor_name for part in parts)


class Reference:
    """A Hub id or a folder, as transformers runs it."""

    def __init__(self, model: str) -> None:
        self.name = model
        self.tokenizer = Tokenizer.from_file(transformers.utils.cached_file(model, "tokenizer.json"))
        is_mistral3 = transformers.AutoConfig.from_pretrained(model).model_type == "mistral3"
        loader = (
            transformers.AutoModelForImageTextToText if is_mistral3 else transformers.AutoModelForCausalLM
        )
        self.model, report = loader.from_pretrained(
            model,
            dtype=torch.float32,
            attn_implementation="eager",
            experts_implementation="eager",
            output_loading_info=True,
        )
        if missing := [key for key in report["missing_keys"] if not is_idle(key)]:
            sys.exit(f"{model}: transformers made up values for {missing}")

    def save(self) -> Path:
        """Has transformers write a tiny model again, in its own spelling."""
        folder = shutil.copytree(self.name, f"{self.name}-saved")
        self.model.save_pretrained(folder)
        return Path(folder)

    def encode(self, prompt: Prompt) -> list[int]:
        text = prompt.text
        if prompt.chat:
            text = transformers.AutoTokenizer.from_pretrained(self.name).apply_chat_template(
                [{"role": "user", "content": text}], add_generation_prompt=True, tokenize=False
            )
        return list(self.tokenizer.encode(text, add_special_tokens=not prompt.chat).ids)

    def score(self, text: str) -> tuple[Array, Array]:
        ids = self.encode(Prompt(text))
        return np.array(ids), self.model(torch.tensor([ids]), use_cache=False).logits[0].numpy()

    def greedy(self, prompt: Prompt, count: int) -> tuple[list[int], list[int]]:
        """The prompt's ids and the next `count`; an end token does not stop it."""
        prompt_ids = self.encode(prompt)
        ids: list[int] = []
        while len(ids) < count:
            # With no cache, since LongRoPE invalidates one on the way.
            output = self.model(torch.tensor([prompt_ids + ids]), use_cache=False)
            ids.append(int(output.logits[0, -1].argmax()))
        return prompt_ids, ids


class AdaptedReference(Reference):
    """PEFT runs the adapter beside the weights, as it was trained, and merges nothing."""

    def __init__(self, name: str, scratch: Path) -> None:
        tiny = ADAPTER_CASES[name].model()
        super().__init__(str(tiny.write(scratch / name)))
        adapter = ADAPTER_CASES[name].adapter(tiny).write(scratch / f"{name}-adapter")
        self.model = peft.PeftModel.from_pretrained(self.model, adapter)

    def save(self) -> Path:
        """Has PEFT write the adapter again."""
        folder = Path(f"{self.name}-saved")
        self.model.save_pretrained(folder)
        return folder


def references(names: list[str], scratch: Path) -> Iterator[tuple[str, Reference]]:
    for name in names:
        if name in REAL_CASES:
            yield name, Reference(REAL_CASES[name].hub_id)
        elif name in ADAPTER_CASES:
            yield name, AdaptedReference(name, scratch)
        else:
            yield name, Reference(str(TINY_CASES[name].build().write(scratch / name)))


def renamed_tensors(written: Path, saved: Path) -> dict[str, str]:
    """Finds each tensor by its values, and so also shows that transformers kept them."""
    ours, theirs = (read_safetensors(folder / "model.safetensors") for folder in (written, saved))
    by_values = {tensor.data: name for name, tensor in theirs.items()}
    names = {
        name: by_values[tensor.array().astype("<f4").tobytes()]
        for name, tensor in ours.items()
        if not is_idle(name)
    }
    return {name: new for name, new in names.items() if new != name}


def record(name: str, reference: Reference) -> None:
    if name in REAL_CASES:
        recording = Recording.of(*reference.score(TEXT), spread=32, top=8, whole_rows=[0, 300, -1])
        for label, prompt in REAL_CASES[name].prompts.items():
            recording.add_reply(label, *reference.greedy(prompt, 64))
    else:
        recording = Recording.of(*reference.score(TINY_TEXT), spread=4, top=0, whole_rows=[-1])
        recording.add_reply("raw", *reference.greedy(Prompt(TINY_PROMPT), 24))
    if name in FAMILY_CASES:
        saved = reference.save()
        config = json.loads((saved / "config.json").read_text(encoding="utf-8"))
        recording.add_saved_form(config, renamed_tensors(Path(reference.name), saved))
    recording.save(name)
    print(f"{name}: recorded {len(recording.arrays['ids'])} positions")


def agrees(name: str, reference: Reference, pestle: Path, scratch: Path) -> bool:
    text = TEXT if name in REAL_CASES else TINY_TEXT
    text_file, logits_file = scratch / "text.txt", scratch / "logits.safetensors"
    text_file.write_text(text, encoding="utf-8")
    model: list[str | Path] = [reference.save() if name in TINY_CASES else reference.name]
    if name in ADAPTER_CASES:
        model += ["--lora", reference.save()]
    subprocess.check_output([pestle, "score", *model, "--file", text_file, "--logits", logits_file])
    ours = load_file(logits_file)
    ids, logits = reference.score(text)
    if not np.array_equal(ours["ids"], ids):
        print(f"{name}: the token ids differ")
        return False
    worst = float(np.abs(log_softmax(ours["logits"]) - log_softmax(logits)).max())
    print(f"{name}: the worst of {logits.size:,} log-probabilities is off by {worst:.2e}")
    return worst <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="names from tests/models/*cases.py; by default all")
    parser.add_argument("--check", metavar="PESTLE", type=Path, help="compare this binary; record nothing")
    parser.add_argument("--model", help="with --check: a Hub id or a folder to compare, in place of cases")
    args = parser.parse_args()
    if args.model and (args.cases or not args.check):
        parser.error("--model needs --check, and takes no cases")
    known = [*REAL_CASES, *TINY_CASES, *ADAPTER_CASES]
    if unknown := set(args.cases) - set(known):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)  # PyTorch's sums depend on its thread count.
    transformers.logging.disable_progress_bar()

    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        if args.model:
            return 0 if agrees(args.model, Reference(args.model), args.check.resolve(), Path(scratch)) else 1
        for name, reference in references(args.cases or known, Path(scratch)):
            if args.check:
                passed &= agrees(name, reference, args.check.resolve(), Path(scratch))
            else:
                record(name, reference)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
