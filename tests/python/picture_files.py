"""Small JPEG and PNG files of every kind. Pillow writes those that it can, and the rest are put together here."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, PngImagePlugin

from twins.pictures import draw_picture

WIDTH, HEIGHT = 37, 21
# PNG's colour types: their channels and bit depths.
PNG_KINDS = {0: (1, [1, 2, 4, 8, 16]), 2: (3, [8, 16]), 3: (1, [1, 2, 4, 8]), 4: (2, [8, 16]), 6: (4, [8, 16])}
# Of each pass of an interlaced PNG: the first row and column, and the steps.
PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
DRAWN = draw_picture(0, WIDTH, HEIGHT)


def saved(picture, form, **options):
    file = io.BytesIO()
    picture.save(file, form, **options)
    return file.getvalue()


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(width, height, depth, colour, rows, *, interlaced=False, before=b"", after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + before + chunk(b"IDAT", zlib.compress(rows)) + after + chunk(b"IEND", b"")


def packed_row(levels, depth):
    bits = levels.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
    return b"\0" + np.packbits(bits.astype(np.uint8)).tobytes()


def random_png(colour, depth, interlaced=False, transparent=False, after=b""):
    rng, channels = np.random.default_rng(depth), PNG_KINDS[colour][0]
    levels = rng.integers(2**depth, size=(HEIGHT, WIDTH, channels))
    levels[::2] %= 300  # on both sides of where Pillow clips
    parts = [levels[y::down, x::across] for y, x, down, across in PASSES] if interlaced else [levels]
    rows = b"".join(packed_row(row, depth) for part in parts for row in part)
    before = chunk(b"gAMA", struct.pack(">I", 20000))
    if colour == 3:
        before += chunk(b"PLTE", rng.bytes(3 * 2**depth))
    if transparent:
        before += chunk(b"tRNS", rng.bytes(2) if colour == 3 else levels[0, 0].astype(">u2").tobytes())
    return png(WIDTH, HEIGHT, depth, colour, rows, interlaced=interlaced, before=before, after=after)


def exif(orientation, order="<", kind="H"):
    value = struct.pack(order + kind, orientation).ljust(4, b"\0")
    entries = struct.pack(order + "HHII", 0x100, 4, 1, WIDTH) + struct.pack(order + "HHI", 0x112, 3 + (kind == "I"), 1)
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 2)
    return b"Exif\0\0" + start + entries + value + bytes(4)


def with_text(key, text, method):
    texts = PngImagePlugin.PngInfo()
    getattr(texts, method)(key, text, zip=True)
    return saved(DRAWN, "PNG", pnginfo=texts)


def replaced(data, mark, offset, new):
    at = data.index(mark) + offset
    return data[:at] + new + data[at + len(new) :]


def png_kinds():
    for colour, (_, depths) in PNG_KINDS.items():
        for depth in depths:
            yield f"png {colour}/{depth}", random_png(colour, depth)
            yield f"png {colour}/{depth} interlaced", random_png(colour, depth, interlaced=True)
            if colour < 4:
                yield f"png {colour}/{depth} tRNS", random_png(colour, depth, transparent=True)
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]:
        yield f"png {mode}", saved(DRAWN.convert(mode), "PNG")
    yield "png animated", saved(DRAWN, "PNG", save_all=True, append_images=[DRAWN.rotate(90)])
    yield "png bad profile", saved(DRAWN, "PNG", icc_profile=b"no profile")


def jpeg_kinds():
    inks = Image.merge("CMYK", [*DRAWN.split(), DRAWN.rotate(180).convert("L")])
    for progressive in [False, True]:
        for subsampling in range(3):
            yield (
                f"jpeg {subsampling} {progressive=}",
                saved(DRAWN, "JPEG", subsampling=subsampling, progressive=progressive),
            )
        yield f"jpeg grey {progressive=}", saved(DRAWN.convert("L"), "JPEG", progressive=progressive)
        yield f"jpeg CMYK {progressive=}", saved(inks, "JPEG", progressive=progressive)
    yield "jpeg YCCK", replaced(saved(inks, "JPEG"), b"Adobe", 11, b"\2")
    yield "jpeg CMYK unmarked", replaced(saved(inks, "JPEG"), b"Adobe", 0, b"Other")
    yield "jpeg RGB", saved(DRAWN, "JPEG", keep_rgb=True)
    yield "jpeg restarts", saved(DRAWN, "JPEG", restart_marker_blocks=1)
    yield "jpeg of two frames", saved(DRAWN, "MPO", save_all=True, append_images=[DRAWN.rotate(90)])
    plain = saved(DRAWN, "JPEG")
    yield "jpeg padded", plain[:-2] + bytes(40) + plain[-2:] + b"trailer"
    yield "jpeg with a gap in the header", plain.replace(b"\xff\xc0", b"gap\xff\xc0")


def orientations():
    for way in range(10):
        yield f"jpeg way {way}", saved(DRAWN, "JPEG", exif=exif(way, "<>"[way % 2]))
        yield f"png way {way}", saved(DRAWN, "PNG", exif=exif(way, "><"[way % 2]))
    attribute, element = '<x tiff:Orientation="6"/>', "<tiff:Orientation>8</tiff:Orientation>"
    yield "jpeg way as a long", saved(DRAWN, "JPEG", exif=exif(5, ">", "I"))
    yield "jpeg way in XMP", saved(DRAWN, "JPEG", xmp=attribute.encode())
    yield "jpeg way in both", saved(DRAWN, "JPEG", xmp=attribute.encode(), exif=exif(1))
    yield "png way in XMP", with_text("XML:com.adobe.xmp", element, "add_itxt")
    yield "png way in a profile", with_text("Raw profile type exif", f"\nexif\n44\n{exif(7).hex()}\n", "add_text")
    yield "png way at the end", random_png(2, 8, after=chunk(b"eXIf", exif(6)[6:]))


def every_kind():
    return dict([*png_kinds(), *jpeg_kinds(), *orientations()])


def with_checksums_mended(data):
    """So that damage to a PNG reaches the code behind the checks."""
    at, mended = 8, data[:8]
    while at + 12 <= len(data) and (end := at + 12 + int.from_bytes(data[at : at + 4], "big")) <= len(data):
        mended += chunk(data[at + 4 : at + 8], data[at + 8 : end - 4])
        at = end
    return mended + data[at:]
