"""Each model in each peer's format, made when it is first asked for and then kept."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness.programs import Pestle, python_module
from harness.timing import CannotRun, log, output_of
from models.checkpoints import Model, with_real_weights

PROMPT_TOKENS = 512
HERE = Path(__file__).parent


def _make(folder: Path, write: Callable[[Path], object]) -> Path:
    if not folder.exists():
        log(f"  making {folder.name}")
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        write(partial)
        partial.rename(folder)
    return folder


@dataclass
class Conversions:
    pestle: Pestle
    llama_quantize: Path | None
    work: Path
    _downloads: dict[str, Path] = field(default_factory=dict)

    def checkpoint(self, model: Model) -> Path:
        """The folder that every side starts from; Pestle downloads it."""
        if model.random_shape:
            return self.converted(with_real_weights(model), model.random_shape)
        if model.hub_id not in self._downloads:
            self._downloads[model.hub_id] = Path(output_of([self.pestle.path, "pull", model.hub_id]).strip())
        return self._downloads[model.hub_id]

    def converted(self, model: Model, form: str) -> Path:
        version = self.checkpoint(with_real_weights(model)).name[:12]
        folder = self.work / f"{model.random_shape or model.name}-{version}-{form}"
        return _make(folder, lambda output: self._write(model, form, output))

    def gguf(self, model: Model, matrix_type: str) -> Path:
        return self.converted(model, f"gguf-{matrix_type}") / "model.gguf"

    def _write(self, model: Model, form: str, output: Path) -> None:
        if form.startswith("gguf-Q"):
            if not self.llama_quantize:
                raise CannotRun("no --llama-quantize was given")
            exact = self.gguf(model, model.narrow_types[0] if model.narrow_types else "f32")
            output_of([self.llama_quantize, exact, output / "model.gguf", form.removeprefix("gguf-")])
        elif form.startswith("embedding-"):
            output_of([*python_module("models.embedding_export"), form, self.checkpoint(model), output])
        elif form == "openvino-stateful":
            export = python_module("models.openvino_export", self._optimum())
            output_of([*export, self.checkpoint(model), output], {"HF_HUB_OFFLINE": "1"})
        elif form.startswith("openvino-int"):
            exported = self.converted(model, "openvino-stateful")
            output_of(
                [*python_module("models.openvino_export"), exported, output, form.removeprefix("openvino-")]
            )
        else:
            output_of([*python_module("models.convert"), form, self.checkpoint(model), output, PROMPT_TOKENS])

    def _optimum(self) -> Path:
        install = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "-r",
            HERE / "optimum_requirements.txt",
        ]
        return _make(self.work / "optimum-packages", lambda output: output_of([*install, "--target", output]))
