"""Options that several commands share."""

import argparse
import re
from pathlib import Path
from typing import Any

from mmpretrain_ipe.errors import UserError

_LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """Add CONFIG, and the options that point it at data and change its entries."""
    parser.add_argument("config", help="a config file, or a shipped name such as ipe/own_data")
    parser.add_argument(
        "--method", help="a baseline to lay over the config, such as ride, or a file like it"
    )
    add_data_arguments(parser)


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    """Add ``--data`` and ``--cfg-options``."""
    parser.add_argument("--data", help="a folder of class folders, or a CSV of paths and labels")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help='change entries of the config, such as train_cfg.max_epochs=5 or key="[a,b]"',
    )


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of MMPretrain's scripts that training and testing share."""
    add_config_arguments(parser)
    parser.add_argument("--work-dir", help="where results go (default: work_dirs/<config name>)")
    parser.add_argument("--amp", action="store_true", help="run the backbone in bf16 on any device")
    parser.add_argument("--no-pin-memory", action="store_true", help="do not pin streamed batches")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, help=argparse.SUPPRESS)


def add_names_argument(parser: argparse.ArgumentParser) -> None:
    """Add ``--names``."""
    parser.add_argument(
        "--names",
        metavar="FILE",
        help="a table of other names for the classes, such as mel,melanoma,cancer; a name that "
        "several classes share is a group",
    )


def add_review_argument(parser: argparse.ArgumentParser) -> None:
    """Add ``--review-below``."""
    parser.add_argument(
        "--review-below",
        type=float,
        metavar="PROBABILITY",
        help="mark labels that are less likely to be right as needing review (default: 0.8, or "
        "what the preference's rules need)",
    )


def add_save_rules_argument(parser: argparse.ArgumentParser) -> None:
    """Add ``--save-rules``."""
    parser.add_argument(
        "--save-rules",
        type=_rules_file,
        metavar="FILE",
        help="write the preference, as it was read, to a .yaml file that --preference takes",
    )


def _rules_file(text: str) -> Path:
    if not text.lower().endswith((".yaml", ".yml")):
        raise argparse.ArgumentTypeError(f"{text} is not a .yaml file")
    return Path(text).expanduser()


def add_preference_arguments(parser: argparse.ArgumentParser) -> None:
    """Add ``--preference``, ``--names`` and ``--reader``."""
    parser.add_argument(
        "--preference",
        help='what matters: a sentence ("catch 95%% of wolves"), head,medium,tail numbers, a YAML '
        'file of rules, a table of counts, weights or costs, or "auto" to estimate the class mix',
    )
    add_names_argument(parser)
    parser.add_argument("--reader", help="a sentence reader from train_reader")
    # argparse would take "-1,1,1" for an unknown option, and hide what is really wrong with it.
    parser._negative_number_matcher = re.compile(r"-\.?\d")


def config_options(args: argparse.Namespace) -> dict[str, Any]:
    """Parse ``--cfg-options`` as MMEngine does."""
    from mmengine.config import DictAction

    if odd := [option for option in args.cfg_options if "=" not in option]:
        raise UserError(f"--cfg-options takes KEY=VALUE, not {odd[0]}.")
    parsed = argparse.Namespace(options=None)
    DictAction([], "options")(argparse.ArgumentParser(), parsed, args.cfg_options)
    return parsed.options


def run_config(args: argparse.Namespace) -> Any:
    """Load the config with everything that :func:`add_run_arguments` offers but ``--amp``."""
    from mmpretrain_ipe.apis.configs import load_config

    config = load_config(args.config, args.data, args.work_dir, config_options(args), args.method)
    config.launcher = args.launcher
    for loader in _LOADERS:
        if args.no_pin_memory and config.get(loader):
            config[loader].pin_memory = False
    return config
