"""Models from the Hugging Face hub or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        advice = (
            "\nIt is no folder here, so it was sought on the Hugging Face hub. For a gated model, "
            "accept its terms there and run `hf auth login`."
        )
        raise ValueError(
            f"{name} cannot be loaded: {error}{'' if Path(name).is_dir() else advice}"
        ) from error


def require_vocabulary(tokenizer: Any, encoder: Any) -> None:
    """Without its files, transformers makes a tokenizer that knows no word."""
    if len(tokenizer) < 0.9 * encoder.config.vocab_size:  # T5's table has some spare rows
        raise ValueError(
            f"a tokenizer has {len(tokenizer)} tokens for its encoder's "
            f"{encoder.config.vocab_size}; add the tokenizer's files"
        )
