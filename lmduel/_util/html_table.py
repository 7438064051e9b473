"""A few named values as HTML, for a notebook."""

from html import escape


def html_table(values: dict[str, object]) -> str:
    rows = "".join(
        f'<tr><th style="text-align:left">{escape(name)}</th>'
        f'<td style="text-align:left">{escape(str(value))}</td></tr>'
        for name, value in values.items()
    )
    return f'<table class="mathjax_ignore tex2jax_ignore">{rows}</table>'
