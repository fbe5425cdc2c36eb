"""Self-contained HTML reports."""

from electra_jax.common.reporting.figures import create_figure
from electra_jax.common.reporting.page import (
    Block,
    DataTable,
    Heading,
    Paragraph,
    Plot,
    Verdict,
    write_page,
)

__all__ = [
    "Block",
    "DataTable",
    "Heading",
    "Paragraph",
    "Plot",
    "Verdict",
    "create_figure",
    "write_page",
]
