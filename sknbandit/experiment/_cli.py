"""The command ``sknbandit``: a thin layer on the methods of `Experiment`."""

from __future__ import annotations

import argparse
import csv
import datetime
import importlib
import json
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._utils.optional import require
from ._experiment import Experiment
from .report._formats import format_count

_DEFAULT_URL = "sqlite:///experiments.db"
# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r", "\n"


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return 0; 1 if `status` finds a problem; 2 for an error."""
    args = _parser().parse_args(argv)
    args.url = getattr(args, "url", os.environ.get("SKNBANDIT_URL") or _DEFAULT_URL)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: _complain("warning", text)
            return args.run(args) or 0
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _complain("error", error)
        return 2
    except KeyboardInterrupt:
        _complain("interrupted", "nothing was lost, and the command can be repeated")
        return 130


def _complain(kind: str, message: object) -> None:
    print(f"sknbandit: {kind}: {message}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    url = argparse.ArgumentParser(add_help=False)
    url.add_argument(
        "--url",
        default=argparse.SUPPRESS,
        help=f"the database; by default $SKNBANDIT_URL, or else {_DEFAULT_URL}",
    )
    parser = argparse.ArgumentParser(
        "sknbandit",
        parents=[url],
        description="Look after the experiments in a database. No command creates one.",
        epilog="Times are in ISO 8601, such as 2030-03-04 or '2030-03-04 09:30+01:00'. "
        "Without a zone they are in UTC.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Callable[[Any], int | None], *, named: bool = True) -> Any:
        """Add the command of a function, and return its `add_argument`."""
        name, text = run.__name__.lstrip("_"), run.__doc__
        own = commands.add_parser(
            name, parents=[url], help=text, description=text, epilog=parser.epilog
        )
        own.set_defaults(run=run)
        if named:
            own.add_argument("name", help="the name of the experiment")
            own.add_argument(
                "--trust",
                action="append",
                default=[],
                metavar="MODULE",
                help="a module that the bandit has parts from, such as skrub",
            )
        return own.add_argument

    time = {"type": _time, "metavar": "TIME"}
    several = {"nargs": "+", "action": "extend"}
    now = {"help": "the time, if it is not the clock's", **time}
    start = {"help": "only the decisions from this time on", **time}
    end = {"help": "only the decisions before this time", **time}
    keys = {"help": "only the decisions of these keys", "metavar": "KEY", **several}

    command(_list, named=False)
    add = command(_status)
    add("--json", action="store_true", help="print JSON")
    add("--now", **now)
    add = command(_daily)
    add("--timezone", default="UTC", help="of the days, such as Europe/Zurich; UTC")
    add("--now", **now)
    command(_learn)("--now", **now)
    add = command(_reward)
    add("path", help="a CSV file with id, reward, and optionally event_id and now")
    add("--metric", help="the name of another outcome than the reward")
    add = command(_report)
    add("--html", metavar="PATH", help="write a page to this file instead")
    add("--by", metavar="COLUMN", help="add the segments of this column")
    add("--confidence", type=float, default=0.95, help="of the intervals; 0.95")
    add("--now", **now)
    add = command(_export)
    add("path", help="a file that ends in .csv or .parquet")
    add("--start", **start)
    add("--end", **end)
    add = command(_exclude)
    add("--start", **start)
    add("--end", **end)
    add("--arms", metavar="ARM", help="only those that chose these arms", **several)
    add("--keys", **keys)
    add("--ids", metavar="ID", help="only those with these ids", **several)
    add("--reason", default="", help="a note for the history")
    command(_restore)("number", type=int, help="what exclude printed")
    command(_history)
    add = command(_forget)
    add("--keys", **keys)
    add("--before", **end)
    command(_backup, named=False)("path", help="the copy")
    return parser


def _time(text: str) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 2030-03-04") from None


def _open(args: Any) -> Experiment:
    trusted = [importlib.import_module(name) for name in args.trust]
    return Experiment(args.name, url=args.url, trusted=trusted)


def _database(args: Any) -> tuple[Any, list[str]]:
    """Return the database, and the names of its experiments."""
    from .store._database import Database  # SQLAlchemy is slow to import
    from .store._record import experiment_names

    if not (names := experiment_names(database := Database(args.url))):
        raise ValueError(f"There is no experiment in {database.name}.")
    return database, names


def _list(args: Any) -> None:
    """Print the names of the experiments."""
    print(*_database(args)[1], sep="\n")


def _status(args: Any) -> int:
    """Print what is waiting and what is amiss. Exit with 1 if there is a problem."""
    status = _open(args).status(now=args.now)
    if args.json:
        print(json.dumps(status, default=datetime.datetime.isoformat, indent=2))
    else:
        for name, value in status.items():
            if name != "problems":
                shown = len(value) if name == "failed" else _shown(value)
                print(f"{name.replace('_', ' '):14} {shown}")
        print(*(f"Problem: {text}" for text in status.problems), sep="\n", end="")
        print("" if status.problems else "No problems.")
    return int(bool(status.problems))


def _shown(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds")
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "never" if value is None else str(value)


def _daily(args: Any) -> None:
    """Print each day's decisions, rewards and cost."""
    days = _open(args).daily(timezone=args.timezone, now=args.now)
    print(*(f"{name:>11}" for name in days.dtype.names or ()))
    for day, *numbers in days.tolist():
        cells = (f"{n:,}" if isinstance(n, int) else f"{n:,.6g}" for n in numbers)
        print(*(f"{cell:>11}" for cell in (str(day), *cells)))


def _reward(args: Any) -> None:
    """Store or correct the rewards in a CSV file: all of them, or else none."""
    readers = {"id": int, "reward": float, "event_id": str, "now": _time}
    with open(args.path, encoding="utf-8-sig", newline="") as file:
        lines = csv.reader(file, skipinitialspace=True)
        names = next(lines, [])
        if sorted(n for n in names if n not in ("event_id", "now")) != ["id", "reward"]:
            raise ValueError(
                f"{args.path} must have the columns id and reward, and may have "
                f"event_id and now; it has {names}."
            )
        columns: dict[str, list[Any]] = {name: [] for name in names}
        for cells in filter(None, lines):
            place = f"Line {lines.line_num} of {args.path}"
            if len(cells) != len(names) or not all(cells):
                raise ValueError(f"{place} must have a value for each of {names}.")
            try:
                for name, cell in zip(names, cells, strict=True):
                    columns[name].append(readers[name](cell))  # type: ignore[operator]
            except (ValueError, argparse.ArgumentTypeError) as error:
                raise ValueError(f"{place} has a bad {name}: {error}") from None
    count = _open(args).reward(
        columns["id"],
        columns["reward"],
        metric=args.metric,
        event_ids=columns.get("event_id"),
        now=columns.get("now"),
    )
    n_decisions = len(set(columns["id"]))
    print(f"Changed {count:,} of {format_count(n_decisions, 'decision')}.")
    if count < n_decisions:
        print("The others' values were known already, late, or older than the stored.")


def _learn(args: Any) -> None:
    """Repair the model if a past fact has changed, and learn the closed decisions."""
    experiment = _open(args)
    needs_repair = bool(experiment._record.checkpoints.stale_marks())
    count = experiment.learn(now=args.now, progress=sys.stderr.isatty())
    if needs_repair:
        print("Repaired the model.")
    print(f"Learned {count:,} decisions.")


def _report(args: Any) -> None:
    """Print what to do now, whether the bandit works, and which arm is best."""
    report = _open(args).report(by=args.by, confidence=args.confidence, now=args.now)
    if args.html:
        report.to_html(args.html)
    else:
        print(report)


def _export(args: Any) -> None:
    """Write the decisions, with their rewards and contexts, as CSV or Parquet."""
    if (suffix := Path(args.path).suffix.lower()) not in (".csv", ".parquet"):
        raise ValueError(f"The file must end in .csv or .parquet; got {args.path}.")
    frame = _open(args).export(start=args.start, end=args.end).rename(columns=str)
    pandas = require("pandas", "export")
    for name, column in frame.items():
        if column.dtype.kind == "O" and suffix == ".csv":
            frame[name] = pandas.Series([*map(_as_cell, column)], dtype=object)
        elif column.dtype.kind == "O":  # a column of Parquet has one type
            values = column.astype(object)
            if pandas.api.types.infer_dtype(values).startswith(("mixed", "interval")):
                frame[name] = values.map(str, na_action="ignore")
    if suffix == ".csv":
        options = {"quoting": csv.QUOTE_NONNUMERIC, "encoding": "utf-8-sig"}
        frame.rename(columns=_as_cell).to_csv(args.path, index=False, **options)
    else:
        frame.to_parquet(args.path, index=False)
    print(f"Wrote {len(frame):,} decisions to {args.path}.")


def _as_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_risky = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_risky else value


def _exclude(args: Any) -> None:
    """Leave decisions out of the model, the log and the report, until restored."""
    experiment = _open(args)
    labels = {str(label): label for label in experiment.all_arms_}
    before = experiment.daily()["excluded"].sum()
    number = experiment.exclude(
        start=args.start,
        end=args.end,
        arms=args.arms and [labels.get(name, name) for name in args.arms],
        keys=args.keys,
        ids=args.ids,
        reason=args.reason,
    )
    count = experiment.daily()["excluded"].sum() - before
    later = "" if args.end or args.ids else ", and all later ones that match"
    print(f"Exclusion {number} leaves out {count:,} more decisions{later}.")
    print(f"The model follows at the next learn. To undo it, restore {number}.")


def _restore(args: Any) -> None:
    """Undo an exclusion."""
    _open(args).restore(args.number)
    print(f"Restored exclusion {args.number}. The model follows at the next learn.")


def _history(args: Any) -> None:
    """Print the changes that have been made, with the number of each."""
    for change in _open(args).history():
        details = json.dumps(change.details, default=_shown, ensure_ascii=False)
        print(change.number, _shown(change.time), change.kind, details, sep="  ")


def _forget(args: Any) -> None:
    """Erase decisions for good, from the record and the model."""
    progress = sys.stderr.isatty()
    count = _open(args).forget(args.keys, before=args.before, progress=progress)
    print(f"Erased {count:,} decisions.")


def _backup(args: Any) -> None:
    """Copy a SQLite database while it is in use."""
    _database(args)[0].backup(args.path)
    print(f"Wrote {args.path}.")
