"""A report's figure, as SVG and on matplotlib's axes."""

import io
import json
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from warmstart._optional import optional

_SHAPES = "os^Dv"
_INSIDE, _UNSURE = 1, 2  # the regions of a map


@dataclass(frozen=True)
class Figure:
    """A figure of the report. A notebook draws it."""

    caption: str
    svg: str = field(repr=False)
    _content: str = field(default="", repr=False, compare=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the SVG file. For another format, use `plot().figure.savefig(path)`."""
        if Path(path).suffix.lower() != ".svg":
            raise ValueError(
                f"{path}: figures are SVG; end the name with .svg, or use plot().figure.savefig"
            )
        Path(path).write_text(self.svg, encoding="utf-8")

    def plot(self, ax: Any = None) -> Any:
        """Draws the figure on these matplotlib axes, or on new ones, and returns them."""
        if not self._content:
            raise ValueError("this figure is only SVG; take it from a result's `figures`")
        if ax is None:
            _, ax = optional("matplotlib.pyplot", "plot").subplots(layout="constrained")
        content = json.loads(self._content)
        {"plot": _draw_plot, "map": _draw_map, "picture": _draw_picture}[content["kind"]](
            ax, content
        )
        return ax

    def _repr_svg_(self) -> str:
        return self.svg


def _text(label: str) -> str:
    """A user's dollar signs must not start mathematics."""
    return label.replace("$", r"\$")


def _draw_series(ax: Any, series: dict[str, Any]) -> None:
    x, y, low, high = (np.array(series[name], dtype=float) for name in ("x", "y", "low", "high"))
    if not np.isfinite(y).any():
        return
    mark, colour = series["mark"], series["colour"]
    style = {"color": colour, "label": _text(series["label"]) or None}
    if mark == "bars":
        ax.bar(low, y, high - low, align="edge", alpha=0.8, **style)
        return
    if mark == "cloud":
        ax.scatter(x, y, s=4, alpha=0.6, linewidths=0, **style)
        return
    drawn = np.pad(np.isfinite(y), 1)
    alone = drawn[1:-1] & (mark == "points" or ~(drawn[:-2] | drawn[2:]))
    marked = mark == "marked line" and len(x) <= 40
    ax.plot(
        x,
        y,
        linestyle={"points": "none", "dashed": "--"}.get(mark, "-"),
        marker=_SHAPES[series["shape"] % len(_SHAPES)] if marked or alone.any() else None,
        markevery=None if marked else alone,
        **style,
    )
    if not (low < high).any():
        return
    if mark != "points":
        ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    if alone.any():
        ax.vlines(x[alone], low[alone], high[alone], color=colour)


def _set_axis(ax: Any, name: str, axis: dict[str, Any]) -> None:
    scale = axis["scale"]
    options = {"linthresh": scale["linear_below"]} if scale["spacing"] == "symlog" else {}
    getattr(ax, f"set_{name}scale")(scale["spacing"], **options)
    ax.set(**{f"{name}label": _text(axis["label"]), f"{name}lim": scale["limits"]})
    _set_names(ax, name, axis["names"])
    if scale["spacing"] == "log" and 10 <= scale["limits"][1] / scale["limits"][0] <= 100:
        ticker, line = optional("matplotlib.ticker", "plot"), getattr(ax, f"{name}axis")
        line.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        line.set_major_formatter("{x:g}")
        line.set_minor_formatter(ticker.NullFormatter())


def _set_names(ax: Any, name: str, names: list[str]) -> None:
    if names:
        places = range(0, len(names), 1 + (len(names) - 1) // 8)
        getattr(ax, f"set_{name}ticks")(places, [_text(names[i]) for i in places])


def _draw_plot(ax: Any, plot: dict[str, Any]) -> None:
    for series in plot["series"]:
        _draw_series(ax, series)
    if plot["zero_line"]:
        ax.axhline(0, color="#222222", linewidth=0.8)
    _set_axis(ax, "x", plot["x"])
    _set_axis(ax, "y", plot["y"])
    if ax.get_legend_handles_labels()[1]:
        ax.legend(markerscale=2 if all(s["mark"] == "cloud" for s in plot["series"][:2]) else 1)


def _colours(scale: dict[str, Any], parting: bool) -> Any:
    """With `parting`, zero is in the middle."""
    colors = optional("matplotlib.colors", "plot")
    low, high = scale["limits"]
    if parting:
        high = max(-low, high)
        low = -high
    if scale["spacing"] == "symlog":
        return colors.SymLogNorm(scale["linear_below"], vmin=low, vmax=high)
    return (colors.LogNorm if scale["spacing"] == "log" else colors.Normalize)(low, high)


def _draw_map(ax: Any, content: dict[str, Any]) -> None:
    shape = len(content["y"]["names"]), len(content["x"]["names"])
    parting = bool(content["regions"])
    image = ax.imshow(
        np.array(content["values"], dtype=float).reshape(shape),
        origin="lower",
        aspect="auto",
        cmap="RdBu" if parting else "cividis",
        norm=_colours(content["scale"], parting),
    )
    ax.figure.colorbar(image, ax=ax, label=_text(content["label"]))
    for name in "xy":
        ax.set(**{f"{name}label": _text(content[name]["label"])})
        _set_names(ax, name, content[name]["names"])
    if parting:
        _mark_regions(ax, np.reshape(content["regions"], shape), content)


def _mark_regions(ax: Any, regions: Any, content: dict[str, Any]) -> None:
    inside = np.pad(regions == _INSIDE, 1)
    row, column = np.nonzero(inside[1:-1, 1:] != inside[1:-1, :-1])
    if row.size:
        ax.vlines(column - 0.5, row - 0.5, row + 0.5, color="black", label=content["inside"])
        row, column = np.nonzero(inside[1:, 1:-1] != inside[:-1, 1:-1])
        ax.hlines(row - 0.5, column - 0.5, column + 0.5, color="black")
    row, column = np.nonzero(regions == _UNSURE)
    if row.size:
        ax.scatter(column, row, s=6, color="black", label=content["unsure"])
    if regions.any():
        ax.legend()


def _draw_picture(ax: Any, picture: dict[str, Any]) -> None:
    pixels = optional("matplotlib.image", "plot").imread(io.BytesIO(bytes(picture["png"])))
    ax.imshow(pixels, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    labels = picture["labels"]
    ax.set_xticks([])
    ax.set_yticks([(i + 0.5) * len(pixels) / len(labels) for i in range(len(labels))], labels)
