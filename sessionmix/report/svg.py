"""Draw a display as SVG to go inside a web page."""

import io
import re
import threading
import warnings
from collections.abc import Callable
from typing import Any

from sessionmix._support.extras import require

# Text stays text, so that the browser finds a font for any script. It is laid out in DejaVu Sans,
# which is wider than the fonts that browsers use, so what is apart here is apart there.
_STYLE = ["default", {"svg.fonttype": "none"}]
_ONE_AT_A_TIME = threading.Lock()
_TAG = re.compile(r"<[^>]+>")
_GENERATED_ID = re.compile(r'(?<=[#"])[mpC][0-9a-f_]{10,}')
_UNWANTED = re.compile(
    r' id="[\w.]+_\d+"| xmlns(?::xlink)?="[^"]*"|font-family: [^;"]*;? ?|(?<=\.\d\d)\d+(?=[ "\n])'
)


def draw_svg(draw: Callable[[Any], Any], name: str, size: tuple[float, float]) -> str:
    """Call ``draw(ax)`` on a figure of ``size`` inches, and return its ``<svg>`` element.

    The user's matplotlib style has no part in it, and pyplot never learns of the figure. Ids
    start with ``name``, and the same drawing gives the same text.
    """
    figures, styles = require("matplotlib.figure", "plot"), require("matplotlib.style", "plot")
    buffer = io.StringIO()
    with _ONE_AT_A_TIME, styles.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = figures.Figure(size, layout="constrained")
        draw(figure.add_subplot())
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", transparent=True, metadata=unsigned)
    svg = buffer.getvalue()
    svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)
    ids: dict[str, str] = {}

    def renumber(match: re.Match[str]) -> str:
        return ids.setdefault(match[0], f"{name}-{len(ids)}")

    # Only tags are edited: between them is the users' text, in which matplotlib escaped < and >.
    return _TAG.sub(lambda tag: _UNWANTED.sub("", _GENERATED_ID.sub(renumber, tag[0])), svg)
