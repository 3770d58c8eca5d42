"""pandas frames as NDJSON, a slice at a time."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from ._encoding import Lines, encode

SLICE_CELLS = 50_000
# The most that pandas allows, and too few for some floats.
DIGITS = 15


def is_frame(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def _is_written_exactly(column: Any) -> bool:
    """Whether `to_json` keeps these values. It rounds floats, drops infinities and moves times to UTC."""
    pandas = sys.modules["pandas"]
    if isinstance(column.dtype, pandas.CategoricalDtype):
        return bool(column.dtype.categories.inferred_type == "string")
    if column.dtype.kind == "f":
        present = column.dropna()
        return bool(json.loads(present.to_json(orient="values", double_precision=DIGITS)) == present.tolist())
    return column.dtype.kind in "iub" or pandas.api.types.infer_dtype(column) in ("string", "empty")


def _values(column: Any) -> list[Any]:
    return list(column.astype(object).where(column.notna(), None))


def _slice_lines(rows: Any) -> bytes:
    names = list(rows.columns)
    for name in names:
        if rows[name].dtype.kind == "M":
            rows[name] = [value and value.isoformat() for value in _values(rows[name])]
    if all(_is_written_exactly(rows[name]) for name in names):
        text: str = rows.to_json(orient="records", lines=True, double_precision=DIGITS)
        return text.encode()
    records = zip(*(_values(rows[name]) for name in names), strict=True)
    return b"".join(encode(dict(zip(names, record, strict=True))) + b"\n" for record in records)


def frame_lines(frame: Any, labels: Any, label: str, max_rows: int) -> Iterator[Lines]:
    """Flat records. `labels`, if given, go by position into the field `label`."""
    names = [str(name) for name in frame.columns]
    if not names or len(set(names)) < len(names):
        raise ValueError("the frame must have columns, each with a name of its own")
    if labels is not None:
        labels = sys.modules["pandas"].Series(labels)
        if label in names:
            raise ValueError(f"the frame already has a column {label!r}; drop it, or leave out y")
        if len(labels) != len(frame):
            raise ValueError(f"the frame has {len(frame)} rows, but y has {len(labels)}")
    step = max(1, min(max_rows, SLICE_CELLS // len(names)))
    for start in range(0, len(frame), step):
        rows = frame.iloc[start : start + step].reset_index(drop=True)
        rows.columns = names
        if labels is not None:
            rows[label] = labels.iloc[start : start + step].reset_index(drop=True)
        yield _slice_lines(rows), len(rows)
