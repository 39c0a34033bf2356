"""Packages that only some features need."""

import importlib
from typing import Any


def optional(module: str, feature: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{feature} needs: pip install {module.split('.')[0]}") from error
