import shutil
from contextlib import closing, contextmanager
from functools import partial
from io import BytesIO
from types import SimpleNamespace

import pytest
import urllib3
from PIL import Image
from sklearn.datasets import load_digits

from mmpretrain_ipe.serving.app import create_app
from mmpretrain_ipe.serving.server import running
from mmpretrain_ipe.serving.service import Service


@contextmanager
def _serving(service, token=None):
    pool = urllib3.PoolManager(maxsize=16, retries=False)
    with running(create_app(service, token)) as url:

        def request(method, path, **options):
            return pool.request(method, url + path, **options)

        def predict(*contents, **fields):
            images = [("images", (f"{n}.png", content)) for n, content in enumerate(contents)]
            return request("POST", "predict", fields=[*images, *fields.items()])

        get, post = partial(request, "GET"), partial(request, "POST")
        yield SimpleNamespace(url=url, service=service, get=get, post=post, predict=predict)


@pytest.fixture(scope="session")
def serving():
    """Serve a Service, giving ``.url``, ``.service``, ``.get``, ``.post`` and ``.predict``."""
    return _serving


@pytest.fixture(scope="session")
def server(digits, tmp_path_factory):
    """The digits model, with a group of classes. Tests must leave it as they found it."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "names.csv").write_text("class,group\n8,loops\n9,loops\n")
    service = Service(shutil.copy(digits.checkpoint, folder), names=folder / "names.csv")
    with closing(service), _serving(service) as served:
        yield served


@pytest.fixture(scope="session")
def pngs():
    """The last 40 digits as files' bytes."""

    def encode(pixels):
        buffer = BytesIO()
        Image.fromarray((pixels * 255 / 16).round().astype("uint8")).save(buffer, "png")
        return buffer.getvalue()

    return [encode(pixels) for pixels in load_digits().images[-40:]]
