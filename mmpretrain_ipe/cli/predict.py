"""Classify image files and folders under a preference. Writes one CSV row an image."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from mmpretrain_ipe.cli._options import (
    add_preference_arguments,
    add_review_argument,
    add_save_rules_argument,
)
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.files import user_cache
from mmpretrain_ipe.fileio.outputs import check_output, writing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the checkpoint, the images, and what to write about them."""
    parser.add_argument("checkpoint", help="the model.pth that training left")
    parser.add_argument("paths", nargs="+", metavar="path", help="image files, or folders of them")
    parser.add_argument("--out", type=Path, help="the .csv file to write (default: print the rows)")
    add_preference_arguments(parser)
    parser.add_argument("--top-k", type=int, default=1, help="how many classes to rank (1)")
    add_review_argument(parser)
    add_save_rules_argument(parser)
    parser.add_argument("--embeddings", type=Path, help="a .npz file for the backbone's features")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--batch-size", type=int, help="default: chosen for the model and device")
    cache = parser.add_mutually_exclusive_group()
    cache.add_argument("--cache-dir", help="where features are kept for the next preference")
    cache.add_argument("--no-cache", action="store_true", help="keep no features after this run")


def run(args: argparse.Namespace) -> None:
    """Predict."""
    import numpy as np

    from mmpretrain_ipe.apis.prediction.inputs import Inputs
    from mmpretrain_ipe.apis.prediction.table import open_table, write_rows
    from mmpretrain_ipe.preference.rules_file import save_rules

    out = args.out and args.out.expanduser()
    if out and (out.suffix.lower() != ".csv" or out.is_dir()):
        raise UserError(f"--out {out} is not a .csv file. Give a name such as labels.csv.")
    embeddings = args.embeddings and args.embeddings.expanduser()
    if embeddings and (embeddings.suffix.lower() != ".npz" or embeddings.is_dir()):
        raise UserError(
            f"--embeddings {embeddings} is not a .npz file. Give a name such as features.npz."
        )
    for path in filter(None, (out, args.save_rules, embeddings)):
        check_output(path, [args.checkpoint, args.preference, args.reader, args.names, *args.paths])
    inputs = Inputs(args.paths)

    # Libraries log to standard output, where the rows may go.
    with redirect_stdout(sys.stderr):
        from mmpretrain_ipe.apis.inferencer import IPEInferencer

        cache_dir = None if args.no_cache else args.cache_dir or user_cache()
        inferencer = IPEInferencer(
            args.checkpoint, args.device, args.reader, cache_dir, names=args.names
        )
    top_k = min(args.top_k, len(inferencer.classes))
    ascii_only = inputs.ascii and "".join(inferencer.classes).isascii()
    batches = inferencer.stream(inputs, args.preference, top_k, args.review_below, args.batch_size)
    with open_table(out, ascii_only) as file:
        tally = write_rows(batches, file, top_k)
        if tally["errors"] == tally["rows"]:
            raise UserError("none of the images can be read. The error column gives the reasons.")
    if args.save_rules:
        save_rules(inferencer.steering.preference, args.save_rules)
    if embeddings:
        paths, features = inferencer.embed(inputs)
        with writing(embeddings) as partial, partial.open("wb") as archive:
            np.savez(archive, paths=np.array(paths, dtype=str), features=features)
    strangers = f"{tally['unfamiliar']:,} unfamiliar, " if tally["unfamiliar"] else ""
    print(
        f"Wrote {tally['rows']:,} row(s){f' to {out}' if out else ''}: {tally['review']:,} to "
        f"review, {strangers}{tally['errors']:,} unreadable.",
        file=sys.stderr,
    )
