"""Records transformers' greedy transcripts for tests/speech/cases.py."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer

from speech.cases import REAL_CASES, RECORDING, TINY_CASES, Case, checksum
from speech.sounds import RATE


def settings_for(case: Case, name: str, generation: Any) -> dict[str, Any]:
    settings = {"language": case.options.get("language")}
    if generation.is_multilingual:
        settings["task"] = "translate" if case.options.get("translate") else "transcribe"
    if prompt := case.options.get("prompt"):
        tokenizer = Tokenizer.from_file(transformers.utils.cached_file(name, "tokenizer.json"))
        ids = tokenizer.encode(f" {prompt}", add_special_tokens=False).ids
        settings["prompt_ids"] = torch.tensor([generation.prev_sot_token_id, *ids])
    return settings


def transcript(case: Case, scratch: Path) -> dict[str, Any]:
    name = case.model if isinstance(case.model, str) else str(case.model().write(scratch))
    model, report = transformers.WhisperForConditionalGeneration.from_pretrained(
        name, dtype=torch.float32, output_loading_info=True
    )
    if report["missing_keys"] or report["unexpected_keys"]:
        sys.exit(f"{name}: {report}")
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    samples = case.sound()
    is_long = len(samples) > extractor.n_samples
    whole = {"truncation": False, "padding": "longest"} if is_long else {}
    output = model.generate(
        extractor(samples, sampling_rate=RATE, return_tensors="pt", **whole).input_features,
        return_timestamps=is_long or case.options.get("timestamps", False),
        return_segments=True,
        temperature=0.0,
        logprob_threshold=-1e9,  # It keeps the scores only if there is one.
        **settings_for(case, name, model.generation_config),
    )
    segments = []
    for segment in output["segments"][0]:
        scores = torch.stack(list(segment["result"]["scores"])).log_softmax(-1)
        segments.append(
            {
                "start": round(float(segment["start"]), 2),
                "end": round(float(segment["end"]), 2),
                "ids": segment["tokens"].tolist(),
                "mean_logprob": round(scores.max(-1).values.mean().item(), 5),
            }
        )
    return {"sound": checksum(samples), "end_id": model.config.eos_token_id, "segments": segments}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        lines = [
            f"{json.dumps(name)}:{json.dumps(transcript(case, Path(scratch, name)), separators=(',', ':'))}"
            for name, case in (TINY_CASES | REAL_CASES).items()
        ]
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
