"""The peers that run an encoder-decoder. Each replies greedily to one text at a time."""

import json
from pathlib import Path

from peers.imports import import_ctranslate2


class PyTorchSeq2Seq:
    def __init__(self, folder: Path, threads: int) -> None:
        import torch
        import transformers

        torch.set_num_threads(threads)
        self._torch = torch
        self._model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32)

    def replies(self, prompts: list[list[int]], tokens: int) -> list[list[int]]:
        length = {"min_new_tokens": tokens, "max_new_tokens": tokens}
        with self._torch.inference_mode():
            return [
                self._model.generate(self._torch.tensor([ids]), **length)[0, 1:].tolist() for ids in prompts
            ]


class CTranslate2Translator:
    def __init__(self, folder: Path, threads: int) -> None:
        self._translator = import_ctranslate2().Translator(str(folder), intra_threads=threads)
        self._vocabulary = json.loads((folder / "shared_vocabulary.json").read_text(encoding="utf-8"))
        self._ids = {token: id_ for id_, token in enumerate(self._vocabulary)}

    def replies(self, prompts: list[list[int]], tokens: int) -> list[list[int]]:
        results = self._translator.translate_batch(
            [[self._vocabulary[id_] for id_ in ids] for ids in prompts],
            max_batch_size=1,
            beam_size=1,
            min_decoding_length=tokens,
            max_decoding_length=tokens,
        )
        return [[self._ids[token] for token in result.hypotheses[0]] for result in results]
