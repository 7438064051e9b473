"""Sections as plain text. Tables are never cut or wrapped: a figure must stay whole."""

from rich.cells import cell_len

from lmduel.reports.document import Alert, Section, Table, printable


def plain_text(sections: list[Section]) -> str:
    parts = []
    for section in sections:
        parts += [printable(section.title)] if section.title else []
        for block in section.blocks:
            if isinstance(block, Table):
                parts.append(plain_table(block))
            elif isinstance(block, Alert):
                parts.append(f"! {printable(block.text)}")
            elif isinstance(block, list):
                parts.append("\n".join(f"- {printable(item)}" for item in block))
            elif isinstance(block, str):
                parts.append(printable(block))
    return "\n\n".join(parts)


def plain_table(table: Table) -> str:
    cells = [[printable(cell) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(column: int, cell: str) -> str:
        room = " " * (widths[column] - cell_len(cell))
        return cell + room if column in table.text_columns else room + cell

    return "\n".join("  ".join(padded(*one) for one in enumerate(row)).rstrip() for row in cells)
