"""The page, and the requests that its script makes. They are no part of the API."""

from secrets import token_urlsafe
from typing import Any

import torch
from fastapi import APIRouter, HTTPException, Request
from starlette.responses import HTMLResponse, Response

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.preference.rules_file import rules_text, to_plain
from mmpretrain_ipe.serving.gallery import for_browser
from mmpretrain_ipe.serving.photos import inspect
from mmpretrain_ipe.serving.pictures import PicturesRequest, correct, list_pictures
from mmpretrain_ipe.serving.responses import Json
from mmpretrain_ipe.serving.schemas import SteerRequest
from mmpretrain_ipe.serving.service import Service
from mmpretrain_ipe.serving.uploads import receiving
from mmpretrain_ipe.serving.wishes import Wish
from mmpretrain_ipe.steering.explanation import named_sets
from mmpretrain_ipe.visualization.page_data import class_data, option_for, outcome_data, page_data
from mmpretrain_ipe.visualization.summary import summarise
from mmpretrain_ipe.visualization.templates import BASE_SCRIPTS, SCORE_SCRIPTS, render

_POLICY = (
    "default-src 'none'; script-src 'nonce-{}'; style-src 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_SMALL, _LARGE = 320, 1400
_MOST_SETS = 12


class CurveRequest(SteerRequest):
    """The labels of a set of classes."""

    labels: list[int]


def page_routes(service: Service) -> APIRouter:
    """The routes behind the page."""
    router, gallery = APIRouter(), service.gallery

    @router.get("/")
    async def page() -> Response:
        nonce = token_urlsafe(16)
        html = await service.steering(_render, service, nonce)
        # A folder's name can hold bytes that are no text.
        content = html.encode(errors="replace")
        return HTMLResponse(content, headers={"Content-Security-Policy": _POLICY.format(nonce)})

    @router.get("/page/data")
    async def data() -> Response:
        return Json(await service.steering(_data, service))

    @router.post("/page/wish")
    async def wish(body: SteerRequest) -> Response:
        return Json(await service.steering(_wish, service, body.preference))

    @router.post("/page/curve")
    async def curve(body: CurveRequest) -> Response:
        return Json(await service.steering(_curve, service, body))

    @router.post("/page/default")
    async def save(body: SteerRequest) -> None:
        await service.steering(service.save, body.preference)

    @router.post("/page/pictures")
    async def pictures(body: PicturesRequest) -> Response:
        return Json(await service.steering(list_pictures, service, body))

    def checked(number: int) -> int:
        if number not in range(len(gallery.pictures)):
            raise HTTPException(404, f"there is no picture {number}.")
        return number

    @router.get("/page/pictures/{number}")
    def picture(number: int, large: bool = False) -> Response:
        source = gallery.pictures[checked(number)].image
        content, kind = for_browser(gallery.shrunk(source, _LARGE if large else _SMALL))
        return Response(content, media_type=kind)

    @router.post("/page/pictures/{number}/label/{label}")
    async def relabel(number: int, label: int) -> Response:
        return Json(await service.steering(correct, service, checked(number), label))

    @router.post("/page/photo")
    async def photo(request: Request, heat: bool = False) -> Response:
        async with receiving(request) as upload:
            if len(upload.files) > 1:
                raise UserError("the page sends one photo at a time. Use /predict for more.")
            return Json(await inspect(service, upload.files[0], upload.wish, heat))

    return router


def _render(service: Service, nonce: str) -> str:
    data, evidence = _data(service), service.evidence
    scores, effect = (SCORE_SCRIPTS, ["effect", "curve"]) if evidence else ((), [])
    pictures = ["pictures"] if service.gallery.pictures else []
    return render(
        "served.html",
        [*BASE_SCRIPTS, *scores, "wishes", *effect, *pictures, "photos", "served"],
        nonce,
        name=service.title,
        findings=evidence and evidence.findings,
        notes=service.notes,
        data=data,
    )


def _data(service: Service) -> dict[str, Any]:
    steerer, evidence = service.steerer, service.evidence
    data = class_data(steerer.classes, steerer.scoring.counts, steerer.index.other_names)
    if evidence:
        default = evidence.outcome(service.default_policy())
        data = page_data(evidence.findings) | {"points": summarise(evidence.findings, default)}
    return data | dict(
        has_default=steerer.default is not None or steerer.keep_prior,
        test_images=service.test_images,
        pictures=len(service.gallery.pictures),
        unfamiliar=evidence and int(evidence.findings.unfamiliar.sum()),
        suspects=len(service.suspects),
        corrections=len(service.gallery.corrections.rows),
    )


def _wish(service: Service, wish: Wish) -> dict[str, Any]:
    policy, evidence = service.policy(wish), service.evidence
    value = wish if isinstance(wish, str) else "rules.yaml"
    answer: dict[str, Any] = {}
    if evidence:
        answer = outcome_data(evidence.findings, evidence.outcome(policy), value, "")
        answer |= evidence.counts(policy, ())
    files = service.read_with if policy.preference.text else {}
    places = policy.scoring.places
    # Without its sentence, a vector is not corrected for the model again.
    rules = {**to_plain(policy.preference), "text": None, "vector": policy.vector.tolist()}
    return answer | dict(
        option="" if wish is None else option_for(value, files),
        reading=policy.reading,
        outlook=policy.outlook,
        rules=rules,
        rules_file=rules_text(policy.preference),
        sets=[sorted(places[name] for name in names) for names in named_sets(policy)[:_MOST_SETS]],
    )


def _curve(service: Service, request: CurveRequest) -> list[list[int]]:
    evidence = service.evidence
    labels = set(request.labels)
    mask = torch.tensor([label in labels for label in range(len(service.steerer.classes))])
    return evidence.curve(service.policy(request.preference), mask) if evidence else []
