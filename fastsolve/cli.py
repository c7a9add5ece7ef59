"""The fastsolve command."""

import argparse
import ast
import contextlib
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastsolve
from fastsolve import studies
from fastsolve.extras import MissingExtraError, require
from fastsolve.montecarlo.status import read_status
from fastsolve.warmup import warmup


def _value(text: str) -> Any:
    """A Python literal such as 5, None or 1,1.5,2; anything else is a word."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return None if text == "none" else text


def _settings(settings: list[str]) -> dict[str, Any]:
    pairs = [[part.strip() for part in setting.partition("=")] for setting in settings]
    for setting, (name, equals, _) in zip(settings, pairs, strict=True):
        if not equals or name in ("seed", "store", "workers", "executor", "progress"):
            raise ValueError(
                f"--set {setting}: expected name=value, with a name from `fastsolve list`"
            )
    return {name: _value(text) for name, _, text in pairs}


def _described(study: studies.Study) -> str:
    return "\n".join([f"{study.name}: {study.description}", *map(str, study.parameters)])


def _list(_: argparse.Namespace) -> None:
    for study in studies.STUDIES.values():
        print(_described(study))


def _check_outputs(inputs: list[Path], outputs: list[Path | None]) -> None:
    files = [path.expanduser().resolve() for path in [*inputs, *outputs] if path]
    if len(set(files)) < len(files):
        raise ValueError("the study, the store, --figure and --csv must be different files")
    for file in files:
        if not file.parent.is_dir():
            raise ValueError(f"there is no folder {file.parent}")


def _run(options: argparse.Namespace) -> None:
    if options.help:
        print(options.parser.format_help())
        if options.study:
            print(_described(studies.find(options.study)))
        return
    if not options.study and options.set and "=" not in options.set[-1]:
        options.study = options.set.pop()  # it came after --set, which takes any number of words
    if not options.study:
        options.parser.error("name a study, or a .py file")
    settings = _settings(options.set)
    path = options.figure or Path(f"{Path(options.study).stem}.png")
    own_file = [] if options.study in studies.STUDIES else [Path(options.study)]
    _check_outputs(own_file, [path, options.csv, options.store])
    with contextlib.ExitStack() as stack:
        client = options.scheduler and stack.enter_context(
            require("distributed", "dask").Client(options.scheduler)
        )
        outcome = studies.run(
            options.study,
            seed=options.seed,
            store=options.store,
            workers=options.workers,
            executor=client,
            **settings,
        )
    print(outcome)
    if options.csv:
        outcome.table.to_csv(options.csv)
    try:
        figure = outcome.figure()
    except MissingExtraError as error:
        print(f"No figure: {error}", file=sys.stderr)
        return
    if figure.axes:
        figure.savefig(path, dpi=120)
        print(f"Figure saved to {path}")


def _show(options: argparse.Namespace) -> None:
    _check_outputs([options.store], [options.csv])
    table, text = read_status(options.store)
    print(text)
    if options.csv:
        table.to_csv(options.csv)


def _warmup(_: argparse.Namespace) -> None:
    for name, seconds in warmup():
        print(f"{name}: {seconds:.1f} s", flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("fastsolve", description=fastsolve.__doc__)
    parser.add_argument("--version", action="version", version=fastsolve.__version__)
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("list", help="show the studies and their parameters").set_defaults(
        act=_list
    )
    commands.add_parser("warmup", help="compile every solver into the cache").set_defaults(
        act=_warmup
    )
    show = commands.add_parser("show", help="print a store's progress, estimates and failures")
    show.add_argument("store", type=Path, help="it may be in use by a running sweep")
    show.add_argument("--csv", type=Path, help="write every estimate to this file")
    show.set_defaults(act=_show)
    run = commands.add_parser(
        "run", help="run a study, print its table and save its figure", add_help=False
    )
    run.add_argument(
        "study",
        nargs="?",
        help=f"{', '.join(studies.STUDIES)}, or a .py file that defines trial, grid and trials",
    )
    run.add_argument("-h", "--help", action="store_true", help="show this, and its parameters")
    run.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help="change a parameter",
    )
    run.add_argument("--seed", type=int, help="default: the store's, or 0")
    run.add_argument("--store", type=Path, help="keep results in this file, and resume from it")
    run.add_argument("--csv", type=Path, help="write every estimate to this file")
    run.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    run.add_argument("--workers", type=int, help="default: every core; 1 is for debugging")
    run.add_argument("--figure", type=Path, help="default: STUDY.png")
    run.set_defaults(act=_run, parser=run)
    return parser


def _show_warning(message: Any, *place: Any, **options: Any) -> None:
    print(f"fastsolve: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            options.act(options)
    except (ValueError, TypeError, OSError, RuntimeError, MissingExtraError) as error:
        print(f"fastsolve: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
