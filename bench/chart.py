"""Draws the ratios that the benchmarks left in build/ratios as an SVG bar chart, on standard output."""

import json
import math
import sys
from html import escape

from cases import CASES
from common import RESULTS, Ratio

KEYS = [*CASES, "products", "beam", "quality"]
LEFT, PLOT, RIGHT, TOP, ROW = 320, 400, 50, 40, 28
MET, MISSED, INK = "#2f7fb8", "#c8552d", "#222"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def mark(x: float, top: float, height: float, colour: str, dashes: str = "none") -> str:
    return f'<path d="M{x:.1f} {top}v{height}" stroke="{colour}" stroke-width="1.5" stroke-dasharray="{dashes}"/>'


def bar(ratio: Ratio, top: int, scale: float) -> list[str]:
    colour = MET if ratio.value >= ratio.least else MISSED
    return [
        text(LEFT - 8, top + 18, f"{ratio.case}, against {ratio.peer}", "end"),
        f'<rect x="{LEFT}" y="{top + 6}" width="{ratio.value * scale:.1f}" height="16" fill="{colour}"/>',
        mark(LEFT + ratio.least * scale, top + 2, 24, INK),
        *([mark(LEFT + ratio.aim * scale, top + 2, 24, INK, "3 2")] if ratio.aim else []),
        text(LEFT + max(ratio.value, ratio.aim or 0) * scale + 6, top + 18, f"{ratio.value:.2f}"),
    ]


def draw(ratios: list[Ratio]) -> str:
    most = math.ceil(max(max(ratio.value, ratio.aim or 0) for ratio in ratios))
    width, bottom = LEFT + PLOT + RIGHT, TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}" font-family="sans-serif" '
        f'font-size="12" fill="{INK}">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(width / 2, 22, "Times the peer's speed. A solid mark is the target, and a dashed one the aim.", "middle"),
    ]
    for tick in range(most + 1):
        x = LEFT + PLOT * tick / most
        parts += [mark(x, TOP, bottom - TOP, "#ddd"), text(x, bottom + 16, f"{tick}×", "middle")]
    for i, ratio in enumerate(ratios):
        parts += bar(ratio, TOP + ROW * i, PLOT / most)
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    paths = [RESULTS / f"{key}.json" for key in KEYS]
    if missing := [path.stem for path in paths if not path.exists()]:
        sys.exit(f"There is no result for {', '.join(missing)}. Run make bench-speed.")
    print(draw([Ratio(**json.loads(path.read_text())) for path in paths]))


if __name__ == "__main__":
    main()
