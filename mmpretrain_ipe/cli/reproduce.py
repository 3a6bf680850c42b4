"""Run tables or configs over seeds, record the results, and render the tables from them.

Finished runs in the work directory are skipped, and unfinished ones resume.
"""

import argparse
from pathlib import Path
from typing import Any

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
    parser.add_argument("--seeds", nargs="+", type=int, help="default: 0 1 2")
    parser.add_argument(
        "--methods",
        nargs="+",
        default=[],
        metavar="METHOD",
        help="also run each config with each of these baselines laid over it, such as ride",
    )
    parser.add_argument(
        "--vary-subset",
        action="store_true",
        help="let each seed also draw the long-tailed subset and any missing split",
    )
    parser.add_argument(
        "--folds", type=int, metavar="K", help="cross-validate: one run for each of K folds"
    )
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
    if args.folds is not None and (args.seeds or args.vary_subset or args.folds < 2):
        raise UserError("--folds counts from 2, and goes without --seeds and --vary-subset.")
    seeds = args.seeds or list(range(args.folds or 3))
    if args.jobs < 1 or min(seeds) < 0:
        raise UserError("--jobs counts from 1 and --seeds from 0. Give higher numbers.")
    results = args.results or (_DOCS if _DOCS.exists() else args.work_dir / _DOCS.name)
    if results.suffix != ".json":
        raise UserError(f"--results is {results}. Give a file name that ends in .json.")
    from filelock import FileLock

    from mmpretrain_ipe.experiments.reproduce.page import render_comparison
    from mmpretrain_ipe.experiments.reproduce.publishing import publish
    from mmpretrain_ipe.experiments.reproduce.records import by_config, read_records
    from mmpretrain_ipe.experiments.reproduce.runs import finish, name_suffix, plan

    options = _options(args)
    runs = plan(args.names, seeds, args.data, args.work_dir, options, args.methods, args.imports)
    names = list(dict.fromkeys(run.name for run in runs))
    # Commands on several GPUs may share a work directory and a results file.
    lock = FileLock(args.work_dir / ".lock")
    with lock:
        known = publish([record for file in args.merge for record in read_records(file)], results)
    recorded = {(record.config, record.seed): record for record in known if args.missing}
    for run in list(runs):
        record = recorded.get((run.name, run.seed))
        if record and not record.contradicts(run.name, run.fingerprint):
            print(f"{run.name}, seed {run.seed}: skipped, as {results} has it")
            runs.remove(run)
    failures, skipped = [], {run.record_file for run in runs if run.record_file.exists()}
    for number, (run, outcome) in enumerate(finish(runs, args.jobs), start=1):
        title = f"{run.name}, seed {run.seed}"
        if isinstance(outcome, str):
            failures.append(f"{title}: {outcome}.")
            summary = f"failed: {outcome}"
        else:
            with lock:
                known = publish([outcome], results, replacing=True)
            summary = f"done in {outcome.seconds:.0f} s"
            if run.record_file in skipped:
                summary = f"skipped, as it is finished in {run.record_file.parent}"
        print(f"[{number}/{len(runs)}] {title}: {summary}", flush=True)
    fingerprints = {run.name: run.fingerprint for run in runs}
    current = by_config(r for r in known if not r.contradicts(r.config, fingerprints.get(r.config)))
    suffix = name_suffix(options)
    if compared := {name.removesuffix(suffix): current[name] for name in names if name in current}:
        print("\nAccuracy (%): the mean over runs ± its 95% interval\n")
        print(render_comparison(compared), end="\n\n")
    print(f"The runs are in {results}, and the tables in {results.with_suffix('.md')}")
    if failures:
        raise UserError(f"{len(failures)} of {len(runs)} runs failed, first {failures[0]}")


def _options(args: argparse.Namespace) -> dict[str, Any]:
    from mmpretrain_ipe.experiments.reproduce.runs import SEED

    options = config_options(args) or {}
    if args.vary_subset:
        options["data_source.seed"] = SEED
    if args.folds:
        options |= {"data_source.folds": args.folds, "data_source.fold": SEED}
    return options
