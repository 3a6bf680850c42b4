"""Score a model on its test images. Writes one HTML page, and its figures as PNG beside it."""

import argparse

from mmpretrain_ipe.cli._options import add_preference_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add CHECKPOINT, ``--data``, ``--out`` and ``--preference``."""
    parser.add_argument("checkpoint", help="a model.pth, or the work directory that holds it")
    parser.add_argument(
        "--data", help="a folder or a CSV of labelled images (default: the data of the training)"
    )
    parser.add_argument("--out", help="the page (default: report.html beside the checkpoint)")
    add_preference_arguments(parser)


def run(args: argparse.Namespace) -> None:
    """Write the report."""
    from mmpretrain_ipe.apis.report import write_report

    report = write_report(
        args.checkpoint, args.data, args.out, args.preference, args.reader, args.names
    )
    for note in report.notes:
        print(note)
    print(f"Wrote {report.page}, and {len(report.figures)} figures beside it.")
