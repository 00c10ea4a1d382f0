"""Receives a file. An upload's other steps are ordinary commands."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Annotated

from anyio import open_file, to_thread
from fastapi import APIRouter, Query, Request

from guzzle_magic.errors import UsageError
from guzzle_magic.frontends.rest.access import CallersSession, needs
from guzzle_magic.frontends.rest.bodies import merged
from guzzle_magic.frontends.rest.replies import Reply
from guzzle_magic.frontends.rest.service import Service
from guzzle_magic.orchestration.uploads.template import read_template

PREFIX = "/api/uploads"
_FILE_BODY = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


def upload_route(service: Service) -> APIRouter:
    router, options = APIRouter(prefix=PREFIX, tags=["Uploads"]), needs("operator")
    options["openapi_extra"]["requestBody"] = _FILE_BODY

    @router.put("/{template}/{file_name}", **options)
    async def upload(
        template: str,
        file_name: str,
        request: Request,
        session: CallersSession,
        again: Annotated[bool, Query(description="Accept content that has been uploaded before.")] = False,
        adds: Annotated[bool, Query(description="Its rows are new, and correct no earlier upload.")] = False,
        replaces: Annotated[str | None, Query(description="The upload whose rows it takes the place of.")] = None,
    ) -> Reply:
        """The body is the file itself. Further query parameters, such as environment, are the job's."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise UsageError("The body must be the file itself, not a form.", cure="With curl, use -T FILE.")
        answer = {"again": again, "adds": adds, "replaces": replaces}
        given = merged(*({name: value} for name, value in request.query_params.multi_items() if name not in answer))
        limits = await to_thread.run_sync(lambda: read_template(session.home, template))
        limits.require_size(int(request.headers.get("content-length", 0)))
        with tempfile.TemporaryDirectory(prefix="guzzle-upload-") as folder:
            path, size = Path(folder, "body"), 0
            async with await open_file(path, "wb") as file:
                async for chunk in request.stream():
                    limits.require_size(size := size + len(chunk))
                    await file.write(chunk)
            placed = {"template": template, "file": str(path), "file_name": file_name, **answer}
            return Reply((await service.call(session, "upload add", placed, given)).to_json())

    return router
