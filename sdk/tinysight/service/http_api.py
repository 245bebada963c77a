"""The HTTP routes. The event loop only moves bytes; each kind of work has a thread and a bounded queue."""

from __future__ import annotations

import asyncio
import time
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.exposition import choose_encoder

from tinysight.core.results import Reading
from tinysight.errors import CameraError, ImageError, OptionError, TinysightError
from tinysight.service import uploads
from tinysight.service.camera_worker import CameraWorker
from tinysight.service.config import UPLOAD_SOURCE
from tinysight.service.events import encode_json
from tinysight.service.http_access import RESPONSE_HEADERS, check_access
from tinysight.service.review import Observation, encode_jpeg
from tinysight.service.station import Station
from tinysight.service.work_queue import WorkQueue

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_STATIC_FILES = {
    "/": ("index.html", "text/html"),
    "/status.js": ("status.js", "text/javascript"),
    "/status.css": ("status.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}
_MAX_PENDING_TRIGGERS, _MAX_PENDING_VIEWS = 4, 8
_VIEW_SIDE = 960


class _Routes:
    def __init__(self, station: Station) -> None:
        self._station, self._config = station, station.config.http
        self._uploads = WorkQueue(self._config.max_pending_uploads)
        self._triggers = {name: WorkQueue(_MAX_PENDING_TRIGGERS) for name in station.cameras}
        self._views = WorkQueue(_MAX_PENDING_VIEWS + len(station.cameras))

    async def close(self, _: web.Application) -> None:
        for work_queue in (self._uploads, *self._triggers.values(), self._views):
            work_queue.close()

    @web.middleware
    async def handle_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check access, turn errors into JSON, and count the response."""
        try:
            check_access(request, self._config.token)
            response = await handler(request)
        except web.HTTPError as error:
            response = _build_json_response({"error": error.text}, error.status)
            for name in ("Allow", "Retry-After", "WWW-Authenticate"):
                if name in error.headers:
                    response.headers[name] = error.headers[name]
        except (ImageError, OptionError) as error:
            response = _build_json_response({"error": str(error)}, 400)
        except (CameraError, MemoryError) as error:
            response = _build_json_response({"error": str(error) or "The station is out of memory."}, 503)
        except TinysightError as error:
            response = _build_json_response({"error": str(error)}, 500)
        response.headers.update(RESPONSE_HEADERS)
        asyncio.get_running_loop().call_soon(self._station.metrics.count_response, response.status)
        return response

    async def read_upload(self, request: web.Request) -> web.Response:
        start_time, options = time.time(), uploads.parse_read_options(request)
        uploads.check_content_length(request)

        def read_image(image: bytes) -> tuple[Reading, web.Response]:
            uploads.check_pixel_count(image, self._config.max_upload_megapixels)
            reading = self._station.read_upload(image, **options)
            return reading, _build_json_response(reading.to_dict())

        with self._uploads.reserve_slot():  # Before the body arrives, which bounds the memory for bodies.
            image = await uploads.receive_image(request)
            reading, response = await self._uploads.submit(partial(read_image, image))
        # Deferred until the response has been written.
        observation = Observation(UPLOAD_SOURCE, image, reading, start_time)
        asyncio.get_running_loop().call_soon(self._station.record_observation, observation)
        return response

    async def trigger_camera(self, request: web.Request) -> web.Response:
        camera = self._find_camera(request)
        frame = camera.get_current_frame()  # Now: by its turn in the queue, the item may have moved on.
        with (work_queue := self._triggers[camera.name]).reserve_slot():
            event = await work_queue.submit(partial(self._station.trigger_camera, camera, frame))
        return _build_json_response(event)

    async def get_view(self, request: web.Request) -> web.Response:
        camera = self._find_camera(request)
        with self._views.reserve_slot():
            jpeg = await self._views.submit(lambda: encode_jpeg(camera.draw_view(), _VIEW_SIDE))
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def get_health(self, _: web.Request) -> web.Response:
        status = self._station.get_status()
        return _build_json_response(status, 503 if status["status"] == "failing" else 200)

    async def get_status(self, _: web.Request) -> web.Response:
        refusals = [refusal.summary for refusal in list(self._station.review.refusals)]
        return _build_json_response(self._station.get_status() | {"refusals": refusals})

    async def get_refusal_image(self, request: web.Request) -> web.Response:
        for refusal in list(self._station.review.refusals):
            if refusal.summary["id"] == request.match_info["id"]:
                jpeg = await self._views.submit(refusal.get_thumbnail)
                return web.Response(body=jpeg, content_type="image/jpeg")
        raise web.HTTPNotFound(text="That is not one of the latest refusals.")

    async def get_metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(
            body=encode(self._station.metrics.registry), headers={"Content-Type": content_type}
        )

    async def get_static_file(self, request: web.Request) -> web.Response:
        name, content_type = _STATIC_FILES[request.path]
        body = (_STATIC_DIRECTORY / name).read_bytes()
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    def _find_camera(self, request: web.Request) -> CameraWorker:
        cameras = self._station.cameras
        if camera := cameras.get(request.match_info["name"]):
            return camera
        raise web.HTTPNotFound(
            text=f"There is no such camera. The cameras are: {', '.join(cameras) or 'none'}."
        )


def create_application(station: Station) -> web.Application:
    """Return the aiohttp application that serves `station`.

    The status page gets its data from /status, /cameras/NAME/view.jpg and /refusals/ID.jpg. A request that
    finds its queue full gets 503 with Retry-After. A trigger on an untracked camera responds once its event
    is logged or, on a full disk, held in memory.
    """
    routes = _Routes(station)
    application = web.Application(
        middlewares=[routes.handle_request],
        client_max_size=round(1e6 * station.config.http.max_upload_megabytes),
        handler_args={"auto_decompress": False},
    )
    application.add_routes(
        [
            web.post("/read", routes.read_upload),
            web.post("/cameras/{name}/trigger", routes.trigger_camera),
            web.get("/cameras/{name}/view.jpg", routes.get_view),
            web.get("/refusals/{id}.jpg", routes.get_refusal_image),
            web.get("/health", routes.get_health),
            web.get("/status", routes.get_status),
            web.get("/metrics", routes.get_metrics),
            *(web.get(path, routes.get_static_file) for path in _STATIC_FILES),
        ]
    )
    application.on_cleanup.append(routes.close)
    return application


def _build_json_response(values: dict[str, Any], status: int = 200) -> web.Response:
    return web.Response(body=encode_json(values) + b"\n", status=status, content_type="application/json")
