"""The prompts on which drafts are timed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    name: str
    prompts: tuple[str, ...]
    flags: tuple[object, ...]


# Greedy GPT-2 soon goes round in circles, which any draft predicts. After these, it does not for 48 tokens.
_OPENINGS = (
    "The Battle of Hastings was fought on 14 October 1066 between",
    "Arsenal came from behind to beat Everton on Saturday, with",
    "To make the sauce, melt the butter in a small pan and",
)
_SHORT = ("--raw", "--ignore-eos", "-n", 48)
_GREEDY = ("--temperature", 0)

PROSE = Task("prose", _OPENINGS, (*_SHORT, *_GREEDY))
PROSE_AT_Q8 = Task("prose, q8", _OPENINGS, (*PROSE.flags, "--quant", "q8"))
SAMPLED_PROSE = Task("prose, temperature 1", _OPENINGS, (*_SHORT, "--temperature", 1, "--seed", 1))

_NOTICE = """\
Correct the spelling mistakes in this text, and change nothing else.

The libary will be closed from Monday to Thursday next week while the heating is replaced. Books that are \
due on those days can be returned through the slot beside the main entrance, and no fines will be charged. \
The reading group will meet in the town hall insted, at the usual time. We are sorry for the trouble, and \
look forward to seeing you again on Friday morning, when the building should be a good deal warmer."""

_FUNCTION = """\
Rewrite this function with the name `read_settings` instead of `load`. Keep the rest the same.

```python
def load(path, defaults):
    settings = dict(defaults)
    with open(path, encoding="utf-8") as file:
        for number, line in enumerate(file, start=1):
            line = line.strip()
            if not line or line.startswith("#"):
                continue
            key, separator, value = line.partition("=")
            if not separator:
                raise ValueError(f"line {number} has no equals sign")
            settings[key.strip()] = value.strip()
    return settings
```"""

COPYING = Task("light edits", (_NOTICE, _FUNCTION), ("-n", 128, *_GREEDY))
