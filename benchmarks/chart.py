"""Draw docs/speed.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| `([\w-]+)`([^|]*) \|(?:[^|\n]*\|){3} ([\d.]+) \| [\d.]+ GB", re.MULTILINE)
LEFT, UNIT, PITCH = 160, 38, 24  # Pixels: before the bars, for a ratio of 1, and from row to row.


def main() -> None:
    rows = ROW.findall((DOCS / "performance.md").read_text())
    bottom = PITCH * (len(rows) + 1) + 12
    shapes = [f'<text x="{LEFT}" y="20">Training speed over tuned PEFT\'s, which is the dashed line</text>']
    for index, (workload, variant, ratio) in enumerate(rows):
        top, width = 34 + PITCH * index, round(float(ratio) * UNIT)
        shapes += [
            f'<text x="{LEFT - 8}" y="{top + 13}" text-anchor="end">{workload}{variant}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{width}" height="17" fill="#2b6cb0"/>',
            f'<text x="{LEFT + width + 6}" y="{top + 13}">{ratio}×</text>',
        ]
    shapes.append(f'<path d="M{LEFT + UNIT} 28V{bottom}" stroke="black" stroke-dasharray="3 3"/>')
    (DOCS / "speed.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 8}" font-family="sans-serif" '
        'font-size="13">\n<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )


if __name__ == "__main__":
    main()
