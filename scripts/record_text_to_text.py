"""Records transformers' replies for tests/models/text_to_text_cases.py."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer

from models.text_to_text_cases import REAL_CASES, RECORDING, TINY_CASES, Case


def replies(case: Case, scratch: Path) -> list[dict[str, Any]]:
    name = case.model if isinstance(case.model, str) else str(case.model().write(scratch))
    tokenizer = Tokenizer.from_file(transformers.utils.cached_file(name, "tokenizer.json"))
    has_encoder = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    loader = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    model, report = loader.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    if report["missing_keys"] or report["unexpected_keys"]:
        sys.exit(f"{name}: {report}")
    length = {} if case.max_tokens is None else {"max_new_tokens": case.max_tokens}
    results = []
    for prompt in case.prompts:
        ids = torch.tensor([tokenizer.encode(prompt).ids])
        output = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            return_dict_in_generate=True,
            output_logits=True,
            **length,
        )
        reply = output.sequences[0, 1 if has_encoder else ids.shape[1] :].tolist()
        results.append({"ids": reply})
        if case.scored:
            rows = zip(output.logits, reply, strict=True)
            results[-1]["logprobs"] = [round(row[0].log_softmax(-1)[id_].item(), 5) for row, id_ in rows]
    return results


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        lines = [
            f"{json.dumps(name)}:{json.dumps(replies(case, Path(scratch, name)), separators=(',', ':'))}"
            for name, case in (TINY_CASES | REAL_CASES).items()
        ]
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
