"""Lost hours by phase, as an SVG with one stacked bar for each column."""

from benchmarks.goodput.outcome import LOSSES
from benchmarks.goodput.tables import mean_hours

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP = 640, 250, 140, 590, 44
_BAR, _ROW, _NARROWEST_LABELLED = 30, 44, 20
_LEGEND_COLUMNS = 4
# Only what the features can shorten is in warm colours.
_COLOURS = ("#b35900", "#8a1c1c", "#0b5cad", "#3f7fbf", "#555555", "#5e3c99", "#777777", "#1b7837")


def chart(study, days):
    bars = {
        column: [mean_hours(outcomes, use) for use in LOSSES]
        for column, outcomes in study.main.items()
    }
    scale = (_RIGHT - _LEFT) / max(map(sum, bars.values()))
    parts = [
        _box(0, 0, _WIDTH, _HEIGHT, "white"),
        _text(10, 24, f"Hours lost in {days:g} days, in the model", "start"),
    ]
    for row, (column, hours) in enumerate(bars.items()):
        x, y = _LEFT, _TOP + row * _ROW
        parts += [_text(_LEFT - 10, y + 20, column, "end")]
        for each, colour in zip(hours, _COLOURS, strict=True):
            parts += [_box(x, y, width := each * scale, _BAR, colour)]
            if width >= _NARROWEST_LABELLED:
                parts += [_text(round(x + width / 2), y + 20, f"{each:.0f}", "middle", "white")]
            x += width
        parts += [_text(round(x + 8), y + 20, f"{sum(hours):.0f}", "start")]
    for number, (use, colour) in enumerate(zip(LOSSES, _COLOURS, strict=True)):
        row, place = divmod(number, _LEGEND_COLUMNS)
        x, y = _LEFT + 120 * place, _TOP + len(bars) * _ROW + 10 + 24 * row
        parts += [_box(x, y, 12, 12, colour), _text(x + 16, y + 11, use, "start")]
    frame = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def _text(x, y, words, anchor, colour="#222"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def _box(x, y, width, height, colour):
    size = f'width="{width:.1f}" height="{height}"'
    return f'<rect x="{x:.1f}" y="{y}" {size} fill="{colour}" stroke="white"/>'
