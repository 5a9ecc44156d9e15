"""Time against job size, as an SVG with logarithmic axes."""

import math

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 640, 360, 60, 540, 40, 310
_COLOURS = {"peer": "#b35900", "Piton": "#0b5cad", "floor": "#555555"}
_LABEL_DROP = {"peer": 0, "Piton": 0, "floor": 12}
_TICKS = (0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500)


def chart(results, sizes):
    lines = {
        who: [
            (n, results.median(f"start {n}", who)) for n in sizes if results.has(f"start {n}", who)
        ]
        for who in _COLOURS
    }
    times = [seconds for line in lines.values() for _, seconds in line]
    x = _scale(min(sizes), max(sizes), _LEFT, _RIGHT)
    y = _scale(min(times) / 1.3, max(times) * 1.3, _BOTTOM, _TOP)
    parts = [
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
        _text(_LEFT, 22, "Seconds from submit to all pods bound", "start"),
        _text((_LEFT + _RIGHT) // 2, _HEIGHT - 10, "Pods of 8 chips", "middle"),
        *(_text(x(size), _BOTTOM + 20, f"{size:,}", "middle") for size in sizes),
    ]
    for tick in (each for each in _TICKS if _TOP <= y(each) <= _BOTTOM):
        parts += [f'<path d="M{_LEFT} {y(tick)}H{_RIGHT}" stroke="#ddd"/>']
        parts += [_text(_LEFT - 10, y(tick) + 4, tick, "end")]
    for who, line in lines.items():
        colour, points = _COLOURS[who], [(x(size), y(seconds)) for size, seconds in line]
        path = " ".join(f"{a},{b}" for a, b in points)
        parts += [f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>']
        parts += [f'<circle cx="{a}" cy="{b}" r="3" fill="{colour}"/>' for a, b in points]
        parts += [_text(a + 10, b + _LABEL_DROP[who], who, "start", colour) for a, b in points[-1:]]
    frame = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def _scale(low, high, start, end):
    return lambda value: round(start + (end - start) * math.log(value / low) / math.log(high / low))


def _text(x, y, words, anchor, colour="#222"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'
