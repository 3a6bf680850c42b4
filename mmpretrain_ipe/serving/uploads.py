"""The images and the preference of a multipart request."""

import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.serving.limits import MAX_IMAGES, MAX_TEXT_BYTES
from mmpretrain_ipe.serving.wishes import Wish, wish_from_file, wish_from_text


@dataclass(frozen=True)
class Upload:
    """What a client sent.

    Attributes:
        names: The client's file names, which are only ever given back to it.
        files: Where the images lie until the request is answered.
    """

    names: list[str]
    files: list[str]
    wish: Wish


@asynccontextmanager
async def receiving(request: Request) -> AsyncIterator[Upload]:
    """Put the images into numbered files, so that they are decoded just as by ``predict``."""
    too_many = HTTPException(413, f"the limit is {MAX_IMAGES} images a request. Send fewer.")
    try:
        form = await request.form(max_files=MAX_IMAGES + 1, max_fields=8)
    except HTTPException as error:
        raise too_many if error.detail.startswith("Too many files") else error from None
    try:
        if odd := set(form) - {"images", "preference"}:
            raise UserError(f"there is no field {min(odd)}. Send images and preference.")
        images = [part for part in form.getlist("images") if isinstance(part, UploadFile)]
        if not images or len(images) < len(form.getlist("images")):
            raise UserError(
                "images must be uploaded files, as from curl -F images=@photo.jpg. A request "
                "cannot name a file on the server."
            )
        if len(images) > MAX_IMAGES:
            raise too_many
        wish = await _wish(form.getlist("preference"))
        with TemporaryDirectory(prefix="mmpretrain_ipe_") as folder:
            files = await run_in_threadpool(_store, images, Path(folder))
            yield Upload([image.filename or "" for image in images], files, wish)
    finally:
        await form.close()


async def _wish(parts: Sequence[str | UploadFile]) -> Wish:
    if len(parts) > 1:
        raise UserError(f"there are {len(parts)} preferences. Give one, which may have many rules.")
    if not parts or isinstance(parts[0], str):
        return wish_from_text(str(parts[0]) if parts else "")
    if (parts[0].size or 0) > MAX_TEXT_BYTES:
        raise HTTPException(
            413, f"the rules file is over the limit of {MAX_TEXT_BYTES / 1e6:g} MB."
        )
    return await run_in_threadpool(wish_from_file, await parts[0].read())


def _store(images: Sequence[UploadFile], folder: Path) -> list[str]:
    files = [folder / str(number) for number in range(len(images))]
    for image, path in zip(images, files, strict=True):
        with path.open("wb") as file:
            shutil.copyfileobj(image.file, file)
    return list(map(str, files))
