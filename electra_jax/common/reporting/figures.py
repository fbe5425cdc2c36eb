"""Create and encode Matplotlib figures, without pyplot's global state."""

import base64
import io
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which is distinguishable under common color vision deficiencies.
SERIES_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
MUTED_COLOR = "#57606a"
PANEL_SIZE_INCHES = (4.8, 3.4)


def create_figure(panel_count: int = 1) -> tuple["Figure", list["Axes"]]:
    """Return a figure and its `panel_count` axes, in at most two columns."""
    from matplotlib.figure import Figure

    column_count, row_count = min(panel_count, 2), (panel_count + 1) // 2
    width = PANEL_SIZE_INCHES[0] * column_count if panel_count > 1 else 6.6
    figure = Figure(figsize=(width, PANEL_SIZE_INCHES[1] * row_count), layout="constrained")
    for index in range(panel_count):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        axes.set_prop_cycle(color=SERIES_COLORS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color("#afb8c1")
        axes.tick_params(which="both", color="#afb8c1", labelcolor=MUTED_COLOR)
        axes.grid(color="#eaeef2")
        axes.set_axisbelow(True)
    return figure, figure.axes


def encode_data_uri(figure: "Figure") -> str:
    """Encode `figure` as SVG with text elements, so that the browser's fonts render any script."""
    from matplotlib import rc_context
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_parse_math(False)
    for axes in figure.axes:
        _use_decimal_log_labels(axes.xaxis)
        _use_decimal_log_labels(axes.yaxis)
    svg = io.BytesIO()
    rc_params = {"svg.fonttype": "none", "svg.hashsalt": "same bytes", "text.parse_math": False}
    with rc_context(rc_params), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _use_decimal_log_labels(axis: "Axis") -> None:
    """Replace the default formatters of a logarithmic `axis`, which need mathtext."""
    from matplotlib.ticker import LogFormatter, LogFormatterMathtext

    class DecimalLogFormatter(LogFormatter):
        def __call__(self, x: float, pos: int | None = None) -> str:
            return super().__call__(x, pos) and f"{x:g}"

    if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
        axis.set_major_formatter(DecimalLogFormatter())
    if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
        axis.set_minor_formatter(DecimalLogFormatter())
