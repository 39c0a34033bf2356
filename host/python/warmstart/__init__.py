"""Monte Carlo Hessians, training and fine-tuning beside their theory, with honest intervals.

Each function runs the command of its name. A table of the experiment file is a dict, and any matrix
may be an array::

    r = warmstart.hessian(data={"basis": A, "means": mu}, model={"basis": V}, loss={"t": 0.5})
    r.smallest.low, r.verdict, r.hessian

They all take:

file
    A TOML experiment, whose keys the dicts override. Without it and without a table that describes
    the data or the model, the dicts override the command's embedded example.
sweep
    Lists of values by dotted key. The result then has `points`, and `to_frame()` tabulates them.
backend, threads
    "auto", "cpu" or "cuda"; and the CPU threads, 0 for all.
out, resume, force
    A folder for the run, its checkpoints and its report, as with --out, --resume and --force.
progress
    Whether to show a bar. By default one appears on a terminal or in a notebook after a second.

Bad input raises ValueError, and a failure while running RuntimeError. Other threads run meanwhile,
and Ctrl-C stops the call.
"""

import operator
import os
import tomllib
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from os import PathLike
from typing import Any, TypedDict, Unpack

from warmstart import _core
from warmstart._callback import Callback
from warmstart._figure import Figure
from warmstart._model import Objective, score
from warmstart._network import Names, Network
from warmstart._optional import optional
from warmstart._progress import Progress
from warmstart._result import Record, Result, RunWarning
from warmstart._settings import Settings
from warmstart._sharpness import Sharpness, SharpnessCurve, sharpness

__all__ = [
    "Figure",
    "Network",
    "Objective",
    "Record",
    "Result",
    "RunWarning",
    "Sharpness",
    "SharpnessCurve",
    "claims",
    "example",
    "finetune",
    "from_jax",
    "from_torch",
    "hessian",
    "landscape",
    "load",
    "objective",
    "sample",
    "score",
    "sharpness",
    "train",
]
__version__ = _core.version

_Path = str | PathLike[str]
_Table = Mapping[str, Any] | None


class _Common(TypedDict, total=False):
    estimate: _Table
    sweep: _Table
    backend: str
    threads: int
    out: _Path | None
    resume: bool
    force: bool
    progress: bool | None


class _Diffusion(_Common, total=False):
    model: _Table
    loss: _Table


class _Hessian(_Common, total=False):
    model: _Table | Network
    loss: _Table
    data: _Table
    stop: _Table
    spectrum: _Table


class _Landscape(_Diffusion, total=False):
    data: _Table
    radius: _Table
    scan: _Table


class _Train(_Diffusion, total=False):
    source: _Table
    target: _Table
    pretrain: _Table
    fewshot: _Table
    starts: _Table
    spectrum: _Table
    callback: Callable[[Record], Any] | None
    sample: _Table


class _Sample(_Diffusion, total=False):
    data: _Table
    sample: _Table


class _Finetune(_Common, total=False):
    task: _Table
    network: _Table
    pretrain: _Table
    descent: _Table
    theory: _Table
    pairs: _Table


def hessian(file: _Path | None = None, **arguments: Unpack[_Hessian]) -> Result:
    """The expected loss, gradient and Hessian spectrum of `model` on `data`, and a verdict.

    The result has `loss`, `smallest`, `verdict`, `eigenvalues`, `gradient`, `operator` and, up to
    4,096 parameters, `hessian`. help(warmstart) lists the options.

    `model` may be a network from `from_jax` or `from_torch`. There is then no `data` or `loss`, and
    `estimate.samples` counts its batches.
    """
    return _run("hessian", file, **arguments)


def from_jax(
    loss: Callable[..., Any],
    params: Any,
    parameters: Names = None,
    *,
    data: Any = None,
    outputs: Callable[[Any, Any, Any], Any] | None = None,
) -> Network:
    """A JAX loss at the pytree `params`, as a `model` for `sharpness` and `hessian`.

    `loss(params, batch, key)` is the mean loss on a batch of `data`, which is a sequence of batches
    or a DataLoader. Without `data`, `loss(params, key)` draws its own batch from `key`. With
    `outputs(params, batch, key)`, it is `loss(outputs, batch)`, and the Hessian has two terms.
    `parameters` picks arrays by their dotted names, and by default all the floating-point ones but
    Flax's batch statistics. A Python float is a setting.
    """
    optional("jax", "from_jax")
    from warmstart._jax import JaxBatches

    return Network(JaxBatches(loss, params, parameters, data, outputs))


def from_torch(
    module: Any,
    loss: Callable[[Any, Any], Any],
    parameters: Names = None,
    *,
    data: Any = None,
    outputs: Callable[[Any, Any], Any] | None = None,
    distributed: bool = True,
) -> Network:
    """A PyTorch module and its loss, as a `model` for `sharpness` and `hessian`.

    `loss(module, batch)` is the mean loss on a batch of `data`, which is a DataLoader or a sequence
    of batches. Without `data`, `loss(module, generator)` draws its own batch from `generator`. With
    `outputs(module, batch)`, it is `loss(outputs, batch)`, and the Hessian has two terms.
    `parameters` picks layers by name, and by default the parameters that require a gradient. A run
    takes the weights and the mode that the module then has, and leaves it as it was.

    Under torchrun every rank makes each call on `data`, and they share its batches. For a call in
    one process alone, set `distributed=False`.
    """
    optional("torch", "from_torch")
    from warmstart._torch import TorchBatches

    return Network(TorchBatches(module, loss, parameters, data, outputs, distributed))


def landscape(file: _Path | None = None, **arguments: Unpack[_Landscape]) -> Result:
    """How far a point's verdict lasts (`radius`), and verdicts over a line or plane (`scan`)."""
    return _run("landscape", file, **arguments)


def train(file: _Path | None = None, **arguments: Unpack[_Train]) -> Result:
    """Pretraining on `source`, then few-shot training on `target`.

    The result has `pretrain`, `fewshot`, `model` and `history`. If descent diverges, the
    RuntimeError's `result` holds the last sound state.

    `callback(state)` is called at every step, and ends the phase by returning true. The state has
    the columns of `history`, the keys of the model, such as `basis` and `means`, and a sweep's
    `settings`. If the callback raises, its exception comes back with the work so far as `result`.
    """
    return _run("train", file, **arguments)


def sample(file: _Path | None = None, **arguments: Unpack[_Sample]) -> Result:
    """Noisy points of `data`, or points that `model` generates, as the rows of `samples`."""
    return _run("sample", file, **arguments)


def finetune(file: _Path | None = None, **arguments: Unpack[_Finetune]) -> Result:
    """Linear, deep linear or ReLU fine-tuning: `simulated` beside `theory` and `scratch`."""
    return _run("finetune", file, **arguments)


def objective(
    *,
    data: _Table,
    model: _Table = None,
    loss: _Table = None,
    estimate: _Table = None,
    backend: str = "auto",
    threads: int = 0,
) -> Objective:
    """The loss of `model` on `data` as a function of the free parameters, for any optimiser."""
    given = {"data": data, "model": model, "loss": loss, "estimate": estimate}
    settings = Settings("hessian", {name: t for name, t in given.items() if t is not None})
    function = _core.Loss(settings.lines, settings.arrays, backend, operator.index(threads))
    for sentence in function.warnings:
        warnings.warn(sentence, RunWarning, stacklevel=2)
    return Objective(function)


def claims(paper: str = "", *, threads: int = 0, progress: bool | None = None) -> Result:
    """Checks the statements of the paper "diffusion" or "finetuning", or by default of both."""
    if paper not in ("", "diffusion", "finetuning"):
        raise ValueError(f'there is no paper {paper}; give "diffusion" or "finetuning"')
    with Progress(progress) as bar:
        return Result(_core.claims(paper, operator.index(threads), bar.draw))


def load(folder: _Path) -> Result:
    """A run that `out` or the command line's --out saved. Its arrays are read on first use."""
    return Result(_core.load(os.path.expanduser(folder)))


def example(name: str) -> dict[str, Any]:
    """The tables of an embedded experiment, to pass on: `hessian(**example("sweep"))`."""
    return tomllib.loads(_core.example(name))


@contextmanager
def _flags_explained() -> Iterator[None]:
    """The messages about a run's folder are the command line's too."""
    try:
        yield
    except ValueError as error:
        if " --force" in str(error):
            error.add_note("In Python, write --force as force=True, and --resume as resume=True.")
        raise


def _run(
    command: str,
    file: _Path | None,
    *,
    backend: str = "auto",
    threads: int = 0,
    out: _Path | None = None,
    resume: bool = False,
    force: bool = False,
    progress: bool | None = None,
    callback: Callable[[Record], Any] | None = None,
    **given: Any,
) -> Result:
    if callback is not None and command != "train":
        raise ValueError(f"{command} takes no callback; train does")
    watcher = None if callback is None else Callback(callback)
    if resume and (out is None or force):
        raise ValueError("resume needs out, and excludes force")
    tables = {name: table for name, table in given.items() if table is not None}
    embedded = tables.keys().isdisjoint({"data", "source", "target", "model", "task", "pairs"})
    network = None
    if command == "hessian" and isinstance(tables.get("model"), Network):
        network = tables.pop("model")
        tables |= {name: {} for name in tables.keys() & {"data", "loss"}}  # refused in any form
        if backend != "auto" or threads != 0:
            sentence = "backend and threads have no effect: a network runs on its own device"
            warnings.warn(sentence, RunWarning, stacklevel=3)
    settings = Settings(command, tables)
    borrowed = nullcontext() if network is None else network._borrowed(new_run=True)

    def work() -> Result:
        finished = _core.run(
            command,
            None if file is None else os.path.expanduser(file),
            embedded,
            list(tables),
            settings.lines,
            settings.arrays,
            backend,
            operator.index(threads),
            None if out is None else os.path.expanduser(out),
            bool(resume),
            bool(force),
            bar.draw,
            None if watcher is None else watcher.see,
            batches,
        )
        return Result(finished, network)

    with _flags_explained(), Progress(progress) as bar, borrowed as batches:
        result = work() if batches is None else batches.lead(work)
    if watcher is not None and watcher.error is not None:
        vars(watcher.error)["result"] = result
        watcher.error.add_note(
            "The callback raised this. The exception's `result` has the work so far"
            + ("." if out is None else f", and resume=True goes on from the checkpoint in {out}.")
        )
        raise watcher.error
    for sentence in result["warnings"]:
        warnings.warn(sentence, RunWarning, stacklevel=3)
    if "failure" in result:
        error = RuntimeError(result["failure"])
        vars(error)["result"] = result
        raise error
    return result
