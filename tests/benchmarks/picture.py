"""Draws the measured costs as the README's picture."""

from html import escape

_COLOURS = {"floor": "#9aa0a6", "reconcilekit": "#1a73e8", "kopf": "#e8a33d"}
_NAMES = {"floor": "a bare aiohttp loop", "reconcilekit": "reconcilekit", "kopf": "kopf"}
_PANELS = {
    "ms a Pod of 5000": ("CPU to load a Pod", "ms"),
    "ms an event among 5000": ("CPU for a watch event", "ms"),
    "ms a Widget of 1000": ("CPU for an object that takes two writes", "ms"),
    "KiB a Pod of 5000": ("Memory for a cached 7 KB Pod", "KiB"),
}


def draw(figures):
    parts = ['<rect width="860" height="230" rx="6" fill="#fff"/>']
    for number, (measure, (title, unit)) in enumerate(_PANELS.items()):
        left, top = 16 + 430 * (number % 2), 26 + 110 * (number // 2)
        values = {name: figures[measure][name] for name in _COLOURS}
        parts.append(f'<text x="{left}" y="{top}" font-weight="bold">{escape(title)}</text>')
        for row, (name, value) in enumerate(values.items()):
            y, width = top + 12 + 22 * row, 210 * value / max(values.values())
            parts += [
                f'<text x="{left}" y="{y + 13}">{_NAMES[name]}</text>',
                f'<rect x="{left + 125}" y="{y}" width="{width:.1f}" height="16" fill="{_COLOURS[name]}"/>',
                f'<text x="{left + 131 + width:.1f}" y="{y + 13}">{value:.2g} {unit}</text>',
            ]
    root = 'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 230" font-family="sans-serif" font-size="13"'
    return "\n".join([f"<svg {root}>", *parts, "</svg>\n"])
