"""Rendering of page blocks as HTML, Markdown and LaTeX, with the user's text escaped in each."""

import re
import warnings
from collections.abc import Sequence

from electra_jax.common.reporting import Block, DataTable, Heading, Plot, write_page
from electra_jax.common.storage import StoragePath, write_file_atomically, write_text
from electra_jax.corpus.nli.report import format_markdown

DOCUMENT_FILES = ("report.html", "report.md", "report.tex", "figures")
# An underscore inside a word needs no escape. MARKDOWN_LIST_MARKER handles the start of a line.
MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
MARKDOWN_LIST_MARKER = re.compile(r"^(\d*)([-+=.)])(?=\s|$|[-=])")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
LATEX_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm,landscape]{geometry}
\usepackage{booktabs,graphicx,longtable,parskip}
\begin{document}"""
MAX_UNWRAPPED_LENGTH = 50


def write_documents(directory: StoragePath, title: str, blocks: Sequence[Block]) -> None:
    write_page(directory / "report.html", title, blocks)
    markdown = [f"# {escape_markdown(title)}"]
    latex = [LATEX_PREAMBLE, rf"\section*{{{escape_latex(title)}}}"]
    plot_count = 0
    for block in blocks:
        if isinstance(block, Plot):
            plot_count += 1
            image_path, caption = f"figures/{plot_count}.png", escape_latex(block.caption)
            _write_png(directory / image_path, block)
            markdown += [f"![Plot {plot_count}]({image_path})", escape_markdown(block.caption)]
            include = rf"\includegraphics[height=0.6\textheight]{{{image_path}}}"
            latex.append(f"\\parbox{{\\linewidth}}{{{include}\\par\n{caption}}}")
        elif isinstance(block, DataTable):
            header, *rows = ([*map(escape_markdown, row)] for row in [block.columns, *block.rows])
            markdown.append(format_markdown([DataTable(header, rows)]))
            latex.append(_format_latex_table(block))
        elif isinstance(block, Heading):
            markdown.append(f"## {escape_markdown(block.text)}")
            latex.append(rf"\subsection*{{{escape_latex(block.text)}}}")
        else:
            markdown.append(escape_markdown(block.text))
            latex.append(escape_latex(block.text))
    write_text(directory / "report.md", "\n\n".join(markdown) + "\n")
    write_text(directory / "report.tex", "\n\n".join([*latex, "\\end{document}\n"]))


def escape_markdown(value: object) -> str:
    escaped = MARKDOWN_SPECIAL.sub(r"\\\g<0>", _collapse_whitespace(value))
    return MARKDOWN_LIST_MARKER.sub(r"\1\\\2", escaped)


def escape_latex(value: object) -> str:
    # LaTeX would typeset the two hyphens of a flag as a dash.
    return _collapse_whitespace(value).translate(LATEX_ESCAPES).replace("--", "-{}-")


def _collapse_whitespace(value: object) -> str:
    return "" if value is None else " ".join(str(value).split())


def _format_latex_table(table: DataTable) -> str:
    numeric = table.find_numeric_columns()
    widths = [max(len(str(cell)) for cell in column) for column in zip(*table.rows, strict=True)]
    alignments = "".join(
        "r" if index in numeric else r"p{0.35\linewidth}" if width > MAX_UNWRAPPED_LENGTH else "l"
        for index, width in enumerate(widths)
    )
    all_rows = [table.columns, *table.rows]
    header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in all_rows)
    body = [r"\toprule", header, r"\midrule\endhead", *rows, r"\bottomrule"]
    return "\n".join([rf"{{\small\begin{{longtable}}{{{alignments}}}", *body, r"\end{longtable}}"])


def _write_png(path: StoragePath, plot: Plot) -> None:
    with write_file_atomically(path) as temporary_path, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        plot.figure.savefig(temporary_path, format="png", dpi=150)
