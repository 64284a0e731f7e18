"""Real prose and code from the Python installation. Repeated text would flatter a cache."""

import colorsys
import fnmatch
import heapq
import inspect
import json
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

CORPUS_BYTES = 10_000_000


def _documents() -> Iterator[bytes]:
    """The packages' descriptions and licences, the language manual, then the standard library's source."""
    packages, library = Path(sysconfig.get_path("purelib")), Path(sysconfig.get_path("stdlib"))
    prose = [*packages.glob("*.dist-info/METADATA"), *packages.glob("*.dist-info/**/LICENSE*")]
    code = [path for path in library.glob("*/*.py") if path.parent.name not in ("test", "encodings")]
    manual = library.glob("pydoc_data/topics.py")
    for path in (*sorted(prose), *manual, *sorted(library.glob("*.py")), *sorted(code)):
        if path.is_file():
            yield path.read_bytes()


def write_corpus(path: Path) -> int:
    """Writes one JSON string a line, and returns the bytes of text."""
    size = 0
    with path.open("w", encoding="utf-8") as file:
        for document in dict.fromkeys(_documents()):
            if size < CORPUS_BYTES:
                text = document[: CORPUS_BYTES - size].decode(errors="replace")
                size += len(text.encode())
                print(json.dumps(text, ensure_ascii=False), file=file)
    return size


def passages() -> list[str]:
    """An essay, a chapter of the language manual and two modules, each of over 512 tokens."""
    return [heapq.__about__, topics["execmodel"], inspect.getsource(fnmatch), inspect.getsource(colorsys)]


def importance_text() -> str:
    """Prose and code for llama-imatrix, with none of the `passages`."""
    library = Path(sysconfig.get_path("stdlib"))
    prose = [Path("/usr/share/common-licenses", name).read_text()[:6000] for name in ("GPL-3", "Apache-2.0")]
    prose += [topics[name][:4000] for name in ("async", "debugger", "formatstrings", "objects", "types")]
    code = [(library / name).read_text()[:4000] for name in ("difflib.py", "calendar.py", "smtplib.py")]
    return "\n\n".join([*prose, *code])


def sentences(count: int) -> list[str]:
    """Distinct sentences of three words or more, spread evenly over the language manual's prose."""
    paragraphs = (
        each for name in sorted(topics) for each in topics[name].split("\n\n") if each[:1].isalpha()
    )
    prose = (" ".join(each.split()) for each in paragraphs if not re.search(r"[-=*]{4}", each))
    split = (each for paragraph in prose for each in re.split(r"(?<=[.?!]) (?=[A-Z])", paragraph))
    found = list(dict.fromkeys(each for each in split if each.count(" ") >= 2))
    return [found[index * len(found) // count] for index in range(count)]
