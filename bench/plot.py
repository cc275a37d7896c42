"""Draw time against KL for the 4-bit cases that the benchmark has saved, as SVG on standard output."""

import argparse
import json
import math
from dataclasses import dataclass
from html import escape
from pathlib import Path

METHODS = {"awq-w4-g32": "AWQ", "gptq-w4-g32": "GPTQ"}
COLOURS = {"quern": "#1d6fb8", "llm-compressor": "#c2570c"}
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 640, 360, 64, 600, 20, 308
KL_STEP = 0.05


@dataclass(frozen=True)
class Point:
    tool: str
    method: str
    seconds: float
    kl: float


def read_points(folder: Path) -> list[Point]:
    return [
        Point(name if name in COLOURS else "quern", method if name in COLOURS else name, r["seconds"], r["judge"]["kl"])
        for case, method in METHODS.items()
        for name, r in json.loads((folder / f"{case}.json").read_text())["results"].items()
    ]


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def draw(points: list[Point]) -> str:
    powers = [math.log10(point.seconds) for point in points]
    first, last = math.floor(min(powers)), max(powers) + 0.3
    steps = math.floor(max(point.kl for point in points) / KL_STEP) + 1

    def across(seconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(seconds) - first) / (last - first)

    def down(kl: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * kl / (steps * KL_STEP)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for seconds in (10**power for power in range(first, math.ceil(last))):
        parts.append(f'<path d="M{across(seconds):.0f} {TOP}V{BOTTOM}" stroke="#ddd"/>')
        parts.append(text(across(seconds), BOTTOM + 18, f"{seconds:,} s"))
    for kl in (step * KL_STEP for step in range(steps + 1)):
        parts.append(f'<path d="M{LEFT} {down(kl):.0f}H{RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 8, down(kl) + 4, f"{kl:.2f}", "end"))
    parts.append(text((LEFT + RIGHT) / 2, HEIGHT - 12, "Time, on a logarithmic scale"))
    parts.append(f'<g transform="rotate(-90)">{text(-(TOP + BOTTOM) / 2, 16, "KL from the original")}</g>')
    for point in points:
        x, y, colour = across(point.seconds), down(point.kl), COLOURS[point.tool]
        parts.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="5" fill="{colour}"/>')
        parts.append(text(x, y - 11, f"{point.tool} {point.method}", colour=colour))
    frame = f'viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parents[1] / "build/bench")
    print(draw(read_points(parser.parse_args().folder)))


if __name__ == "__main__":
    main()
