class Error(RuntimeError):
    """A bad file, or work that could not be done. The base of Pestle's exceptions."""

    __module__ = "pestle"


class InvalidArgumentError(Error, ValueError):
    """An argument of the right type with a wrong value, or a call that is for another kind of model."""

    __module__ = "pestle"


class ContextOverflowError(InvalidArgumentError):
    """A text that is longer than the model's context."""

    __module__ = "pestle"


class PestleWarning(UserWarning):
    """Something was left out or cut short, and the work went on."""

    __module__ = "pestle"
