"""The HTTP API."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from mmpretrain_ipe import __version__
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.preference.rules_file import to_plain
from mmpretrain_ipe.serving import schemas
from mmpretrain_ipe.serving.access import Access
from mmpretrain_ipe.serving.limits import Admission
from mmpretrain_ipe.serving.page import page_routes
from mmpretrain_ipe.serving.responses import Json, refusal
from mmpretrain_ipe.serving.service import Service
from mmpretrain_ipe.serving.uploads import receiving
from mmpretrain_ipe.serving.wishes import Wish
from mmpretrain_ipe.steering.explanation import named_sets

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Refusal, "description": cause}
    for status, cause in {
        413: "The request is over a limit of size.",
        422: "The preference or the request is refused.",
        503: "The queue is full.",
    }.items()
}
_UPLOAD = {"required": True, "content": {"multipart/form-data": {"schema": schemas.UPLOAD_FORM}}}


def create_app(service: Service, token: str | None = None) -> FastAPI:
    """Build the API and the page. Without a token, they answer only to loopback's names."""
    # FastAPI's own documentation pages would load their scripts from another site.
    app = FastAPI(title="mmpretrain_ipe", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Admission)
    app.add_middleware(Access, token=token)
    for kind in (UserError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)

    @app.post(
        "/predict",
        response_model=schemas.Predictions,
        responses=_REFUSALS,
        openapi_extra={"requestBody": _UPLOAD},
    )
    async def predict(request: Request) -> Response:
        """Classify images under a preference. An image that cannot be read gets its own error."""
        if request.query_params:
            raise UserError("/predict takes no query. Send the preference as a field of the form.")
        async with receiving(request) as upload:
            results = await service.predict(upload.files, upload.wish)
        for result, name in zip(results, upload.names, strict=True):
            scores = result["pred_scores"]
            result.update(path=name, pred_scores=None if scores is None else scores.tolist())
        return Json({"results": results})

    @app.post("/steer", response_model=schemas.Steering, responses=_REFUSALS)
    async def steer(body: schemas.SteerRequest) -> Response:
        """Read a preference and say what it does. It changes nothing for other requests."""
        return Json(await service.steering(_steer, service, body.preference))

    @app.get("/classes")
    async def classes() -> list[str]:
        """The class names, in the order of `pred_scores`."""
        return list(service.steerer.classes)

    @app.get("/health")
    async def health() -> schemas.Health:
        """Answer at once, also while the queue is full."""
        return schemas.Health(version=__version__)

    app.include_router(page_routes(service), include_in_schema=False)
    if token is not None:
        description = app.openapi()
        description["components"]["securitySchemes"] = {"token": dict(type="http", scheme="bearer")}
        description["security"] = [{"token": []}]
    return app


def _steer(service: Service, wish: Wish) -> dict[str, Any]:
    policy, evidence = service.policy(wish), service.evidence
    return dict(
        reading=policy.reading,
        outlook=policy.outlook,
        preference=to_plain(policy.preference),
        counts=evidence and evidence.counts(policy, named_sets(policy)),
    )


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        place = next((part for part in problem["loc"][1:] if isinstance(part, str)), "the body")
        advice = 'Send JSON such as {"preference": "favour the rare classes"}, as application/json.'
        return refusal(422, f"{place}: {problem['msg'].lower()}. {advice}")
    return refusal(422, str(error))
