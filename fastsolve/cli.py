"""The fastsolve command."""

import argparse
import ast
import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastsolve
from fastsolve.extras import MissingExtraError, require
from fastsolve.studies import STUDIES


def _value(text: str) -> Any:
    """A Python literal such as 5, None or 1,1.5,2; anything else is a word."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return None if text == "none" else text


def _parameters(study: Any, settings: list[str]) -> Any:
    names, chosen = [field.name for field in dataclasses.fields(study.Parameters)], {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals or name not in names:
            raise ValueError(
                f"--set {setting}: expected name=value, with a name from {', '.join(names)}"
            )
        chosen[name] = _value(text)
    return study.Parameters(**chosen)


def _list(_: argparse.Namespace) -> None:
    for name, study in STUDIES.items():
        print(f"{name}: {study.__doc__}")
        for parameter, default in dataclasses.asdict(study.Parameters()).items():
            shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
            print(f"    {parameter}={shown}")


def _run(options: argparse.Namespace) -> None:
    study, path = STUDIES[options.study], options.figure or Path(f"{options.study}.png")
    outcome = study.run(_parameters(study, options.set), options.seed, options.workers)
    print(study.table(outcome))
    try:
        figure = require("matplotlib.figure", "plot").Figure(figsize=(7, 5), layout="constrained")
    except MissingExtraError as error:
        print(f"No figure: {error}", file=sys.stderr)
        return
    study.draw(outcome, figure)
    figure.savefig(path, dpi=120)
    print(f"Figure saved to {path}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("fastsolve", description=fastsolve.__doc__)
    parser.add_argument("--version", action="version", version=fastsolve.__version__)
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("list", help="show the studies and their parameters").set_defaults(
        act=_list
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
    run.add_argument("--seed", type=int, default=0, help="default: 0")
    run.add_argument("--workers", type=int, help="default: every core")
    run.add_argument("--figure", type=Path, help="default: STUDY.png")
    run.set_defaults(act=_run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.act(options)
    except (ValueError, TypeError, OSError) as error:
        print(f"fastsolve: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
