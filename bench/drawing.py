"""Drawing samples from a large file of each kind: how long it takes, and in how much memory."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from measure import Json, Setting, measure
from places import REAL_MODEL, ROOT, model_folder

MOST_MIB = 100
BATCH_BYTES = 16_000_000
SHORT, LONG = 2_000, 4_000_000  # characters in a row

Writer = Callable[[Path, list[str], int], None]


def batch_of_rows(length: int) -> list[str]:
    """Stretches of the built-in text, which has prose, code and several scripts. No two start at the same place."""
    text = "".join(part.read_text("utf-8") for part in sorted((ROOT / "src/data/text/calibration").glob("*.txt")))
    repeated = text * (length // len(text) + 2)
    return [repeated[at : at + length] for at in (i * 7919 % len(text) for i in range(BATCH_BYTES // length))]


def repeating(spell: Callable[[str], str], header: str = "") -> Writer:
    def write(path: Path, rows: list[str], size: int) -> None:
        with path.open("wb") as file:
            file.write(header.encode())
            lines = cycle([spell(row).encode() for row in rows])
            while file.tell() < size:
                file.write(next(lines))

    return write


def text_line(row: str) -> str:
    return json.dumps({"id": len(row), "text": row}, ensure_ascii=False) + "\n"


def chat_line(row: str) -> str:
    step = len(row) // 4
    turns = [{"role": ("user", "assistant")[i % 2], "content": row[i * step : (i + 1) * step]} for i in range(4)]
    return json.dumps({"messages": turns}) + "\n"


def csv_line(row: str) -> str:
    csv.writer(line := io.StringIO()).writerow([len(row), row])
    return line.getvalue()


def write_parquet(path: Path, rows: list[str], size: int) -> None:
    """With pyarrow's defaults, and so with snappy: the rows come to more than the file's size."""
    table = pa.table({"text": [f"{i} {row}" for i, row in enumerate(rows * 4)]})  # repeats would go into a dictionary
    with parquet.ParquetWriter(path, table.schema) as writer:
        while path.stat().st_size < size:
            writer.write_table(table)


FILES: dict[str, tuple[str, Writer, int]] = {
    "JSON Lines": ("jsonl", repeating(text_line), SHORT),
    "JSON Lines, chats": ("jsonl", repeating(chat_line), SHORT),
    "JSON Lines, long chats": ("jsonl", repeating(chat_line), LONG),
    "CSV": ("csv", repeating(csv_line, "id,text\r\n"), SHORT),
    "CSV, long rows": ("csv", repeating(csv_line, "id,text\r\n"), LONG),
    "Parquet": ("parquet", write_parquet, SHORT),
    "Parquet, long rows": ("parquet", write_parquet, LONG),
    "Plain text": ("txt", repeating(str), SHORT),
}


@dataclass(frozen=True)
class DrawingCase:
    model: str = REAL_MODEL
    samples: int = 256
    seq_len: int = 512
    megabytes: int = 2000

    def title(self) -> str:
        return f"{self.samples} samples of {self.seq_len} tokens from {self.megabytes} MB, for {self.model}"

    def draw(self, path: Path, setting: Setting) -> Json:
        ids = setting.folder / "ids.jsonl"
        options = ["--data", path, "--samples", self.samples, "--seq-len", self.seq_len, "--threads", setting.threads]
        command = [setting.program, "tokenize", model_folder(self.model), *options, "--quiet"]
        run = measure("sh", "-c", 'exec "$@" > "$0"', ids, *command, threads=setting.threads)
        drawn = len(ids.read_text().splitlines())
        result = {"seconds": run.wall_seconds, "peak_mib": run.peak_mib, "bytes": path.stat().st_size, "samples": drawn}
        return result | {"fault": run.peak_mib > MOST_MIB}

    def run(self, setting: Setting) -> Iterator[tuple[str, Json]]:
        for name, (extension, write, length) in FILES.items():
            path = setting.folder / f"large.{extension}"
            try:
                write(path, batch_of_rows(length), self.megabytes * 1_000_000)
                yield name, self.draw(path, setting)
            finally:
                path.unlink(missing_ok=True)

    def print_table(self, results: dict[str, Json]) -> None:
        print(f"{'':24}{'MB':>8}{'Samples':>10}{'Seconds':>10}{'Peak MiB':>10}")
        for name, r in results.items():
            print(f"{name:24}{r['bytes'] / 1e6:8.0f}{r['samples']:10}{r['seconds']:10.1f}{r['peak_mib']:10.0f}")
        print(f"Rows have {SHORT:,} characters, and long ones {LONG:,}. Each file has just been written.")
        faults = "; ".join(name for name, result in results.items() if result["fault"])
        print(f"FAULT: over {MOST_MIB} MiB for {faults}" if faults else f"All within {MOST_MIB} MiB.")
