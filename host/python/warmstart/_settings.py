"""From dicts and arrays to the settings that the command line's --set takes."""

import io
import json
import math
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warmstart import _core
from warmstart._network import Network

# Shorter arrays are written out, so that the saved settings show them.
_MOST_INLINE = 256


class InputName(str):
    """The name that a run's settings give to a matrix, which stands for that matrix in a call."""

    _run: _core.Finished

    def __new__(cls, name: str, run: _core.Finished) -> "InputName":
        self = super().__new__(cls, name)
        self._run = run
        return self

    def __reduce__(self) -> Any:
        return _named_input, (str(self), self._run.file(self).tobytes())

    def read(self) -> NDArray[Any]:
        return np.asarray(np.load(io.BytesIO(self._run.file(self).data)))


def _named_input(name: str, file: bytes) -> InputName:
    return InputName(name, _core.restore("{}", {name: file}))


class Settings:
    """`lines` are table.key=VALUE, and `arrays` hold the matrices that they name."""

    def __init__(self, command: str, tables: Mapping[str, Any]) -> None:
        self._command = command
        self.lines: list[str] = []
        self.arrays: dict[str, NDArray[np.float64]] = {}
        # Setting a key takes it out of the sweep, so the sweep comes last.
        for name, table in sorted(tables.items(), key=lambda item: item[0] == "sweep"):
            if isinstance(table, Network):
                raise ValueError("a network serves only as the model of hessian")
            if name == "model" and callable(table):
                raise ValueError(
                    "model is a network or a function; pass it through from_torch or from_jax"
                )
            if not isinstance(table, Mapping):
                raise ValueError(
                    f"{name} is not an option, and a table must be a dict; a key goes inside its "
                    "table, as in estimate={'seed': 1} or spectrum={'count': 3}"
                )
            for key, value in table.items():
                if value is not None:
                    self.lines.append(f"{name}.{key}={self._text(f'{name}.{key}', value)}")

    def _text(self, key: str, value: Any) -> str:
        if isinstance(value, InputName):
            value = value.read()
        if isinstance(value, str | os.PathLike):
            text = os.fspath(value)
            text = os.path.expanduser(text) if text.startswith("~/") else text
            return json.dumps(text, ensure_ascii=False)
        if isinstance(value, Mapping):
            entries = (
                f"{json.dumps(str(name))} = {self._text(f'{key}.{name}', inner)}"
                for name, inner in value.items()
                if inner is not None
            )
            return "{" + ", ".join(entries) + "}"
        if isinstance(value, int | float):
            return _number(value)
        takes = _core.key_takes(self._command, re.sub(r"\[\d+\]", "", key))
        swept = key.startswith("sweep.") and "[" not in key
        needs_file = takes == "file" and not swept
        if isinstance(value, list | tuple | range) and not needs_file:
            return self._list(key, value)
        array = real_array(key, value)
        if array.ndim == 0:
            return _number(array.item())
        if swept or takes == "list":
            return self._list(key, array)
        if array.ndim == 3 and re.search(r"\.factors(\[\d+\])?(\.value)?$", key):
            return self._list(key, (array + 0).tolist())  # only a list keeps all three axes
        if array.ndim > 2:
            array = array.reshape(len(array), math.prod(array.shape[1:]))
        if array.size <= _MOST_INLINE and (array.size == 0 or not needs_file):
            return self._list(key, (array + 0 if array.dtype == bool else array).tolist())
        name = f"input.{''.join(c if c.isalnum() or c in '._' else '-' for c in key)}.npy"
        self.arrays[name] = np.asfortranarray(array.reshape(len(array), -1), dtype=np.float64)
        return json.dumps(name)

    def _list(self, key: str, values: Any) -> str:
        # A list of arrays is a matrix's rows, except as the values of a swept key.
        swept = key.startswith("sweep.") and "[" not in key
        items = (
            item if swept or not hasattr(item, "tolist") else real_array(key, item).tolist()
            for item in values
        )
        return "[" + ", ".join(self._text(f"{key}[{i}]", v) for i, v in enumerate(items)) + "]"


def _number(value: float) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(int(value)) if abs(value) < 2**63 else f'"{value}"'  # TOML's integers end there
    return repr(float(value))


def real_array(key: str, value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):  # a PyTorch tensor, wherever it lives
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value
    if np.ma.is_masked(value):
        raise ValueError(f"{key} has masked entries; fill them or remove their rows")
    array = np.asarray(value)
    if array.dtype.kind in "biu" or (array.dtype.kind == "U" and key.startswith("sweep.")):
        return array
    if array.dtype.kind in "fOV" and value is not None:  # V is how bfloat16 shows
        try:
            return array.astype(np.float64, copy=False)
        except (TypeError, ValueError):
            pass
    raise ValueError(f"{key} is a {type(value).__name__} of {array.dtype}; give real numbers")
