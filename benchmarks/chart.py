"""Where the seconds of a launch go, from the times of the launcher's own messages."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from benchmarks.measuring import Figures

PHASES = {
    "launch": ("The launcher starts, and asks for the machines", "Machines granted"),
    "boot": ("All machines boot", "The head answers"),
    "prepare": ("The head gets its scripts, its agent and uv", "Installing packages"),
    "install": ("The head installs the packages", "packages are installed"),
    "start": ("Ray starts on the head", "Ray is running"),
    "workers": ("The workers copy the packages and join", "Ready:"),
    "tasks": ("A driver runs a task on each node", ""),
}
"""Each with its label, and the message that ends it."""
_LABELS, _BARS, _ROW = 330, 400, 26


def phases(started: float, said: Sequence[tuple[float, str]], ended: float) -> dict[str, float]:
    ends = [next(at for at, line in said if words in line) if words else ended for _, words in PHASES.values()]
    return {name: end - start for name, start, end in zip(PHASES, [started, *ends], ends, strict=False)}


def draw(figures: Figures) -> str:
    seconds = {label: figures[f"phase_{name}_s"] for name, (label, _) in PHASES.items()}
    scale, start = _BARS / sum(seconds.values()), float(_LABELS)
    size = {"width": str(_LABELS + _BARS + 60), "height": str(_ROW * len(seconds) + 12)}
    svg = Element(
        "svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "13", **size}
    )
    SubElement(svg, "rect", size, fill="white")
    for row, (label, length) in enumerate(seconds.items()):
        top, width = 8 + row * _ROW, length * scale
        SubElement(svg, "text", x="8", y=str(top + 14)).text = label
        SubElement(svg, "rect", x=f"{start:.1f}", y=str(top), width=f"{width:.1f}", height="19", fill="#3572a5")
        SubElement(svg, "text", x=f"{start + width + 5:.1f}", y=str(top + 14)).text = f"{length:.1f} s"
        start += width
    return tostring(svg, encoding="unicode") + "\n"
