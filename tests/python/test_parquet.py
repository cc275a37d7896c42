"""The Parquet reader against pyarrow, on files from pyarrow and DuckDB, and on damaged ones."""

import json
import random
import struct
import uuid

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.parquet import encryption

import parquet_by_hand as by_hand
from conftest import runner
from parquet_by_hand import LIST, MAP, MAP_KEY_VALUE, OPTIONAL, REPEATED, REQUIRED, Page, group, integer, page, runs
from parquet_random import comparable, random_table, write_with_duckdb, write_with_pyarrow

PROBE = "tests/c/probe_parquet"
LIST_OF_INTEGERS = [group("a", OPTIONAL, 1, LIST), group("list", REPEATED, 1), integer("element", OPTIONAL)]


def as_lines(requests):
    return "".join(json.dumps(request, default=str) + "\n" for request in requests)


@pytest.fixture(scope="module")
def ask(sanitized_dir):
    """ask(requests) gives the probe's answers, from one process in which a large allocation is fatal."""

    def call(requests):
        options = {"ASAN_OPTIONS": "exitcode=99:max_allocation_size_mb=256"}
        done = runner(sanitized_dir / PROBE)(input=as_lines(requests), env=options)
        answers = [json.loads(line) for line in done.stdout.split("\n")[:-1]]
        assert len(answers) == len(requests)
        return answers

    return call


@pytest.fixture(scope="module")
def read(ask):
    return lambda path, **request: ask([{"path": path, **request}])[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.parquet"


def assert_tables(ask, tables, rng):
    """Reads each file whole, and then some of its columns."""
    requests, expected = [], []
    for path, table in tables.items():
        rows = comparable(table.to_pylist())
        few = sorted(rng.sample(range(len(rows)), min(len(rows), 6)))
        names = rng.sample(table.column_names, rng.randint(1, table.num_columns))
        requests += [{"path": path}, {"path": path, "rows": few, "columns": names}]
        expected += [rows, [{name: rows[i][name] for name in names} for i in few]]
    for request, answer, rows in zip(requests, ask(requests), expected, strict=True):
        assert "error" not in answer, answer["error"]
        same = comparable(answer["rows"]) == rows  # pytest would take minutes to show the difference
        assert same, request


def random_files(folder, rng, count, sizes):
    """Gives the table that went into each. pyarrow 27 cannot read back a few of its own files that have one row."""
    tables = {folder / f"{i}.parquet": random_table(rng, rng.choice(sizes)) for i in range(count)}
    for i, (path, table) in enumerate(tables.items()):
        write = write_with_pyarrow if i % 4 else write_with_duckdb
        write(rng, table, path)
    return tables


@pytest.mark.parametrize("count", [100, pytest.param(3000, marks=pytest.mark.long)])
def test_random_files(ask, tmp_path, count):
    rng = random.Random(count)
    assert_tables(ask, random_files(tmp_path, rng, count, [0, 1, 9, 40, 40, 129, 300]), rng)


def test_pages_of_many_steps(ask, tmp_path):
    rng = random.Random(1)
    words = [rng.randbytes(3).hex() for _ in range(500)]
    texts = [" ".join(rng.choices(words, k=rng.choice([1, 9, 200]))) + str(i) for i in range(600)]
    texts += [rng.randbytes(70000).hex(), "y" * 2**22]
    table = pa.table({"text": texts, "ids": [[rng.randrange(2**17) for _ in range(30)] for _ in texts]})
    duckdb.register("source", table)
    for codec in ("snappy", "zstd", "gzip"):
        pq.write_table(table, tmp_path / f"{codec}-1", compression=codec, use_dictionary=False)
        pq.write_table(table, tmp_path / f"{codec}-2", compression=codec, data_page_version="2.0")
        duckdb.execute(f"COPY source TO '{tmp_path}/{codec}-3' (FORMAT parquet, CODEC {codec}, PARQUET_VERSION V2)")
    assert_tables(ask, dict.fromkeys(sorted(tmp_path.iterdir()), table), rng)


def test_kinds_and_rare_types(read, path):
    name = uuid.UUID(int=3**80)
    columns = {
        "text": (pa.array(["a"]).dictionary_encode(), "text", "a"),
        "json": (pa.array(['{"a": 1}'], pa.json_()), "text", '{"a": 1}'),
        "half": (pa.array([-0.375]).cast(pa.float16()), "number", -0.375),
        "byte": (pa.array([255], pa.uint8()), "number", 255),
        "ids": (pa.array([[1, 2]], pa.list_(pa.int32(), 2)), "list", [1, 2]),
        "image": ([{"bytes": b"\x89PNG", "path": None}], "struct", {"bytes": {"base64": "iVBORw=="}, "path": None}),
        "old": ([b"text"], "binary", "text"),
        "map": (pa.array([[(1, "b")]], pa.map_(pa.int8(), pa.string())), "other", [[1, "b"]]),
        "uuid": (pa.array([name.bytes], pa.uuid()), "other", str(name)),
        "int96": (pa.array([-(10**18) - 1], pa.timestamp("ns")), "other", -(10**18) - 1),
        "time": (pa.array([5], pa.time32("ms")), "other", 5),
        "null": (pa.nulls(1), "other", None),
    }
    table = pa.table({key: column[0] for key, column in columns.items()})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True)
    kinds, row = ({key: column[i] for key, column in columns.items()} for i in (1, 2))
    assert read(path) == {"count": 1, "kinds": kinds, "rows": [row]}


def test_legacy_lists_and_rows_across_pages(ask, tmp_path):
    outer, x, y = group("a", OPTIONAL, 1, LIST), integer("x", REQUIRED), integer("y", REQUIRED)
    leaf = [page([0, 1], [2, 2], [1, 2]), page([1], [2], [3]), page([1, 0, 0, 0], [2, 0, 1, 2], [4, 5])]
    bare = [page([0, 1], [1, 1], [1, 2]), page([1, 0, 0, 0], [1, 0, 0, 1], [3, 4])]
    deep = [page([0, 2, 1, 0, 0, 0], [3, 3, 2, 0, 1, 3], [1, 2, 3])]
    forms = [
        ([outer, integer("element", REPEATED)], [leaf]),
        ([outer, group("element", REPEATED, 2), x, y], [leaf, leaf]),
        ([outer, group("array", REPEATED, 1), x], [leaf]),
        ([outer, group("a_tuple", REPEATED, 1), x], [leaf]),
        ([outer, group("bag", REPEATED, 1), x], [leaf]),
        ([outer, group("array", REPEATED, 1, LIST), integer("array", REPEATED)], [deep]),
        ([integer("a", REPEATED)], [bare]),
        ([group("a", REPEATED, 2), x, y], [bare, bare]),
        ([group("a", OPTIONAL, 1, MAP), group("map", REPEATED, 2, MAP_KEY_VALUE), x, y], [leaf, leaf]),
        ([group("a", OPTIONAL, 1, MAP), group("key_value", REPEATED, 1), x], [leaf]),
    ]
    paths = [by_hand.write(tmp_path / str(i), fields, 4, columns) for i, (fields, columns) in enumerate(forms)]
    assert_tables(ask, {path: pq.ParquetFile(path).read() for path in paths}, random.Random(2))


def test_snappy_that_refers_across_blocks(ask, path):
    rng = random.Random(3)
    literal = bytes([61 << 2]) + struct.pack("<H", 2**16 - 1) + rng.randbytes(2**16)
    far_copy = bytes([63 << 2 | 3]) + struct.pack("<I", 100000)
    size, count = 65 * 2**16 + 64, 2**15 + 16  # the rest only makes the page too large to be unpacked whole at once
    body = by_hand.varint(size) + 2 * literal + far_copy + 63 * literal
    by_hand.write(path, [integer("a", REQUIRED)], count, [[Page(count, body, size)]], codec=1)
    rows = [0, 20000, count - 1]
    assert ask([{"path": path, "rows": rows}])[0]["rows"] == pq.read_table(path).take(rows).to_pylist()


@pytest.mark.parametrize(("codec", "name"), [("lz4", "LZ4"), ("brotli", "Brotli")])
def test_other_codecs_matter_only_when_chosen(read, path, codec, name):
    pq.write_table(pa.table({"a": ["x"], "b": ["y"]}), path, compression={"a": "zstd", "b": codec})
    assert read(path, columns=["a"])["rows"] == [{"a": "x"}]
    remedy = "write the file again with zstd, snappy or gzip"
    assert read(path)["error"] == f'{path}: row 1, column "b": {name} compression is not supported; {remedy}'


def test_invalid_text_names_its_row(read, path):
    pq.write_table(pa.table({"text": pa.array([b"a", b"\xed\xa0\x80", b"c"]).view(pa.string())}), path)
    answer = read(path)
    assert answer["error"].startswith(f'{path}: row 2, column "text": the text is not valid UTF-8')
    assert answer["rows"] == [{"text": "a"}]


def test_checksums(read, path):
    table = pa.table({"text": ["first", "second", "third"]})
    options = {"use_dictionary": False, "write_statistics": False, "write_batch_size": 1, "data_page_size": 1}
    pq.write_table(table, path, compression="none", write_page_checksum=True, **options)
    path.write_bytes(path.read_bytes().replace(b"second", b"sekond"))
    assert 'row 2, column "text": the Parquet file is damaged (a page\'s checksum is wrong)' in read(path)["error"]


def test_refusals(ask, tmp_path):
    def raw(data):
        return lambda path: path.write_bytes(data)

    def made(fields, rows, *columns):
        return lambda path: by_hand.write(path, fields, rows, columns)

    def huge_footer(path):
        with path.open("wb") as file:
            file.write(b"PAR1")
            file.seek(2**29)
            file.write(struct.pack("<I", 2**28 + 1) + b"PAR1")

    def long_text(path):
        pq.write_table(pa.table({"a": ["x" * (2**26 + 1)]}), path, use_dictionary=False, write_statistics=False)

    one = [Page(1, bytes(4))]
    pair = [group("a", REPEATED, 2), integer("x", REQUIRED), integer("y", REQUIRED)]
    two_items, one_item = [page([0, 1], [1, 1], [1, 2])], [page([0], [1], [1])]
    cases = [
        (raw(b""), "not a Parquet file"),
        (raw(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "Git LFS pointer"),
        (raw(b"PAR1"), "cut short"),
        (raw(b"PAR1" + bytes(99)), "cut short"),
        (raw(b"PARE" + bytes(99) + b"PARE"), "encrypted Parquet is not supported"),
        (raw(b"PAR1" + b"\xff" * 4 + b"PAR1"), "footer is longer than the file"),
        (huge_footer, "footer is larger than the limit of 256 MiB"),
        (long_text, "row is larger than the limit of 64 MiB"),
        (made([group("a", REQUIRED, 1)] * 60 + [integer("x", REQUIRED)], 1, one), "limit of 60 levels"),
        (made([integer("a" * 65537, REQUIRED)], 1, one), "limit of 65536 bytes"),
        (made([{}] * 100000, 1, one), "limit of 100000 fields"),
        (made([group("a", REQUIRED, 2), *[integer("x", REQUIRED)] * 2], 1, one, one), 'two fields are called "x"'),
        (made([integer("a", OPTIONAL)], 2**25, [Page(2**25, runs((0, 2**25)))]), "limit of 4 GiB plus 200 times"),
        (made(LIST_OF_INTEGERS, 1, [page([0], [4], [1])]), "a level is out of range"),
        (made(LIST_OF_INTEGERS, 1, [page([1], [3], [1])]), "levels do not fit together"),
        (made(LIST_OF_INTEGERS, 1, [page([0, 0], [3, 3], [1, 2])]), "too many rows"),
        (made(LIST_OF_INTEGERS, 2, [page([0, 1], [3, 3], [1, 2])]), "too few rows"),
        (made(LIST_OF_INTEGERS, 1, [page([0, 1], [3, 3], [1])]), "ends too soon"),
        (made(pair, 1, one_item, two_items), "levels do not fit together"),
        (made(pair, 1, two_items, one_item), "too few rows"),
    ]
    for i, (write, _) in enumerate(cases):
        write(tmp_path / str(i))
    for (_, cause), answer in zip(cases, ask([{"path": tmp_path / str(i)} for i in range(len(cases))]), strict=True):
        assert cause in answer["error"]


def test_a_row_of_countless_nulls_is_refused(build_dir, path):
    nulls = 2**31 - 2
    body = runs((0, 1), (1, nulls - 1), (0, 1)) + runs((2, nulls), (3, 1)) + struct.pack("<i", 7)
    by_hand.write(path, LIST_OF_INTEGERS, 2, [[Page(nulls + 1, body)]])
    answer = json.loads(runner(build_dir / PROBE)(input=as_lines([{"path": path}])).stdout)
    assert "row is larger than the limit of 64 MiB" in answer["error"]


def test_all_columns_together_have_a_limit_on_memory(build_dir, path):
    # A zstd frame of four plain bytes, which asks for a window of 128 MiB.
    greedy = Page(1, b"\x28\xb5\x2f\xfd\x00\x88\x21\x00\x00\x07\x00\x00\x00", size=4)

    def answer(count):
        fields = [group("a", REQUIRED, count), *(integer(f"f{i}", REQUIRED) for i in range(count))]
        by_hand.write(path, fields, 1, [[greedy]] * count, codec=6)
        return json.loads(runner(build_dir / PROBE)(input=as_lines([{"path": path}])).stdout)

    assert answer(2)["rows"] == [{"a": {"f0": 7, "f1": 7}}]
    assert "the columns need more than the limit of 4 GiB" in answer(40)["error"]


@pytest.mark.long
def test_all_rows_together_have_a_limit(build_dir, path):
    texts = pa.DictionaryArray.from_arrays([0] * 5000, ["x" * 2**20])
    pq.write_table(pa.table({"a": texts}), path, compression="zstd", dictionary_pagesize_limit=2**30)
    answer = json.loads(runner(build_dir / PROBE)(input=as_lines([{"path": path, "rows": []}])).stdout)
    fitting = (2**32 + 200 * path.stat().st_size - 256 * 5000) // (2**20 + 16)
    assert f'row {fitting + 1}, column "a": the rows come to more than the limit of 4 GiB' in answer["error"]


def mutate(rng, data):
    data = bytearray(data)
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(footer if rng.random() < 0.3 else 4, len(data) - 4)
        match rng.randrange(8):
            case 0:
                data[at : at + 5] = b"\xfe\xff\xff\xff" + rng.choice([b"\x07", b"\x0f", b"\xff"])
            case 1:
                data[at : at + 8] = bytes(8)
            case 2:
                data.insert(at, rng.randrange(256))
            case 3 | 4:
                data[at] = rng.randrange(256)
            case _:
                data[at] ^= 1 << rng.randrange(8)
    return data


@pytest.mark.parametrize("originals", [30, pytest.param(1000, marks=pytest.mark.long)])
def test_damaged_files(ask, tmp_path, originals):
    rng = random.Random(originals)
    errors = 0
    for _ in range(0, originals, 30):
        requests = []
        for original in random_files(tmp_path, rng, 30, [12, 30]):
            data = original.read_bytes()
            for i in range(50):
                path = original.with_suffix(f".{i}")
                path.write_bytes(mutate(rng, data))
                requests.append({"path": path})
        for request, answer in zip(requests, ask(requests), strict=True):
            if "error" in answer:
                errors += 1
                assert answer["error"].startswith(f"{request['path']}: ")
                assert "; " in answer["error"]
    assert errors > originals * 10  # the other changes hit values, or metadata that is not used


@pytest.mark.parametrize("layout", ["snappy", "zstd", "dictionary"])
def test_memory_does_not_grow_with_the_page(build_dir, path, layout):
    table = pa.table({"text": [f"{i}" + "0123456789" * 4000 for i in range(1000)]})  # one page of 40 MB
    if layout == "dictionary":
        pq.write_table(table, path, dictionary_pagesize_limit=2**30)
    else:
        duckdb.from_arrow(table).write_parquet(str(path), compression=layout)
    rows = [0, 3, 500, 999]
    request = as_lines([{"path": path, "rows": rows}])
    idle, busy = (runner("time")("-f", "%M", build_dir / PROBE, input=lines) for lines in ("", request))
    assert json.loads(busy.stdout)["rows"] == table.take(rows).to_pylist()
    assert int(busy.stderr) - int(idle.stderr) < 10 * 1024  # KiB


def test_large_dictionaries_in_any_order(read, path):
    rng = random.Random(4)
    texts = [rng.randbytes(5).hex() * 900 for _ in range(1000)]
    table = pa.table({"text": texts, "fixed": pa.array(texts, pa.binary(9000))})
    table = table.take([*range(1000), *rng.choices(range(1000), k=60)])
    pq.write_table(table, path, dictionary_pagesize_limit=2**30)
    rows = [1, 2, 700, *range(999, 1060)]
    assert read(path, rows=rows)["rows"] == comparable(table.take(rows).to_pylist())


def test_encrypted_files(read, path):
    class Keys(encryption.KmsClient):
        def wrap_key(self, key, name):
            return key.hex()

    factory = encryption.CryptoFactory(lambda _: Keys())
    table = pa.table({"open": [1], "closed": [2]})
    for plain_footer in (False, True):
        settings = encryption.EncryptionConfiguration(
            footer_key="k", column_keys={"k": ["closed"]}, plaintext_footer=plain_footer, double_wrapping=False
        )
        properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
        pq.write_table(table, path, encryption_properties=properties)
        assert "encrypted Parquet is not supported" in read(path)["error"]
    assert read(path, columns=["open"])["rows"] == [{"open": 1}]
