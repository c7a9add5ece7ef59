"""The fastsolve command."""

import argparse
import ast
import contextlib
import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastsolve
from fastsolve import studies
from fastsolve.extras import MissingExtraError, require
from fastsolve.studies import STUDIES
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


def _list(_: argparse.Namespace) -> None:
    for name, study in STUDIES.items():
        print(f"{name}: {study.__doc__}")
        for parameter, default in dataclasses.asdict(study.Parameters()).items():
            shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
            print(f"    {parameter}={shown}")


def _run(options: argparse.Namespace) -> None:
    settings, path = _settings(options.set), options.figure or Path(f"{options.study}.png")
    outputs = [one.resolve() for one in (path, options.csv, options.store) if one]
    if len(set(outputs)) < len(outputs):
        raise ValueError("--figure, --csv and --store must name different files")
    for output in outputs:
        if not output.parent.is_dir():
            raise ValueError(f"there is no folder {output.parent}")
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
        outcome.figure().savefig(path, dpi=120)
    except MissingExtraError as error:
        print(f"No figure: {error}", file=sys.stderr)
    else:
        print(f"Figure saved to {path}")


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
    run = commands.add_parser("run", help="run a study, print its table and save its figure")
    run.add_argument("study", choices=STUDIES)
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
    run.add_argument("--workers", type=int, help="default: every core")
    run.add_argument("--figure", type=Path, help="default: STUDY.png")
    run.set_defaults(act=_run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.act(options)
    except (ValueError, TypeError, OSError, RuntimeError, MissingExtraError) as error:
        print(f"fastsolve: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
