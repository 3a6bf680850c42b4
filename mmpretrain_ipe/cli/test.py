"""Evaluate a checkpoint under a preference. Writes metrics.json into the work directory."""

import argparse
from pathlib import Path

from mmpretrain_ipe.cli._options import add_preference_arguments, add_run_arguments, run_config
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.outputs import check_output, writing

_PICKLES, _TEXTS = (".pkl", ".pickle"), (".json", ".yaml", ".yml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add MMPretrain's test options, ``--data`` and ``--preference``."""
    add_run_arguments(parser)
    parser.add_argument("checkpoint", help="a model.pth or an epoch's checkpoint")
    add_preference_arguments(parser)
    parser.add_argument("--out", type=Path, help="a file for the predictions (.pkl) or the metrics")
    parser.add_argument("--out-item", choices=["metrics", "pred"], help="what --out gets (pred)")
    parser.add_argument("--tta", action="store_true", help="average each image with its mirror")
    parser.add_argument("--show-dir", help="a folder for images with their predictions drawn in")
    parser.add_argument("--show", action="store_true", help="show those images in a window")
    parser.add_argument("--interval", type=int, default=1, help="draw every n-th image")
    parser.add_argument("--wait-time", type=float, default=2, help="seconds to show each image")


def run(args: argparse.Namespace) -> None:
    """Test."""
    _check_output(args)
    config = run_config(args)
    config.load_from, config.resume = args.checkpoint, False
    preference = {"preference": args.preference, "reader": args.reader, "names": args.names}
    changes = {f"default_hooks.preference.{k}": v for k, v in preference.items() if v is not None}
    changes |= {f"test_cfg.{k}": True for k, on in (("fp16", args.amp), ("flip", args.tta)) if on}
    if args.show or args.show_dir:
        changes["default_hooks.visualization"] = dict(
            type="GuardedVisualizationHook",
            enable=True,
            show=args.show,
            out_dir=args.show_dir,
            interval=args.interval,
            wait_time=args.wait_time,
        )
    config.merge_from_dict(changes)

    from mmengine import dump
    from mmengine.registry import RUNNERS
    from torch import Tensor

    from mmpretrain_ipe.evaluation.predictions import GuardedDumpResults

    runner = RUNNERS.build(config)
    if args.out and args.out_item != "metrics":
        runner.test_evaluator.metrics.append(GuardedDumpResults(str(args.out)))
    metrics = runner.test()
    if args.out_item == "metrics" and runner.rank == 0:
        if args.out.suffix not in _PICKLES:
            metrics = {k: v.tolist() if isinstance(v, Tensor) else v for k, v in metrics.items()}
        with writing(args.out) as partial:
            dump(
                metrics,
                partial,
                file_format=args.out.suffix[1:],
            )


def _check_output(args: argparse.Namespace) -> None:
    if args.out_item and not args.out:
        raise UserError("--out-item needs --out. Name the file to write.")
    suffixes = _PICKLES + _TEXTS if args.out_item == "metrics" else _PICKLES
    if args.out and args.out.suffix not in suffixes:
        raise UserError(
            f"--out {args.out} must end in {' or '.join(suffixes)}. Metrics need --out-item "
            "metrics, and the predict command writes a CSV."
        )
    if args.out:
        check_output(
            args.out, [args.config, args.checkpoint, args.data, args.preference, args.names]
        )
