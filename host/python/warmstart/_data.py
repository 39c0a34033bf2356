"""A user's batches as an endless stream of passes, any place of which can be loaded again."""

import copy
import dataclasses
import functools
import itertools
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from warmstart._generators import Watch, seed_generators

_MOST_BATCHES = 10**7
_MOST_STREAMED = 10**5


def require_batches(data: Any) -> None:
    """Refuses what is usually given by mistake."""
    torch = sys.modules.get("torch")
    found, remedy = f"a {type(data).__name__}", "give a DataLoader or a list of batches"
    if isinstance(data, Iterator):
        found, remedy = "an iterator, which gives its batches once", f"{remedy}, as list(data) is"
    elif torch and isinstance(data, torch.utils.data.Dataset) or hasattr(data, "column_names"):
        found, remedy = "a data set of rows", "give DataLoader(data, batch_size=...)"
    elif hasattr(data, "shape") or isinstance(data, Mapping) or _is_one_batch(data):
        found, remedy = "one batch", f"{remedy}, such as [data]"
    elif not isinstance(data, str | bytes) and (isinstance(data, Iterable) or _is_indexed(data)):
        return
    raise ValueError(f"data is {found}; {remedy}")


def _is_one_batch(data: Any) -> bool:
    """Such as (inputs, labels)."""
    if not isinstance(data, list | tuple) or not all(hasattr(x, "shape") for x in data):
        return False
    kinds = {(x.dtype, x.shape[1:] if isinstance(data, tuple) else len(x.shape)) for x in data}
    return len(kinds) > 1


def _is_indexed(data: Any) -> bool:
    return hasattr(data, "__getitem__") and hasattr(data, "__len__")


def _lengths(batch: Any) -> list[int]:
    if hasattr(batch, "shape"):
        return list(batch.shape[:1])
    if isinstance(batch, Mapping):
        batch = batch.values()
    elif dataclasses.is_dataclass(batch):
        batch = [getattr(batch, field.name) for field in dataclasses.fields(batch)]
    elif not isinstance(batch, list | tuple):
        return []
    elif batch and all(isinstance(text, str) for text in batch):
        return [len(batch)]
    return [length for part in batch for length in _lengths(part)]


def _with_rows(batch: Any) -> tuple[Any, int]:
    """Its rows are the commonest first dimension among its arrays."""
    return batch, statistics.mode(_lengths(batch) or [1])


def _key(*numbers: int) -> int:
    return hash(numbers) % 2**64


class Data:
    """A sequence of batches. Each pass takes them in an order of its own."""

    in_order = False

    def __init__(self, source: Any, watch: Watch) -> None:
        self._source, self._watch = source, watch
        self._order: Callable[[int], Any] = functools.lru_cache(2)(self._shuffled)
        self.count = self._count()
        if self.count == 0:
            raise ValueError("data has no batches; with drop_last, use a smaller batch_size")

    def _count(self) -> int:
        return len(self._source)

    def _shuffled(self, key: int) -> Any:
        return np.random.default_rng(key).permutation(self.count).tolist()

    def _seeded(self, key: int, load: Callable[[], Any]) -> Any:
        seed_generators(key)
        return self._watch.run(key, load)

    def batch(self, seed: int, index: int) -> tuple[Any, int]:
        """With its number of rows."""
        place = self._order(_key(seed, index // self.count))[index % self.count]
        return self._load(_key(seed, index, 0), place)

    def _load(self, key: int, place: Any) -> tuple[Any, int]:
        held = isinstance(self._source, list | tuple)
        batch = self._source[place] if held else self._seeded(key, lambda: self._source[place])
        # A loss may pop the labels from its dict.
        return _with_rows(copy.copy(batch) if isinstance(batch, Mapping) else batch)


class Loader(Data):
    """A DataLoader over rows that have indices. Its sampler deals them, and we fetch them."""

    def _count(self) -> int:
        count = len(self._order(0))
        self._order = functools.lru_cache(2)(lambda key: self._checked(key, count))
        return count

    def _checked(self, key: int, count: int) -> Any:
        if len(order := self._shuffled(key)) != count:
            raise ValueError(
                f"the loader gave {count} batches and then {len(order)}; give list(loader)"
            )
        return order

    def _shuffled(self, key: int) -> Any:
        loader, torch = self._source, sys.modules["torch"]
        dealer = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        dealer = copy.deepcopy(dealer, {id(loader.dataset): loader.dataset})
        rows = getattr(dealer, "sampler", dealer)
        if isinstance(rows, torch.utils.data.DistributedSampler):  # all of them, not one rank's
            rows.__init__(loader.dataset, 1, 0, rows.shuffle, key % 2**62)
        if isinstance(getattr(rows, "generator", None), torch.Generator):
            rows.generator.manual_seed(key)
        self._watch.drawn |= type(rows) is not torch.utils.data.SequentialSampler
        seed_generators(key)
        order = list(itertools.islice(dealer, _MOST_BATCHES))
        if len(order) == _MOST_BATCHES:
            raise ValueError("the loader's sampler has no end; give one that makes a single pass")
        return [order[i] for i in np.random.default_rng(key).permutation(len(order))]

    def _load(self, key: int, place: Any) -> tuple[Any, int]:
        rows, collate = self._source.dataset, self._source.collate_fn
        if self._source.batch_sampler is None:
            return _with_rows(self._seeded(key, lambda: collate(rows[place])))
        fetch = getattr(rows, "__getitems__", None) or (lambda some: [rows[i] for i in some])
        return self._seeded(key, lambda: collate(fetch(place))), len(place)


class Stream(Data):
    """What can only be read from its start."""

    in_order = True

    def _count(self) -> int:
        self._at: tuple[int, int] | None = None  # the seed and the index of the batch in hand
        count = sum(1 for _ in itertools.islice(self._source, _MOST_STREAMED))
        if count == _MOST_STREAMED:
            raise ValueError(
                f"data is a stream of over {count} batches, which cannot be sampled fairly; give "
                "a part of it, as list(itertools.islice(data, 1000))"
            )
        return count

    def batch(self, seed: int, index: int) -> tuple[Any, int]:
        first = index - index % self.count
        if self._at is None or self._at[0] != seed or not first <= self._at[1] <= index:
            self._rest = self._seeded(_key(seed, first), lambda: iter(self._source))
            self._at = seed, first - 1
        at, self._at = self._at[1], None
        for place in range(at + 1, index + 1):
            self._batch = self._seeded(_key(seed, place, 0), lambda: next(self._rest, None))
            if self._batch is None:
                raise ValueError("data gave fewer batches than on its first pass; give list(data)")
        self._at = seed, index
        return _with_rows(copy.deepcopy(self._batch))


def _unprepared(loader: Any) -> Any:
    """The whole loader inside one of Accelerate's, which counts its passes to time the steps."""
    plain = copy.copy(loader.base_dataloader)
    for name in ("batch_sampler", "dataset"):
        if type(held := getattr(plain, name)).__module__.startswith("accelerate."):
            vars(plain)[name] = getattr(held, name)  # a shard holds the whole under the same name
    collate, send = plain.collate_fn, sys.modules["accelerate"].utils.send_to_device
    device = loader.device if hasattr(loader, "device") else loader.state.device
    vars(plain).update(num_workers=0, pin_memory=False)
    if device is not None:
        plain.collate_fn = lambda rows: send(collate(rows), device)
    return plain


def open_data(data: Any, watch: Watch) -> Data:
    torch = sys.modules.get("torch")
    if hasattr(data, "base_dataloader"):
        data = _unprepared(data)
    if not (torch and isinstance(data, torch.utils.data.DataLoader)):
        return (Data if _is_indexed(data) else Stream)(data, watch)
    own_iteration = type(data).__iter__ is not torch.utils.data.DataLoader.__iter__
    if not own_iteration and not isinstance(data.dataset, torch.utils.data.IterableDataset):
        return Loader(data, watch)
    # The training loop's own generator and workers are left alone.
    data = copy.copy(data)
    vars(data).update(generator=None, persistent_workers=False, _iterator=None)
    return Stream(data, watch)
