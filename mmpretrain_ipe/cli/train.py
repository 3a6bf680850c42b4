"""Train, calibrate and evaluate. Leaves model.pth and metrics.json in the work directory."""

import argparse

from mmpretrain_ipe.cli._options import add_names_argument, add_run_arguments, run_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add MMPretrain's training options and ``--data``."""
    add_run_arguments(parser)
    add_names_argument(parser)
    parser.add_argument(
        "--resume",
        nargs="?",
        const=True,
        default=False,
        metavar="CHECKPOINT",
        help="go on from this checkpoint, or from the work directory's last one",
    )
    parser.add_argument(
        "--no-validate",
        action="store_true",
        help="do not validate between epochs; the held-out images still calibrate the model",
    )
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate by the batch size"
    )
    parser.add_argument(
        "--no-persistent-workers", action="store_true", help="accepted; workers never persist"
    )


def run(args: argparse.Namespace) -> None:
    """Train."""
    config = run_config(args)
    switches = {
        "model.precision": args.amp and "bf16",
        "default_hooks.preference.names": args.names,
        "auto_scale_lr.enable": args.auto_scale_lr,
    }
    config.merge_from_dict({key: value for key, value in switches.items() if value})
    if args.no_validate:
        config.train_cfg.val_interval = 0

    from mmpretrain_ipe.apis.training import train

    train(config, resume=args.resume == "auto" or args.resume)
