"""Draws part of a `--trace` file as SVG, with a row for each device's kernels and one for its copies.

usage: draw_trace.py TRACE.json FROM_MS SPAN_MS TITLE > picture.svg
"""

import json
import sys
from html import escape
from pathlib import Path

LEFT, WIDTH, TOP, ROW = 150, 680, 44, 46
KERNELS, COPY = ("#0b6bcb", "#4b94dc"), "#e08a00"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw(trace: Path, start: float, span: float, title: str) -> list[str]:
    """Times are in microseconds."""
    events = json.loads(trace.read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    shown = [event for event in events if event["ph"] == "X" and -event["dur"] < event["ts"] - start < span]
    rows = {device: TOP + ROW * row for row, device in enumerate(sorted({event["pid"] for event in shown}))}
    bottom = TOP + ROW * len(rows)

    def x(time: float) -> float:
        return LEFT + WIDTH * min(max((time - start) / span, 0), 1)

    size = f'width="{LEFT + WIDTH + 30}" height="{bottom + 24}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 24, title, 'font-size="15" font-weight="bold"'),
    ]
    for device, y in rows.items():
        lines += [text(12, y + 16, names[device].split()[0]), text(100, y + 34, "copies", 'fill="#555"')]
    for event in shown:
        left, right, y = x(event["ts"]), x(event["ts"] + event["dur"]), rows[event["pid"]]
        is_kernel = "blocks" in event["args"]
        colour = KERNELS[event["args"]["operation"] % 2] if is_kernel else COPY
        place = f'y="{y}" height="22"' if is_kernel else f'y="{y + 25}" height="10"'
        lines.append(f'<rect x="{left:.1f}" width="{right - left:.1f}" {place} fill="{colour}"/>')
        if is_kernel and right - left > 7 * len(event["name"]) + 10:
            lines.append(text(left + 5, y + 15, event["name"], 'fill="white"'))
    for step in range(5):
        label = f"{span * step / 4000:g} ms"
        lines.append(text(x(start + span * step / 4), bottom + 12, label, 'text-anchor="middle" fill="#555"'))
    return [*lines, "</svg>"]


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    print("\n".join(draw(Path(sys.argv[1]), 1e3 * float(sys.argv[2]), 1e3 * float(sys.argv[3]), sys.argv[4])))
