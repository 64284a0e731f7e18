"""Writes SentencePiece's model files, which are protocol buffers, without that library."""

import struct
from collections import Counter
from itertools import pairwise

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
TRAINER_FIELDS = {
    "model_type": 3,
    "treat_whitespace_as_suffix": 24,
    "byte_fallback": 35,
    "unk_id": 40,
    "bos_id": 41,
}
NORMALIZER_FIELDS = {"precompiled_charsmap": 2, "add_dummy_prefix": 3, "remove_extra_whitespaces": 4}
UNIGRAM, BPE = 1, 2
CORPUS = "the tide is out at noon and the tea is in the pot then the tide is in  at  ten == =="

Piece = tuple[str | bytes, float, int]


def _varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(number: int, value: float | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def small_pieces(*, byte_fallback: bool = False, user_defined: tuple[str, ...] = ()) -> list[Piece]:
    """Every run of up to four characters of a sentence. Their scores are not in the order of their ids."""
    text = "▁" + CORPUS.replace(" ", "▁")
    runs = Counter(text[at : at + size] for size in (2, 3, 4, 1) for at in range(len(text) - size + 1))
    words = [run for run in runs if not any(a != "▁" == b for a, b in pairwise(run))]
    return [
        ("<unk>", 0.0, UNKNOWN),
        ("<s>", 0.0, CONTROL),
        ("</s>", 0.0, CONTROL),
        ("[INST]", 0.0, CONTROL),
        *((word, 0.0, USER_DEFINED) for word in user_defined),
        *((f"<0x{byte:02X}>", 0.0, BYTE) for byte in range(256 * byte_fallback)),
        *((word, -9 / runs[word] - at / 97, NORMAL) for at, word in enumerate(words)),
    ]


def model_file(pieces: list[Piece], **settings: int | bytes) -> bytes:
    def message(fields: dict[str, int]) -> bytes:
        return b"".join(_field(fields[key], value) for key, value in settings.items() if key in fields)

    assert settings.keys() <= TRAINER_FIELDS.keys() | NORMALIZER_FIELDS.keys()
    entries = (
        _field(1, _field(1, text) + _field(2, score) + _field(3, kind)) for text, score, kind in pieces
    )
    return b"".join([*entries, _field(2, message(TRAINER_FIELDS)), _field(3, message(NORMALIZER_FIELDS))])


def small_bpe(**settings: int) -> bytes:
    pieces = small_pieces(byte_fallback=True, user_defined=("<tide>", "<tide>s"))
    return model_file(
        pieces, **{"model_type": BPE, "byte_fallback": True, "remove_extra_whitespaces": False} | settings
    )


def small_unigram(**settings: int) -> bytes:
    return model_file(small_pieces(user_defined=("<tide>",)), model_type=UNIGRAM, **settings)
