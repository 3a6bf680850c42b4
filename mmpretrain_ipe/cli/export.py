"""Export a model, with its preprocessing and class names, as one file for onnxruntime."""

import argparse
from pathlib import Path

from mmpretrain_ipe.cli._options import add_preference_arguments, add_review_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the checkpoint, the output, and how the preference gets into the model."""
    parser.add_argument("checkpoint", help="the model.pth that training left")
    parser.add_argument("--out", help="the .onnx file to write (default: beside the checkpoint)")
    add_preference_arguments(parser)
    parser.add_argument(
        "--preference-inputs",
        action="store_true",
        help="take the preference vector and the class weights as inputs of the model",
    )
    parser.add_argument(
        "--review-outputs",
        action="store_true",
        help="add the outputs probability, needs_review and unfamiliar, as operating rules do",
    )
    add_review_argument(parser)
    parser.add_argument("--images", nargs="+", help='files or folders for --preference "auto"')


def run(args: argparse.Namespace) -> None:
    """Export."""
    from mmpretrain_ipe.apis.export import export_onnx

    out = args.out or f"{Path(args.checkpoint).parent / Path(args.checkpoint).stem}.onnx"
    metadata = export_onnx(
        args.checkpoint,
        out,
        args.preference,
        args.preference_inputs,
        args.images,
        args.reader,
        args.names,
        args.review_outputs,
        args.review_below,
    )
    print(f"Wrote {out}; its scores match PyTorch's. Input images: {metadata['images']}.")
