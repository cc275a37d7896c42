"""Writes Parquet files byte by byte, in forms that today's writers do not make."""

import struct
from dataclasses import dataclass

REQUIRED, OPTIONAL, REPEATED = range(3)
MAP, MAP_KEY_VALUE, LIST = 1, 2, 3


class Long(int):
    """Thrift's i64. A plain int is an i32."""


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def thrift(value):
    """Gives the type and the bytes of a value in the compact protocol. A struct is a dict from ids to values."""
    if isinstance(value, int):
        return 6 if isinstance(value, Long) else 5, varint(2 * value if value >= 0 else -2 * value - 1)
    if isinstance(value, str):
        return 8, varint(len(value)) + value.encode()
    if isinstance(value, list):
        items = [thrift(item) for item in value]
        return 9, bytes([0xF0 | items[0][0]]) + varint(len(items)) + b"".join(data for _, data in items)
    fields = [(number, *thrift(member)) for number, member in value.items() if member is not None]
    return 12, b"".join(bytes([kind]) + varint(2 * number) + data for number, kind, data in fields) + b"\0"


def group(name, repetition, children, annotation=None):
    return {3: repetition, 4: name, 5: children, 6: annotation}


def integer(name, repetition):
    return {1: 1, 3: repetition, 4: name}


@dataclass
class Page:
    entries: int
    body: bytes
    size: int | None = None  # if the body is compressed


def runs(*pairs):
    """Levels, from (level, count) pairs."""
    data = b"".join(varint(2 * count) + bytes([level]) for level, count in pairs)
    return struct.pack("<I", len(data)) + data


def page(repetitions, definitions, values):
    levels = b"".join(runs(*[(level, 1) for level in levels]) for levels in (repetitions, definitions))
    return Page(len(repetitions), levels + struct.pack(f"<{len(values)}i", *values))


def write(path, fields, rows, columns, codec=0):
    """One top-level field, given depth first, and one row group with a list of pages for each leaf."""
    data, chunks = b"PAR1", []
    for pages in columns:
        start = Long(len(data))
        for each in pages:
            header = {1: 0, 2: each.size or len(each.body), 3: len(each.body), 5: {1: each.entries, 2: 0, 3: 3, 4: 3}}
            data += thrift(header)[1] + each.body
        entries, size = Long(sum(each.entries for each in pages)), Long(len(data) - start)
        chunks.append({2: start, 3: {1: 1, 2: [0], 3: ["a"], 4: codec, 5: entries, 6: size, 7: size, 9: start}})
    schema = [group("schema", None, 1), *fields]
    footer = thrift({1: 1, 2: schema, 3: Long(rows), 4: [{1: chunks, 2: Long(len(data)), 3: Long(rows)}]})[1]
    path.write_bytes(data + footer + struct.pack("<I", len(footer)) + b"PAR1")
    return path
