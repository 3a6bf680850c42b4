"""The server: images a second beside the inferencer's, the wait for a wish, and its memory.

These depend on sizes alone, so the weights are random, and the features are noise around a
direction for each class. The clients run on the same cores, in another process.
"""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import torch
import urllib3
from torch import Tensor

from mmpretrain_ipe.apis.configs import load_config
from mmpretrain_ipe.apis.inferencer import IPEInferencer
from mmpretrain_ipe.datasets.sources import Split
from mmpretrain_ipe.engine.assembly import build_classifier, without_starting_weights
from mmpretrain_ipe.engine.backbone_inputs import with_backbone_inputs
from mmpretrain_ipe.engine.calibration import calibrate, held_out, new_steerer
from mmpretrain_ipe.engine.checkpoint import pack, write_checkpoint
from mmpretrain_ipe.experiments.benchmark.clients import CLIENTS, post, time_clients
from mmpretrain_ipe.experiments.benchmark.streaming import write_photos
from mmpretrain_ipe.experiments.benchmark.suite import Figures
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.serving.app import create_app
from mmpretrain_ipe.serving.server import running
from mmpretrain_ipe.serving.service import Service

_CLASSES = 100
_PREFERENCES = ("1,1,1", "1,2,5", "5,2,1")
_SENTENCES = (
    "Never miss the rare ones.",
    "Favour the frequent classes.",
    "Never miss species 70.",
    "Catch 90% of species 12.",
    "Fewer false alarms for species 3.",
)
Clients = Callable[[Sequence[str], int, Sequence[str]], float]


def _examples(model: IPEClassifier, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Features and labels, of which the model gets about two in three right."""
    labels = torch.arange(count).remainder(len(model.classes)).sort().values
    shape = model.encode(torch.zeros(1, 3, *model.input_size)).shape[1:]
    directions = model.head.weight.detach().cpu()[0, labels]
    directions = directions[:, None] if len(shape) > 1 else directions  # One for all experts.
    noise = torch.randn(count, *shape, generator=torch.Generator().manual_seed(seed))
    return 3 * directions + noise, labels


def write_untrained(config_name: str, path: Path, classes: int, images: int) -> Path:
    """Save a shipped config's model of ``species 0`` and so on, with held-out ``images``."""
    config = with_backbone_inputs(load_config(config_name)).to_dict()
    config["model"] = without_starting_weights(config["model"])
    side = config["test_dataloader"]["dataset"]["pipeline"][0]["size"]
    facts = dict(
        classes=[f"species {number}" for number in range(classes)],
        class_counts=(500 * 100 ** -torch.linspace(0, 1, classes)).long().tolist(),
        input_size=(side, side),
    )
    model = build_classifier(config["model"], facts).eval()
    model.head.start_from(model.head.weight[0].detach().clone())
    steerer = new_steerer(model)
    calibrate(steerer, held_out(model, *_examples(model, images, seed=0)), anchors=False)
    write_checkpoint(pack(model, steerer, config, np.zeros(0)), path)
    return path


@contextmanager
def _serving(service: Service) -> Iterator[tuple[str, Clients]]:
    with (
        closing(service),
        running(create_app(service)) as url,
        ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool,
    ):
        yield url, lambda *arguments: pool.submit(time_clients, url, *arguments).result()


def time_throughput(
    config_name: str, photo: tuple[int, int], images: int, rounds: int = 3
) -> Figures:
    """Give medians of rounds in which the inferencer and the clients take turns."""
    with TemporaryDirectory() as name:
        checkpoint = write_untrained(config_name, Path(name, "model.pth"), _CLASSES, 1000)
        photos = write_photos(Path(name), *photo)
        # The inferencer would recognise a file that it has seen, so each gets other last bytes.
        files = [str(Path(name, f"copy {number}.jpg")) for number in range(images)]
        for number, file in enumerate(files):
            Path(file).write_bytes(Path(photos[number % len(photos)]).read_bytes() + file.encode())

        def inferencer_rate() -> float:
            inferencer = IPEInferencer(checkpoint, verbose=False)
            inferencer(photos[:CLIENTS])
            start = time.perf_counter()
            inferencer(files)
            return images / (time.perf_counter() - start)

        with _serving(Service(checkpoint, with_data=False)) as (_, clients):
            clients(photos, 1, _PREFERENCES)
            rates = [
                [inferencer_rate(), *(clients(files, each, _PREFERENCES) for each in (1, 16))]
                for _ in range(rounds)
            ]
    direct, single, several = map(statistics.median, zip(*rates, strict=True))
    return {
        "inferencer (images/s)": direct,
        f"{CLIENTS} clients, 1 image a request (images/s)": single,
        "  as a share of the inferencer's": single / direct,
        f"{CLIENTS} clients, 16 images a request (images/s)": several,
        "  as a share of the inferencer's, too": several / direct,
    }


def time_wishes(images: int = 10_000) -> Figures:
    """Time the three requests with which the page answers a sentence, for a model of own data."""

    class WithRandomImages(Service):
        def _read_test_images(self, data: str | Path | None) -> Split:
            self._features, labels = _examples(self.inferencer.model, images, seed=1)
            return Split([f"{number}.jpg" for number in range(images)], labels.numpy())

    with TemporaryDirectory() as name:
        path = write_untrained("ipe/own_data", Path(name, "model.pth"), _CLASSES, images)
        service, seconds, pool = WithRandomImages(path), [], urllib3.PoolManager()
        service.warm_up()
        with _serving(service) as (url, _):
            for sentence in ("1,1,1", *_SENTENCES):  # The page opens with the first.
                wish, start = {"preference": sentence}, time.perf_counter()
                post(pool, f"{url}page/wish", json=wish)
                post(pool, f"{url}page/curve", json={**wish, "labels": [12]})
                post(pool, f"{url}page/pictures", json={**wish, "kind": "mistakes"})
                seconds.append(time.perf_counter() - start)
    return {
        f"new sentence, {images} images, median (s)": statistics.median(seconds[1:]),
        f"new sentence, {images} images, slowest (s)": max(seconds[1:]),
    }


def track_memory(requests: int = 10_000) -> Figures:
    """Give the resident memory along the way. Every tenth request brings a new preference."""
    figures, step = {}, requests // 5
    with TemporaryDirectory() as name:
        path = write_untrained("ipe/resnet20_digitslt", Path(name, "model.pth"), _CLASSES, 1000)
        photos = write_photos(Path(name), 64, 64)
        with _serving(Service(path, with_data=False)) as (_, clients):
            for done in range(0, requests, step):
                numbers = range(done, done + step)
                files = [photos[number % len(photos)] for number in numbers]
                clients(files, 1, [f"1,1,{1 + number // 10 / 100}" for number in numbers])
                resident = psutil.Process().memory_info().rss
                figures[f"memory after {done + step} requests (MB)"] = resident / 1e6
    return figures


#: The parts of ``tools/benchmark.py``.
PARTS: dict[str, Callable[[], Figures]] = {
    "serving": partial(time_throughput, "ipe/own_data", (500, 375), 256),
    "serving-small": partial(time_throughput, "ipe/resnet32_cifar100lt", (64, 64), 2048),
    "wishes": time_wishes,
    "serving-memory": track_memory,
}
