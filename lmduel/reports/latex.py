"""A report's tables for a paper. They compile with any engine, whatever their rows are called."""

import re
import unicodedata
from collections import Counter

from lmduel._util.threads import spans
from lmduel.reports.document import Section, Table, printable

_ESCAPES = {c: f"\\{c}" for c in "&%$#_{}"} | {"[": "{[}", "]": "{]}", "*": "{*}", "±": "$\\pm$"}
_ESCAPES |= {"\\": "\\textbackslash{}", "~": "\\textasciitilde{}", "^": "\\textasciicircum{}"}
_ESCAPES |= {"<": "\\textless{}", ">": "\\textgreater{}", "|": "\\textbar{}"}
# What pdfLaTeX sets without a package: ASCII, a letter under a usual accent, and a few others.
_LATIN = re.compile("[ -~]|[a-zA-Z][\u0300-\u0303\u0308\u030a\u030c\u0327]")
_OTHERS = "ßøØæÆœŒłŁ–—‘’“”"
_ROWS_ON_A_PAGE = 36
_PREAMBLE = r"""% These tables need \usepackage{booktabs}. With graphicx, wide ones shrink.
\providecommand{\resizebox}[3]{#3}
% pdfLaTeX shows the number of a character that it lacks; XeLaTeX and LuaLaTeX set it.
\providecommand{\lmduelchar}[2]{\ifdefined\Umathcode\symbol{"#1}\else#2\fi}
"""


def latex(sections: list[Section]) -> str:
    parts, labels = [_PREAMBLE], Counter[str]()
    for section in sections:
        for table in (block for block in section.blocks if isinstance(block, Table)):
            caption = table.caption or section.title
            name = table.label or "-".join(re.findall("[a-z0-9]+", section.title.lower()))
            for low, high in spans(0, len(table.rows), _ROWS_ON_A_PAGE):
                labels[name] += 1
                label = name if labels[name] == 1 else f"{name}-{labels[name]}"
                continued = f"{caption} (continued)" if low else caption
                parts.append(_float(table, range(low, high), continued, label))
    return "\n".join(parts)


def _float(table: Table, rows: range, caption: str, label: str) -> str:
    alignment = "".join("l" if k in table.text_columns else "r" for k in range(len(table.columns)))
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_escaped(caption)}}}",
        rf"\label{{tab:{label}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _line(table.columns),
        r"\midrule",
        *(_line(table.rows[at], is_bold=at == table.strong_row) for at in rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _line(cells: list[str], is_bold: bool = False) -> str:
    escaped = [_escaped(cell) for cell in cells]
    if is_bold:
        escaped = [rf"\textbf{{{cell}}}" if cell else "" for cell in escaped]
    return " & ".join(escaped) + r" \\"


def _escaped(text: str) -> str:
    characters = "".join(map(_character, unicodedata.normalize("NFC", printable(text))))
    return re.sub(r"-(?=-)", "-{}", characters)  # or two would make a dash


def _character(one: str) -> str:
    if one in _ESCAPES:
        return _ESCAPES[one]
    is_latin = ord(one) < 0x180 and _LATIN.fullmatch(unicodedata.normalize("NFD", one))
    if is_latin or one in _OTHERS:
        return one
    return rf"\lmduelchar{{{ord(one):04X}}}{{\texttt{{U+{ord(one):04X}}}}}"
