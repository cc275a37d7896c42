"""Random tables, written with random options by pyarrow and DuckDB, and pyarrow's values as quern should give them."""

import base64
import datetime
import decimal
import math
import struct
import uuid

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

WORDS = ["", "a", "the ", "there ", "é", "日本語", "🙂", "\n", "\0", '"', "\\", "x" * 70]


def text(rng):
    return "".join(rng.choices(WORDS, k=rng.choice([0, 1, 1, 3, 12])))


def integers(bits, signed):
    low = -(2 ** (bits - 1)) if signed else 0
    high = low + 2**bits - 1
    return lambda rng: rng.choice([low, high, 0, rng.randrange(100), rng.randint(low, high)])


def real(rng):
    return rng.choice([0.0, 1.5, -2.0, 2.0**-20, math.inf, math.nan, rng.gauss(0, 100)])


def decimals(digits):
    return lambda rng: decimal.Decimal(rng.randrange(1 - 10**digits, 10**digits)).scaleb(-2)


LEAVES = {
    **{getattr(pa, f"int{bits}")(): integers(bits, True) for bits in (8, 16, 32, 64)},
    **{getattr(pa, f"uint{bits}")(): integers(bits, False) for bits in (8, 16, 32, 64)},
    **dict.fromkeys([pa.float32(), pa.float64()], real),
    **dict.fromkeys([pa.string(), pa.large_string()], text),
    **{pa.decimal128(digits, 2): decimals(digits) for digits in (7, 15)},
    pa.decimal128(30, 2): decimals(15),  # a double holds no more digits
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.binary(): lambda rng: rng.choice([text(rng).encode(), rng.randbytes(rng.randrange(9))]),
    pa.binary(3): lambda rng: rng.choice([b"abc", b"abd", rng.randbytes(3)]),
    pa.date32(): lambda rng: datetime.date(1970, 1, 1) + datetime.timedelta(rng.randint(-9999, 9999)),
}
ENCODINGS = {
    "BOOLEAN": ["RLE"],
    "INT32": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["BYTE_STREAM_SPLIT"],
    "DOUBLE": ["BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


def random_field(rng, name, depth):
    shape = rng.choice(["leaf", "text", "list", "list", "struct", "map"] if depth else ["leaf", "leaf", "text"])
    if shape == "list":
        kind = rng.choice([pa.list_, pa.large_list])(random_field(rng, "item", depth - 1))
    elif shape == "struct":
        kind = pa.struct([random_field(rng, f"f{i}", depth - 1) for i in range(rng.randint(1, 3))])
    elif shape == "map":
        kind = pa.map_(pa.string(), random_field(rng, "value", depth - 1))
    else:
        kind = pa.string() if shape == "text" else rng.choice(list(LEAVES))
    return pa.field(name, kind, nullable=rng.random() < 0.7)


def random_value(rng, field, nulls):
    kind = field.type
    if field.nullable and rng.random() < nulls:
        return None
    if pa.types.is_struct(kind):
        return {child.name: random_value(rng, child, nulls) for child in kind}
    if pa.types.is_map(kind):
        return [(f"k{i}", random_value(rng, kind.item_field, nulls)) for i in range(rng.randrange(3))]
    if pa.types.is_nested(kind):
        return [random_value(rng, kind.value_field, nulls) for _ in range(rng.choice([0, 1, 1, 2, 9]))]
    return LEAVES[kind](rng)


def random_table(rng, rows):
    schema = pa.schema([random_field(rng, f"c{i}", rng.randrange(4)) for i in range(rng.randint(1, 4))])
    columns = []
    for field in schema:
        nulls = rng.choice([0, 0.1, 0.1, 0.5, 0.97])
        pool = [random_value(rng, field, nulls) for _ in range(rng.choice([1, 5, 60]))]
        columns.append(pa.array(rng.choices(pool, k=rows), field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def write_with_pyarrow(rng, table, path, **fixed):
    options = {
        "compression": rng.choice(["none", "snappy", "zstd", "gzip"]),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "data_page_size": rng.choice([1, 200, 1 << 20]),
        "write_batch_size": rng.choice([3, 50, 1024]),
        "dictionary_pagesize_limit": rng.choice([1, 100, 1 << 20]),
        "write_page_checksum": rng.random() < 0.3,
        "write_page_index": rng.random() < 0.3,
        "write_statistics": rng.random() < 0.5,
        "use_compliant_nested_type": rng.random() < 0.5,
        "store_decimal_as_integer": rng.random() < 0.5,
        "store_schema": False,
    } | fixed
    if rng.random() < 0.6:
        pq.write_table(table.slice(0, 0), path, **options)
        leaves = pq.ParquetFile(path).schema
        encodings = {leaf.path: rng.choice(["PLAIN", *ENCODINGS[leaf.physical_type]]) for leaf in leaves}
        options |= {"use_dictionary": False, "column_encoding": encodings}
    cuts = sorted(rng.choices([0, len(table) // 3, len(table) // 2, len(table)], k=rng.randrange(4)))
    with pq.ParquetWriter(path, table.schema, **options) as writer:
        for start, end in zip([0, *cuts], [*cuts, len(table)], strict=True):
            writer.write_table(table.slice(start, end - start))  # an empty one too is a row group


def write_with_duckdb(rng, table, path):
    codec = rng.choice(["uncompressed", "snappy", "zstd", "gzip"])
    duckdb.register("source", table)
    duckdb.execute(f"COPY source TO '{path}' (COMPRESSION {codec}, PARQUET_VERSION {rng.choice(['V1', 'V2'])})")


def comparable(value):
    """Turns a value of pyarrow's into quern's, and makes NaN equal to itself and True unequal to 1."""
    match value:
        case dict():
            return {key: comparable(member) for key, member in value.items()}
        case list() | tuple():
            return [comparable(item) for item in value]
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return {"base64": base64.b64encode(value).decode()}
        case bool():
            return (value,)
        case float():
            return ("nan",) if math.isnan(value) else (struct.pack("d", value),)
        case decimal.Decimal():
            return comparable(float(int(value.scaleb(2))) / 100)
        case datetime.date():
            return (value - datetime.date(1970, 1, 1)).days
        case uuid.UUID():
            return str(value)
    return value
