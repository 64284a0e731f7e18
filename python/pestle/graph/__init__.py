"""Networks and array programs of one's own, on the compiler and kernels that run models.

>>> x = graph.input("x", (8, 1000))
>>> program = graph.compile([x], graph.softmax(2 * x))
>>> program(np.ones((8, 1000), np.float32))
"""

from pestle.graph._array import Array
from pestle.graph._operations import (
    avg_pool2d,
    batch_norm,
    concatenate,
    conv2d,
    cos,
    exp,
    gather,
    gelu,
    layer_norm,
    linear,
    log,
    log_softmax,
    matmul,
    max_pool2d,
    maximum,
    minimum,
    pad,
    relu,
    rms_norm,
    shift,
    sigmoid,
    silu,
    sin,
    softmax,
    sqrt,
    stencil,
    tanh,
)
from pestle.graph._program import CompileOptions, Profile, Program, compile
from pestle.graph._sources import constant, input, load_weights

__all__ = [
    "Array",
    "CompileOptions",
    "Profile",
    "Program",
    "avg_pool2d",
    "batch_norm",
    "compile",
    "concatenate",
    "constant",
    "conv2d",
    "cos",
    "exp",
    "gather",
    "gelu",
    "input",
    "layer_norm",
    "linear",
    "load_weights",
    "log",
    "log_softmax",
    "matmul",
    "max_pool2d",
    "maximum",
    "minimum",
    "pad",
    "relu",
    "rms_norm",
    "shift",
    "sigmoid",
    "silu",
    "sin",
    "softmax",
    "sqrt",
    "stencil",
    "tanh",
]
