"""One run in several processes. Rank 0 leads it, and deals each pass's batches among them all."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch.distributed as distributed

from warmstart._batches import Floats, Place

_T = TypeVar("_T")

# Gives the sum, its table and whether anything was drawn, for a share of the batches.
Share = Callable[[Sequence[Place], Any, int, bool], tuple[Any, Floats, bool]]


def several() -> bool:
    return bool(
        distributed.is_available()
        and distributed.is_initialized()
        and distributed.get_world_size() > 1
    )


def _portable(error: BaseException) -> BaseException:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def _announce(message: Any = None) -> Any:
    box = [message]
    distributed.broadcast_object_list(box, 0)
    return box[0]


def gather(call: Callable[[], _T]) -> list[_T]:
    """What the call gives on each rank. If it fails on one, it fails on all."""
    found: list[Any] = [None] * distributed.get_world_size()
    try:
        mine: Any = call()
    except Exception as error:
        distributed.all_gather_object(found, _portable(error))
        raise
    distributed.all_gather_object(found, mine)
    for rank, theirs in enumerate(found):
        if isinstance(theirs, BaseException):
            theirs.add_note(f"Rank {rank} raised this.")
            raise theirs
    return found


class Ranks:
    def __init__(self, share: Share, zeros: Callable[[], Any]) -> None:
        self._share, self._zeros = share, zeros
        self._rank, self._count = distributed.get_rank(), distributed.get_world_size()

    def lead(self, work: Callable[[], _T]) -> _T:
        """Rank 0 does the work, and every rank returns its result or raises its error."""
        if self._rank > 0:
            return self._follow()  # type: ignore[no-any-return]
        try:
            result = work()
        except Exception as error:
            _announce(("failed", _portable(error)))
            raise
        _announce(("done", result))
        return result

    def _follow(self) -> Any:
        while True:
            kind, content = _announce()
            if kind == "done":
                return content
            if kind == "failed":
                raise content
            try:
                places, term, each = content
                self._take_part(places, term, each, self._zeros() if kind == "product" else None)
            except Exception:  # rank 0 has it too, and ends the run
                continue

    def sum(
        self, places: Sequence[Place], v: Any, term: int, each: bool
    ) -> tuple[Any, Floats, bool]:
        _announce(("gradient" if v is None else "product", (places, term, each)))
        return self._take_part(places, term, each, v)

    def _take_part(
        self, places: Sequence[Place], term: int, each: bool, v: Any
    ) -> tuple[Any, Floats, bool]:
        if v is not None:
            distributed.broadcast(v, 0)
        total = None

        def my_share() -> tuple[Floats, bool]:
            nonlocal total
            total, columns, drawn = self._share(places[self._rank :: self._count], v, term, each)
            return columns, drawn

        shares = gather(my_share)
        total = self._zeros() if total is None else total
        distributed.all_reduce(total)
        table = np.empty((4, len(places)))
        for rank, (columns, _) in enumerate(shares):
            table[:, rank :: self._count] = columns
        return total, table, any(drawn for _, drawn in shares)
