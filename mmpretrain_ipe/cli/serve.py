"""Serve a model: a page for trying wishes and looking at mistakes, and an HTTP API."""

import argparse
import os
from contextlib import closing

from mmpretrain_ipe.cli._options import add_names_argument

TOKEN_VARIABLE = "MMPRETRAIN_IPE_TOKEN"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add CHECKPOINT, its data, and where to listen."""
    parser.add_argument("checkpoint", help="a model.pth, or the work directory that holds it")
    data = parser.add_mutually_exclusive_group()
    data.add_argument(
        "--data", help="a folder or a CSV of labelled images (default: the data of the training)"
    )
    data.add_argument("--no-data", action="store_true", help="read and show no labelled images")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (8000)")
    parser.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs a token (127.0.0.1)"
    )
    parser.add_argument(
        "--token",
        help=f"what clients must send (default: ${TOKEN_VARIABLE}, or a new one if needed)",
    )
    add_names_argument(parser)
    parser.add_argument("--reader", help="a sentence reader from train_reader")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")


def run(args: argparse.Namespace) -> None:
    """Serve until interrupted."""
    from mmpretrain_ipe.serving.server import address, choose_token, listen, new_server

    given = args.token or os.environ.get(TOKEN_VARIABLE)
    token = choose_token(args.host, given)
    with listen(args.host, args.port) as listener:
        from mmpretrain_ipe.serving.app import create_app
        from mmpretrain_ipe.serving.service import Service

        service = Service(
            args.checkpoint, args.data, not args.no_data, args.reader, args.names, args.device
        )
        with closing(service):
            service.warm_up()
            # A token of the user's own stays out of the logs.
            query = f"?token={'YOUR_TOKEN' if given else token}" if token else ""
            ready = f"Serving {service.path} at {address(listener)}{query} (Ctrl+C stops it)"
            print(*service.notes, ready, sep="\n", flush=True)
            new_server(create_app(service, token)).run([listener])
