"""Time start-up, training and streaming beside stock MMPretrain, and steering at two sizes."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from mmpretrain_ipe.cli._options import add_data_arguments, config_options
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.outputs import check_output, writing

_PARTS = (
    *("start-up", "training", "streaming", "cifar", "inaturalist", "rules", "rules-wide"),
    *("figures", "figures-large", "serving", "serving-small", "wishes", "serving-memory"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    parser.add_argument(
        "config", nargs="?", default="ipe/resnet32_cifar100lt", help="what to train"
    )
    add_data_arguments(parser)
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=_PARTS,
        default=_PARTS,
        help="what to time; cifar and inaturalist are steering at those data sets' sizes",
    )
    parser.add_argument(
        "--scores",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="time nothing, and measure how often promises hold on these labelled scores",
    )
    parser.add_argument(
        "--sets",
        type=Path,
        nargs="+",
        metavar="DATA",
        help="time nothing, and check the config's figures on these data sets' own test splits",
    )
    parser.add_argument("--draws", type=int, default=30, help="random halves of each such file")
    parser.add_argument("--epochs", type=int, default=2, help="epochs to time after the first")
    parser.add_argument("--no-sentences", action="store_true", help="do without the encoder")
    parser.add_argument("--out", type=Path, help="also write the figures to this JSON file")


def run(args: argparse.Namespace) -> None:
    """Print each part's figures as it finishes."""
    for option in ("epochs", "draws"):
        if vars(args)[option] < 1:
            raise UserError(f"--{option} is {vars(args)[option]}. Give at least one.")
    if args.scores and args.sets:
        raise UserError("--scores and --sets are two measurements. Give one at a time.")
    if args.out:
        check_output(args.out, [args.config, args.data, *(args.scores or args.sets or ())])
    from mmpretrain_ipe.apis.configs import load_config
    from mmpretrain_ipe.experiments.benchmark import figures, figures_cost, rules, serving
    from mmpretrain_ipe.experiments.benchmark.promises import measure_promises
    from mmpretrain_ipe.experiments.benchmark.steering import SIZES, time_steering
    from mmpretrain_ipe.experiments.benchmark.streaming import time_streaming
    from mmpretrain_ipe.experiments.benchmark.suite import isolated, time_start_up
    from mmpretrain_ipe.experiments.benchmark.training import time_epochs
    from mmpretrain_ipe.utils.hardware import device_name

    print(f"On {device_name()}")
    results = {}
    with TemporaryDirectory() as work_dir:
        config = load_config(args.config, args.data, work_dir, config_options(args))
        checked = figures.measure_figures(config, args.sets)
        for part in map(str, args.scores or args.sets or args.parts):
            if args.sets:
                results[part] = next(checked)
            elif args.scores:
                results[part] = measure_promises(Path(part), args.draws)
            elif part in figures_cost.SIZES:
                results[part] = isolated(figures_cost.time_figures, figures_cost.SIZES[part])
            elif part in rules.SIZES:
                results[part] = isolated(rules.time_rules, *rules.SIZES[part])
            elif part in serving.PARTS:
                results[part] = isolated(serving.PARTS[part])
            elif part == "start-up":
                results[part] = time_start_up()
            elif part == "training":
                results[part] = isolated(time_epochs, config, args.epochs)
            elif part == "streaming":
                results[part] = isolated(time_streaming)
            else:
                results[part] = isolated(time_steering, SIZES[part], not args.no_sentences)
            lines = (f"  {name:<46}{value:>9.3f}" for name, value in results[part].items())
            print(part, *lines, sep="\n", flush=True)
    if args.out:
        with writing(args.out) as path:
            path.write_text(json.dumps({"device": device_name(), **results}, indent=2) + "\n")
