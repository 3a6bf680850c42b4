"""A trained model as one ONNX file that needs only onnxruntime and an array of pixels."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from mmpretrain_ipe.apis.inferencer import IPEInferencer
from mmpretrain_ipe.apis.prediction.inputs import Images
from mmpretrain_ipe.apis.prediction.resampling import Resampler, resampler_for
from mmpretrain_ipe.datasets.transforms.loading import decoding_of
from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.fileio.outputs import check_output, writing
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.preference.names_file import Names
from mmpretrain_ipe.preference.preference import UNIFORM
from mmpretrain_ipe.preference.reading import Request, is_auto
from mmpretrain_ipe.steering.policy import Policy

OPSET = 18
# Protocol buffers, and so single ONNX files, end at 2 GiB.
MAX_BYTES = 2 * 10**9
# Scores mostly agree to 1e-5, but the two may round a resized pixel to different grey levels.
TOLERANCE = 0.01
_OUTPUTS = ("scores", "labels", "probability", "needs_review", "unfamiliar")


class _Graph(nn.Module):
    """RGB bytes ``(N, H, W, 3)``, and the preference unless it is fixed, to scores and labels."""

    def __init__(
        self, model: IPEClassifier, resampler: Resampler | None, policy: Policy, reviewing: bool
    ) -> None:
        super().__init__()
        self.model, self.resampler, self.policy = model, resampler, policy
        self.outputs = _OUTPUTS if reviewing else _OUTPUTS[:2]

    def forward(
        self, images: Tensor, preference: Tensor | None = None, class_weights: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        pixels = self.resampler(images) if self.resampler else images.permute(0, 3, 1, 2).float()
        features = self.model.features(self.model.data_preprocessor.images(pixels.flip(1)))
        policy = self.policy
        if preference is not None and class_weights is not None:
            bias = class_weights.clamp(min=0).log()
            policy = replace(policy, vector=preference, bias=bias, tilted=True)
        decision = vars(policy.decide(self.model.scorer(features), features))
        return tuple(decision[name] for name in self.outputs)


def export_onnx(
    checkpoint: str | Path,
    out: str | Path,
    preference: Request | None = None,
    preference_inputs: bool = False,
    images: Images | None = None,
    reader: str | Path | None = None,
    names: Names | None = None,
    review_outputs: bool = False,
    review_below: float | None = None,
) -> dict[str, str]:
    """Write the model with its preprocessing and class names, once its scores match PyTorch's.

    Args:
        checkpoint: The file that training left.
        out: The ``.onnx`` file to write.
        preference: The preference to build in, of any kind that ``IPEInferencer`` takes.
        preference_inputs: Take ``preference`` ``(3,)`` and ``class_weights`` ``(C,)`` as inputs.
        images: What ``preference="auto"`` is estimated from.
        reader: A retrained sentence reader.
        names: Other names for the classes, as a mapping or a table.
        review_outputs: Add the outputs ``probability``, ``needs_review`` and ``unfamiliar``. A
            review limit adds them too, as does any rule but recall on one class.
        review_below: The least probability of a label that needs no review.

    Returns:
        The file's metadata: ``classes`` and ``decoding`` as JSON, and ``images`` and
        ``preference`` in words.
    """
    out = Path(out).expanduser()
    _check_request(out, preference, preference_inputs)
    check_output(out, [checkpoint, preference, reader, names])
    inferencer = IPEInferencer(checkpoint, "cpu", reader, names=names)
    preference = UNIFORM if preference_inputs else preference
    if is_auto(inferencer.steerer.read(preference)) != (images is not None):
        raise UserError('the preference "auto" is estimated from --images. Give both or neither.')
    model = inferencer.model
    model.predict_precision = "fp32"
    if sum(weight.nbytes for weight in model.parameters()) > MAX_BYTES:
        raise UserError(f"the model is over ONNX's limit of {MAX_BYTES // 10**9} GB for one file.")
    policy = inferencer.steer(preference, images, review_below)
    operating = len(policy.preference.rules) > len(policy.preference.recall_targets)
    reviewing = review_outputs or review_below is not None or operating
    resampler = resampler_for(inferencer.pipeline, model.input_size)
    graph = _Graph(model, resampler, policy, reviewing).eval()
    exported = _trace(graph, _example(graph, 2, preference_inputs))
    _add_names(exported, model.classes)
    metadata = _describe(graph, preference_inputs)
    metadata["decoding"] = json.dumps(decoding_of(inferencer.pipeline).settings())
    onnx.helper.set_model_props(exported, metadata)
    content = exported.SerializeToString()
    _compare(content, graph, _example(graph, 3, preference_inputs))
    with writing(out) as partial:
        partial.write_bytes(content)
    return metadata


def _check_request(out: Path, preference: Request | None, as_inputs: bool) -> None:
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise UserError(f"{out} is not an .onnx file. Give a name such as model.onnx.")
    if as_inputs and preference is not None:
        raise UserError("the preference is either built in or an input. Ask for one of the two.")


def _example(graph: _Graph, count: int, preference_inputs: bool) -> dict[str, Tensor]:
    """Random inputs. Each ``count`` has its own image size, if the graph takes any."""
    random = torch.Generator().manual_seed(count)
    height, width = graph.model.input_size
    size = (height + 3 * count, width + 8 * count) if graph.resampler else (height, width)
    inputs = {"images": torch.randint(256, (count, *size, 3), generator=random, dtype=torch.uint8)}
    if preference_inputs:
        inputs["preference"] = torch.rand(3, generator=random)
        inputs["class_weights"] = torch.rand(len(graph.model.classes), generator=random) + 0.5
    return inputs


def _trace(graph: _Graph, inputs: dict[str, Tensor]) -> Any:
    axes = {0: "batch", 1: "height", 2: "width"} if graph.resampler else {0: "batch"}
    try:
        with _quiet(), torch.no_grad():
            # What the policy computes once and keeps must be real tensors, not traced ones.
            graph(**inputs)
            program: Any = torch.onnx.export(
                graph,
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=list(graph.outputs),
                dynamic_shapes=[axes if name == "images" else None for name in inputs],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(
            f"PyTorch cannot export this {type(graph.model.backbone).__name__}: "
            f"{first_line(error.__cause__ or error)}. Use the predict command, or another backbone."
        ) from error
    exported = program.model_proto
    # The exporter notes a stack trace on each node, with the paths of this computer.
    for part in (exported.graph, *exported.graph.node, *exported.graph.value_info):
        part.ClearField("metadata_props")
    return exported


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the exporter's remarks on its own internals, which a user cannot act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


def _add_names(exported: Any, classes: tuple[str, ...]) -> None:
    make, string = onnx.helper, onnx.TensorProto.STRING
    names = [name.encode(errors="backslashreplace") for name in classes]
    exported.graph.initializer.append(make.make_tensor("classes", string, [len(names)], names))
    exported.graph.node.append(make.make_node("Gather", ["classes", "labels"], ["names"]))
    exported.graph.output.insert(2, make.make_tensor_value_info("names", string, ["batch"]))


def _describe(graph: _Graph, preference_inputs: bool) -> dict[str, str]:
    (height, width), policy = graph.model.input_size, graph.policy
    size = "of any size" if graph.resampler else f"already resized and cropped to {height}x{width}"
    preference = "\n".join([*(policy.reading or ["All classes count alike."]), *policy.outlook])
    if preference_inputs:
        preference = "float32 inputs: preference (head, medium, tail), class_weights (one a class)"
    return {
        "classes": json.dumps(graph.model.classes),
        "images": f"uint8 RGB (batch, height, width, 3), {size}",
        "preference": preference,
    }


@torch.no_grad()
def _compare(content: bytes, graph: _Graph, inputs: dict[str, Tensor]) -> None:
    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        (scores,) = session.run(["scores"], {name: value.numpy() for name, value in inputs.items()})
    except Exception as error:  # onnxruntime's errors share no other base class.
        raise UserError(
            f"onnxruntime cannot run the exported model: {first_line(error)}. Upgrade it, or use "
            "the predict command."
        ) from error
    gap = np.abs(scores - graph(**inputs)[0].numpy()).max()
    if not gap <= TOLERANCE:
        raise UserError(
            f"the exported model's scores differ from PyTorch's by {gap:.3g}, so it was not "
            "written. Upgrade torch, onnxscript and onnxruntime, or use the predict command."
        )
