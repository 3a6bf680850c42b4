"""Run tables or configs over seeds, record the results, and render the tables from them.

Finished runs in the work directory are skipped, and unfinished ones resume.
"""

import argparse
from pathlib import Path

from mmpretrain_ipe.cli._options import add_data_arguments, config_options
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.experiments.reproduce.tables import TABLES

_DOCS = Path("docs/results.json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    parser.add_argument(
        "names",
        nargs="*",
        metavar="TABLE_OR_CONFIG",
        help=f"{', '.join(TABLES)}, or any config; with none, the tables are only rendered",
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="default: 0 1 2")
    add_data_arguments(parser)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/reproduce"))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, on the same device")
    parser.add_argument(
        "--results",
        type=Path,
        help=f"the JSON file to merge into; its .md gets the tables (default: {_DOCS} if it "
        "exists, or else results.json in the work directory)",
    )
    parser.add_argument(
        "--merge",
        nargs="+",
        type=Path,
        default=[],
        metavar="FILE",
        help="first take in the runs of other results files, such as another machine's",
    )
    parser.add_argument(
        "--missing", action="store_true", help="also skip the runs that the results already hold"
    )


def run(args: argparse.Namespace) -> None:
    """Record each run as it ends, so that an interruption loses none."""
    if args.jobs < 1 or min(args.seeds) < 0:
        raise UserError("--jobs counts from 1 and --seeds from 0. Give higher numbers.")
    results = args.results or (_DOCS if _DOCS.exists() else args.work_dir / _DOCS.name)
    if results.suffix != ".json":
        raise UserError(f"--results is {results}. Give a file name that ends in .json.")
    from filelock import FileLock

    from mmpretrain_ipe.experiments.reproduce.publishing import publish
    from mmpretrain_ipe.experiments.reproduce.records import read_records
    from mmpretrain_ipe.experiments.reproduce.runs import finish, plan

    runs = plan(args.names, args.seeds, args.data, args.work_dir, config_options(args))
    # Commands on several GPUs may share a work directory and a results file.
    lock = FileLock(args.work_dir / ".lock")
    with lock:
        known = publish([record for file in args.merge for record in read_records(file)], results)
    if args.missing:
        recorded = {(record.config, record.seed) for record in known}
        runs = [run for run in runs if (run.name, run.seed) not in recorded]
    failures = []
    for number, (run, outcome) in enumerate(finish(runs, args.jobs), start=1):
        title = f"{run.name}, seed {run.seed}"
        if isinstance(outcome, str):
            failures.append(f"{title}: {outcome}.")
            summary = f"failed: {outcome}"
        else:
            with lock:
                publish([outcome], results)
            summary = f"done in {outcome.seconds:.0f} s"
        print(f"[{number}/{len(runs)}] {title}: {summary}", flush=True)
    print(f"The runs are in {results}, and the tables in {results.with_suffix('.md')}")
    if failures:
        raise UserError(f"{len(failures)} of {len(runs)} runs failed, first {failures[0]}")
