"""Draws the ratios in a file from `benchmarks/run --json` as an SVG bar chart."""

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any

LINE, TOP, LABELS, PLOT, MARGIN, PEERS = 20, 52, 230, 400, 44, 170
WIN, LOSS, GRID, FAINT = "#2a7ab0", "#d1622b", "#ddd", "#666"


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#111") -> str:
    return (
        f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'
    )


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def chart(rows: list[dict[str, Any]]) -> str:
    """The axis is logarithmic, so that half the speed is as long a bar as twice the speed."""
    doublings = [math.log2(row["ratio"]) for row in rows]
    low, high = min(-1, math.floor(min(doublings))), max(1, math.ceil(max(doublings)))

    def position(doubling: float) -> float:
        return LABELS + MARGIN + PLOT * (doubling - low) / (high - low)

    right, bottom = position(high) + MARGIN, TOP + LINE * len(rows)
    width, height = right + PEERS, bottom + LINE // 2
    parts = [
        box(0, 0, width, height, "white"),
        text(position(0) - 8, 18, "Tenon is slower", "end", LOSS),
        text(position(0) + 8, 18, "Tenon is faster", "start", WIN),
        text(right, TOP - 8, "Fastest peer"),
    ]
    for tick in range(low, high + 1):
        parts.append(box(position(tick) - 0.5, TOP, 1, bottom - TOP, GRID if tick else FAINT))
        parts.append(text(position(tick), TOP - 8, f"{2.0**tick:g}×", "middle", FAINT))
    for index, (row, doubling) in enumerate(zip(rows, doublings, strict=True)):
        y = TOP + LINE * index
        baseline = y + 14
        start, end = sorted((position(0), position(doubling)))
        threads = f", {row['threads']} threads" if row["threads"] > 1 else ""
        x, anchor = (start - 4, "end") if doubling < 0 else (end + 4, "start")
        parts += [
            text(LABELS, baseline, row["name"] + threads, "end"),
            box(start, y + 3, end - start, LINE - 6, LOSS if doubling < 0 else WIN),
            text(x, baseline, f"{row['ratio']:.2f}", anchor),
            text(right, baseline, row["peer"], "start", FAINT),
        ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        'font-family="sans-serif" font-size="12">'
    )
    title = "<title>The fastest peer's time over Tenon's, for each case</title>"
    return "\n".join([head, title, *parts, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, metavar="JSON")
    parser.add_argument("picture", type=Path, metavar="SVG")
    options = parser.parse_args()
    try:
        options.picture.write_text(chart(json.loads(options.rows.read_text())), encoding="utf-8")
    except OSError as error:
        parser.error(str(error))
    except (ValueError, KeyError, TypeError) as error:
        parser.error(f"{options.rows} does not hold rows from benchmarks/run: {error!r}")


if __name__ == "__main__":
    main()
