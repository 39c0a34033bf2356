"""A network's largest eigenvalue, once or along its training."""

import math
import numbers
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from warmstart import _core
from warmstart._batches import Batches, Preconditioner
from warmstart._figure import Figure
from warmstart._network import Network, term_named, whole_number
from warmstart._optional import optional
from warmstart._progress import Progress
from warmstart._result import RunWarning

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = "step", "value", "low", "high", "limit", "batches"
_CHECKED_EVERY = 10


@dataclass(frozen=True)
class _Lead:
    """What a later call starts from."""

    vector: Any
    gap: float
    rounding: float
    seed: int
    batches: Batches | None = None  # absent once the result has been pickled
    lineage: object = None

    def on_host(self) -> NDArray[Any]:
        return self.vector if self.batches is None else self.batches.vectors.download(self.vector)

    def __reduce__(self) -> Any:
        return _Lead, (self.on_host(), self.gap, self.rounding, self.seed)


@dataclass(frozen=True, eq=False)
class Sharpness:
    """The largest eigenvalue, with its 95% interval from `low` to `high`."""

    value: float
    low: float
    high: float | None  # None if the search did not converge
    batches: int  # the products on one batch that it took
    whole_data: bool  # whether it rests on one pass over all the data, without sampling error
    limit: float | None  # above which the optimiser is unstable
    warnings: list[str]
    _lead: _Lead = field(repr=False)

    def __str__(self) -> str:
        high = "open" if self.high is None else f"{self.high:.5g}"
        limit = "" if self.limit is None else f", against a limit of {self.limit:.5g}"
        return f"{self.value:.5g} in [{self.low:.5g}, {high}]{limit}, from {self.batches} products"

    @property
    def vector(self) -> NDArray[Any]:
        """The unit eigenvector, which the model's `split` cuts into parameters."""
        values = self._lead.on_host().view()
        values.flags.writeable = False
        return values


def _host_array(values: Any) -> NDArray[np.float64]:
    return np.asarray(
        values.detach().cpu().double() if hasattr(values, "detach") else values, float
    )


def _of_diagonal(batches: Batches, diagonal: Any) -> Preconditioner:
    forms = f"an optimiser, or a diagonal of {batches.size} entries: flat, or a dict by parameter"
    try:
        if isinstance(diagonal, Mapping):
            diagonal = [_entry(diagonal, name) for name in batches.shapes]
        parts = diagonal if isinstance(diagonal, list | tuple) else [diagonal]
        values = np.concatenate([_host_array(part).ravel() for part in parts])
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"preconditioner cannot be read ({error!r}); give {forms}") from error
    if len(values) != batches.size:
        raise ValueError(f"preconditioner has {len(values)} entries; give {forms}")
    if not np.all(np.isfinite(values) & (values > 0)):
        raise ValueError("preconditioner has an entry that is not a number above 0; correct it")
    return Preconditioner(batches.vectors.upload(values**-0.5))


def _entry(tree: Any, name: str) -> Any:
    """By its dotted name, in a flat dict or in nested ones."""
    if isinstance(tree, Mapping) and name in tree:
        return tree[name]
    head, _, rest = name.partition(".")
    branch = tree[head if isinstance(tree, Mapping) else int(head)]
    return _entry(branch, rest) if rest else branch


def _shortfall(found: Mapping[str, Any], relative: float, samples: int) -> list[str]:
    if found["stop"] == "error":
        return []
    if found["high"] is None:
        return ["the search did not converge, which leaves the interval open; raise relative"]
    cause = f"rounding keeps the interval wider than {relative:g} of the value; raise relative"
    if found["stop"] == "samples":
        cause = f"{samples} samples leave the interval wider than {relative:g} of the value"
        cause += f"; that would take about samples={found['samples_needed'] or 2 * samples:.0f}"
    return [cause]


def sharpness(
    model: Network,
    relative: float = 0.05,
    start: Sharpness | None = None,
    preconditioner: Any = None,
    *,
    term: str = "hessian",
    samples: int = 16384,
    seed: int | None = None,
    progress: bool | None = None,
) -> Sharpness:
    """The largest eigenvalue of a network's expected Hessian, within the share `relative` of it.

    `model` comes from `from_torch` or `from_jax`. An earlier result as `start` saves products.
    `preconditioner` is a PyTorch optimiser, an Optax state or a diagonal P, and the eigenvalue is
    then that of P^(-1/2) H P^(-1/2). `term` may also be "gauss_newton" or "rest". `samples` is the
    most batches that a stage may sample. `seed` is 0 by default, or one more than `start`'s.
    """
    if not isinstance(model, Network):
        raise ValueError(f"model is a {type(model).__name__}; make one with from_torch or from_jax")
    if not isinstance(relative, numbers.Real) or not 0 < float(relative) < 1:
        raise ValueError(f"relative is {relative!r}; give a share between 0 and 1, such as 0.05")
    if start is not None and not isinstance(start, Sharpness):
        raise ValueError(f"start is a {type(start).__name__}; give an earlier result of sharpness")
    lead = None if start is None else start._lead
    if lead is not None and len(lead.vector) != model._batches.size:
        raise ValueError(
            f"start has {len(lead.vector)} parameters and the model {model._batches.size}; "
            "leave it out"
        )
    if seed is None:
        seed = 0 if lead is None else lead.seed + 1
    settings = float(relative), whole_number(samples, "samples", 16), whole_number(seed, "seed", 0)
    part = term_named(term)

    def work() -> Sharpness:
        scaling = Preconditioner()
        if preconditioner is not None:
            scaling = batches.of_optimizer(preconditioner) or _of_diagonal(batches, preconditioner)
        vector, gap, rounding = None, 0.0, None
        if lead is not None:
            vector, gap = batches.vectors.adopt(lead.vector), lead.gap
            # Rounding changes as the network learns, so it is measured again now and then.
            recent = settings[2] % _CHECKED_EVERY != 0 and lead.rounding < relative / 4
            rounding = lead.rounding if batches.inherit(lead.lineage) and recent else None
        found = _core.sharpness(
            batches, *settings, part, scaling.scale, vector, gap, rounding, bar.draw
        )
        return Sharpness(
            found["value"],
            found["low"],
            found["high"],
            batches.products,
            found["whole_data"],
            scaling.limit,
            [*scaling.warnings, *_shortfall(found, relative, samples)],
            _Lead(
                found["vector"],
                found["gap"],
                found["rounding"],
                settings[2],
                batches,
                batches.lineage,
            ),
        )

    with Progress(progress) as bar, model._borrowed(new_run=True, keep_graphs=False) as batches:
        result = batches.lead(work)
    for sentence in result.warnings:
        warnings.warn(sentence, RunWarning, stacklevel=2)
    return result


class SharpnessCurve:
    """The sharpness along training. Call `add` in your loop; each point starts from the last.

    `relative` and the other options are those of `sharpness`.
    """

    def __init__(self, relative: float = 0.05, **options: Any) -> None:
        self._options = {"relative": relative, "progress": False, **options}
        self._last: Sharpness | None = None
        self.rows: list[dict[str, float]] = []

    def add(
        self, step: float, model: Network, optimizer: Any = None, limit: float | None = None
    ) -> Sharpness:
        """Measures the model as it now is. `limit` replaces the optimiser's limit of stability."""
        if not isinstance(step, numbers.Real):
            raise ValueError(f"step is a {type(step).__name__}; call add(step, model, optimizer)")
        found = sharpness(model, start=self._last, preconditioner=optimizer, **self._options)
        self._options.pop("seed", None)
        self._last = found = found if limit is None else replace(found, limit=float(limit))
        row = step, found.value, found.low, found.high, found.limit, found.batches
        self.rows.append(
            {n: math.nan if x is None else x for n, x in zip(_COLUMNS, row, strict=True)}
        )
        return found

    @property
    def figure(self) -> Figure:
        """The curve with its band, and the optimiser's limit of stability."""
        if not self.rows:
            raise ValueError("the curve has no point yet; call add first")
        drawing = _core.sharpness_curve(
            [[float(row[name]) for name in _COLUMNS[:5]] for row in self.rows],
            "sharpness",
            "The largest eigenvalue along training, with its 95% interval.",
        )
        return Figure(drawing.caption, drawing.svg, drawing.content())

    def to_frame(self) -> "DataFrame":
        """`rows` as a pandas frame."""
        return optional("pandas", "to_frame").DataFrame(self.rows, columns=_COLUMNS)

    def _repr_svg_(self) -> str | None:
        return self.figure.svg if self.rows else None
