"""Picture files as cameras and screenshots make them, against Pillow."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from support.tiny_towers import pixels

RGB = Image.fromarray(pixels(53, 38))
RGBA = Image.fromarray(pixels(53, 38, channels=4))
FORMATS = ["PNG", "JPEG", "WEBP"]


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def chunk(name, data=b""):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(width, height, rows, depth=8, colours=2, interlaced=0, after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colours, 0, 0, interlaced))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + data + after + chunk(b"IEND")


def interlaced_png():
    passes = [
        (0, 8, 0, 8),
        (0, 8, 4, 8),
        (4, 8, 0, 4),
        (0, 4, 2, 4),
        (2, 4, 0, 2),
        (0, 2, 1, 2),
        (1, 2, 0, 1),
    ]
    rows = [row for y, down, x, across in passes for row in np.asarray(RGB)[y::down, x::across]]
    return png(*RGB.size, rows, interlaced=1)


def every_level_at_every_alpha():
    level, alpha = np.meshgrid(*[np.arange(256, dtype=np.uint8)] * 2)
    return saved(Image.fromarray(np.dstack([level, level, level, alpha])), "PNG")


def jpeg_declaring(width, height):
    file = saved(RGB, "JPEG")
    at = file.index(b"\xff\xc0") + 5
    return file[:at] + struct.pack(">HH", height, width) + file[at + 4 :]


FILES = {
    **{f"PNG {mode}": saved(RGBA.convert(mode), "PNG") for mode in ("RGB", "RGBA", "L", "LA", "P", "1")},
    **{f"JPEG {mode}": saved(RGB.convert(mode), "JPEG") for mode in ("RGB", "L")},
    **{f"JPEG {kind}": saved(RGB, "JPEG", subsampling=kind) for kind in ("4:4:4", "4:2:2")},
    **{f"{kind} turned {tag}": saved(RGB, kind, exif=exif(tag)) for kind in FORMATS for tag in range(10)},
    "PNG of 4 bits": saved(RGB.quantize(16), "PNG", bits=4),
    "PNG with a transparent colour": saved(RGB, "PNG", transparency=RGB.getpixel((3, 3))),
    "PNG of 16 bits": png(*RGB.size, (np.asarray(RGBA).astype(int) * 256 + 99).astype(">u2"), 16, 6),
    "PNG interlaced": interlaced_png(),
    "PNG turned after its pixels": png(
        *RGB.size, np.asarray(RGB), after=chunk(b"eXIf", exif(6).tobytes()[6:])
    ),
    "PNG of every alpha": every_level_at_every_alpha(),
    "PNG animated": saved(RGB, "PNG", save_all=True, append_images=[ImageOps.flip(RGB)]),
    "JPEG CMYK": saved(Image.frombytes("CMYK", RGBA.size, RGBA.tobytes()), "JPEG"),
    "JPEG progressive": saved(RGB, "JPEG", progressive=True, restart_marker_blocks=2),
    "JPEG with a video after it": saved(RGB, "JPEG") + b"\0\0\0\x18ftypmp42\xff\xda\xff",
    "JPEG with stray bytes": saved(RGB, "JPEG").replace(b"\xff\xdb", b"\1\2\xff\xdb", 1),
    "JPEG with damaged EXIF": saved(RGB, "JPEG", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff"),
    "WebP with alpha": saved(RGBA, "WEBP"),
    "WebP lossless": saved(RGBA, "WEBP", lossless=True),
    "WebP animated": saved(RGB, "WEBP", save_all=True, append_images=[ImageOps.flip(RGB)]),
}


@pytest.fixture
def decode(probe, tmp_path):
    """Gives each file's pixels, or the reason that it is refused."""

    def run(*contents):
        files = [tmp_path / str(index) for index in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        probe("decode", *files)
        return [
            error.read_text()
            if (error := Path(f"{file}.error")).exists()
            else np.asarray(Image.open(f"{file}.ppm"))
            for file in files
        ]

    return run


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_pixels_are_pillows_upright_and_over_white(decode):
    wrong = []
    for (name, file), decoded in zip(FILES.items(), decode(*FILES.values()), strict=True):
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
        expected = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
        if not np.array_equal(decoded, expected):
            wrong.append(name)
    assert not wrong


def test_grey_of_16_bits_is_scaled_and_not_clipped(decode):
    grey = np.asarray(RGB.convert("L"))
    [decoded] = decode(png(*RGB.size, (grey.astype(int) * 257).astype(">u2"), 16, 0))
    assert np.array_equal(decoded, np.dstack([grey] * 3))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_that_is_cut_off_is_refused(decode, kind):
    file = saved(RGB, kind, exif=exif(6))
    for reason in decode(*(file[:length] for length in range(12, len(file) - 40, 61))):
        assert isinstance(reason, str)
        assert "cut off" in reason


@pytest.mark.parametrize("kind", FORMATS)
def test_a_damaged_file_is_decoded_or_refused(decode, kind):
    file = saved(RGB, kind, exif=exif(6))
    results = decode(*(file[:at] + bytes([file[at] ^ 0x15]) + file[at + 1 :] for at in range(0, 300, 2)))
    assert any(isinstance(result, str) for result in results)


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (png(50000, 50000, []), "50000 x 50000 pixels, over the limit of 67108864"),
        (png(2**20, 2**31 - 1, []), "over the limit"),
        (png(70000, 1, []), "65535 on a side"),
        (jpeg_declaring(50000, 50000), "50000 x 50000 pixels, over the limit"),
        (jpeg_declaring(500, 500), "premature end"),
        (b"", "is empty"),
        (b"words", "not a PNG, JPEG or WebP file"),
        (saved(RGB, "GIF"), "in the GIF format"),
        (b"\0\0\0\x18ftypheic", "in the HEIC format"),
    ],
    ids=range(9),
)
def test_a_refusal_says_why(decode, file, words):
    [reason] = decode(file)
    assert isinstance(reason, str)
    assert words in reason
