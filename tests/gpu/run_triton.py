"""Run by the Python that has Triton: `run_triton.py FOLDER`, where that holds `NAME.py` and `NAME.npz`.

With TRITON_INTERPRET it writes each `region_0`'s result to `NAME.npy`. Without, it compiles every kernel.
"""

import importlib
import os
import sys
from pathlib import Path

import numpy as np
import triton
from triton.backends.compiler import GPUTarget


class Tensor:
    """As much of PyTorch's as the emitted code and Triton's interpreter use."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, str(values.dtype)

    def __getitem__(self, index):
        return Tensor(self.values[index])

    def reshape(self, *shape):
        return Tensor(self.values.reshape(shape))

    def contiguous(self):
        return Tensor(np.ascontiguousarray(self.values))

    def float(self):
        return Tensor(self.values.astype(np.float32))

    def new_empty(self, shape):
        return Tensor(np.full(shape, np.nan, self.values.dtype))

    def data_ptr(self):
        return self.values.ctypes.data


def interpret(module, file):
    # There is no device to copy the arguments from, or back to.
    executor = importlib.import_module("triton.runtime.interpreter").GridExecutor
    executor._init_args_hst = lambda _, arguments, keywords: (arguments, keywords)
    executor._restore_args_dev = lambda *_: None
    inputs = np.load(file.with_suffix(".npz"))
    np.save(
        file.with_suffix(".npy"), module.region_0(*(Tensor(inputs[name]) for name in inputs.files)).values
    )


def compile_all(module, file):
    for name, kernel in vars(module).items():
        if not name.endswith("_kernel"):
            continue
        numbers = [each for each in kernel.arg_names if each == "rows" or each.endswith("_stride")]
        signature = {each: "i32" if each in numbers else "*fp32" for each in kernel.arg_names}
        for target, code in [(GPUTarget("cuda", 90, 32), "cubin"), (GPUTarget("hip", "gfx942", 64), "hsaco")]:
            assert (
                triton.compile(triton.compiler.ASTSource(kernel, signature), target).asm[code][1:4] == b"ELF"
            )
            print(file.stem, name, code)


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    for source in sorted(Path(sys.argv[1]).glob("*.py")):
        (interpret if "TRITON_INTERPRET" in os.environ else compile_all)(
            importlib.import_module(source.stem), source
        )
