"""What the rows of one benchmark run share: programs, converted models and loaded peers."""

import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from programs import LlamaBench, Pestle
from timing import log, output_of
from workers import Worker

PROMPT_TOKENS = 512


@dataclass(frozen=True)
class Model:
    name: str
    hub_id: str
    narrow_types: tuple[str, ...]
    """The 16-bit types that a peer may hold its weights in and still be called unquantized."""


GPT2 = Model("GPT-2", "openai-community/gpt2", ())
SMOLLM2 = Model("SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct", ("bf16", "f16"))


@dataclass
class Session:
    pestle: Pestle
    llama_benches: list[LlamaBench]
    llama_cli: Path | None
    work: Path
    rounds: int
    _workers: dict[tuple[str, Model], Worker] = field(default_factory=dict)
    _folders: dict[Model, Path] = field(default_factory=dict)

    @property
    def threads(self) -> int:
        return self.pestle.threads

    def folder(self, model: Model) -> Path:
        """The checkpoint that every side reads; Pestle downloads it."""
        if model not in self._folders:
            self._folders[model] = Path(self.pestle.json("inspect", model.hub_id)["folder"])
        return self._folders[model]

    def converted(self, model: Model, form: str) -> Path:
        folder = self.work / f"{model.name}-{self.folder(model).name[:12]}-{form}"
        if not folder.exists():
            log(f"  converting {model.name} to {form}")
            partial = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            script = Path(__file__).with_name("convert.py")
            output_of([sys.executable, script, form, self.folder(model), partial, PROMPT_TOKENS])
            partial.rename(folder)
        return folder

    def gguf(self, model: Model, matrix_type: str) -> Path:
        return self.converted(model, f"gguf-{matrix_type}") / "model.gguf"

    def worker(self, engine: str, model: Model) -> Worker:
        if (engine, model) not in self._workers:
            folder = (
                self.folder(model) if engine in ("pytorch", "tokenizers") else self.converted(model, engine)
            )
            threads = 1 if engine == "tokenizers" else self.threads
            self._workers[engine, model] = Worker(engine, folder, threads, self.work / f"{engine}.log")
        return self._workers[engine, model]

    def close_workers(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()
