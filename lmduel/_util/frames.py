"""Tables for Python. pandas takes half a second to import, so it waits until one is asked for."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame as DataFrame
else:
    DataFrame = Any

Records = list[dict[str, Any]]


def frame(data: Records | dict[str, Any], columns: list[str] | None = None) -> DataFrame:
    import pandas

    return pandas.DataFrame(data, columns=columns)
