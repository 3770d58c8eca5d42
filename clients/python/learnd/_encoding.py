"""Python, numpy and pandas values as JSON. Neither library is imported: their values show that they are loaded."""

import datetime
import decimal
import enum
import json
import math
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

# Some whole lines of NDJSON, and how many they are.
Lines = tuple[bytes, int]


def _plain_numpy(value: Any, numpy: Any) -> Any:
    if value.dtype.kind not in "mM":
        return float(value) if isinstance(value, numpy.floating) else value.tolist()
    # `tolist` would turn nanosecond times into integers.
    if value.ndim:
        return list(value)
    if numpy.isnat(value):
        return None
    return str(value) if value.dtype.kind == "M" else float(value / numpy.timedelta64(1, "s"))


def _plain(value: Any) -> Any:
    """One step towards JSON, for a value that `json` does not know."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if pandas and isinstance(value, pandas.Series):
        return value.to_dict()
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _plain_numpy(value, numpy)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, decimal.Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    raise TypeError(f"cannot send a value of type {type(value).__name__}; convert it to a string, number, list or dict")


def _cleaned(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {key if isinstance(key, str) else str(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return _cleaned(_plain(value))


_strict = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False, default=_plain).encode
_lenient = json.JSONEncoder(separators=(",", ":")).encode


def encode(value: Any) -> bytes:
    try:
        return _strict(value).encode()
    except (ValueError, TypeError):
        # NaN is a missing value. An infinity is not, so it goes on for the server to refuse.
        return _lenient(_cleaned(value)).encode()


def example_lines(examples: Iterable[Any], has_roles: bool) -> Iterator[Lines]:
    for example in examples:
        if isinstance(example, tuple) and hasattr(example, "_asdict") and not hasattr(example[0], "keys"):
            example = example._asdict()
        elif isinstance(example, tuple | list):
            if has_roles or len(example) not in (2, 3):
                raise ValueError("a tuple must be (x, y) or (x, y, weight), and takes no label=, weight= or id=")
            example = dict(zip(("features", "label", "weight"), example, strict=False))
        yield encode(example) + b"\n", 1
