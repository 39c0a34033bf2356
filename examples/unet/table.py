"""The paper's table, with intervals over the subjects."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import ttest_1samp

DIGITS = {"CLIP-T": ".4f", "PickScore": ".3f"}


def interval(values: np.ndarray) -> dict[str, float | None]:
    """Student's, at 95%. One subject gives none."""
    low = high = None
    if len(values) > 1:
        low, high = map(float, ttest_1samp(values, 0).confidence_interval(0.95))
    return {"value": float(values.mean()), "low": low, "high": high}


def tabulate(scores: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """From each start's, subject's and score's values. A difference is paired by subject."""
    table = {}
    for score in DIGITS:
        subjects = {
            start: {name: float(np.mean(found[score])) for name, found in of_start.items()}
            for start, of_start in scores.items()
        }
        means = {start: np.array(list(each.values())) for start, each in subjects.items()}
        table[score] = {
            "means": {start: interval(values) for start, values in means.items()},
            "differences": {
                f"{b} - {a}": interval(means[b] - means[a]) for a, b in combinations(means, 2)
            },
            "subjects": subjects,
        }
    return table


def _shown(found: dict[str, Any] | None, form: str) -> str:
    if found is None:
        return "not measured"
    if found["low"] is None and found["high"] is None:
        return format(found["value"], form)
    value, low, high = (
        "open" if found[name] is None else format(found[name], form)
        for name in ("value", "low", "high")
    )
    return f"{value} [{low}, {high}]"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
    return ["".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def as_text(results: dict[str, Any]) -> str:
    count, scorers = results["subjects"], results["scored_by"]
    starts = [
        f"{name} was overfitted for {n} steps" for name, n in results["overfitting_steps"].items()
    ]
    lines = [
        f"{results['model']}, "
        + (f"with 95% intervals over {count} subjects" if count > 1 else "on one subject"),
        f"Great is as published. {'. '.join(starts)}.",
        f"CLIP-T is by {scorers['CLIP-T']} and PickScore by {scorers['PickScore']}, "
        f"{'with' if results['scored_with_token'] else 'without'} the subject's token.",
    ]
    for part in ("means", "differences"):
        rows = [
            [score, *(_shown(cell, form) for cell in results[score][part].values())]
            for score, form in DIGITS.items()
        ]
        lines += ["", *_aligned([["", *results["CLIP-T"][part]], *rows])]
    for subject, starts in results["curvature"].items():
        rows, notes = [["", *starts]], []
        for end, title in {"largest": "Sharpness", "smallest": "Smallest eigenvalue"}.items():
            rows.append([title, *(_shown(ends.get(end), ".3g") for ends in starts.values())])
            for start, ends in starts.items():
                notes += [f"{title}, {start}: {w}" for w in ends.get(end, {}).get("warnings", [])]
        title = f"The few-shot loss of {subject} before tuning, with 95% intervals over its noise"
        lines += ["", title, *_aligned(rows), *notes]
    return "\n".join(lines) + "\n"
