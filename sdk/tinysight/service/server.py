"""Runs a station and its HTTP server until a signal stops them."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
from contextlib import closing
from pathlib import Path

from aiohttp import web

from tinysight.errors import OptionError
from tinysight.service.config import read_config
from tinysight.service.http_api import create_application
from tinysight.service.station import Station

_logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_SECONDS = 2.0


def run_station(config_path: Path) -> None:
    """Serve until SIGINT or SIGTERM, then report the items in view and return. Call it on the main thread.

    Raises:
        OSError: A file cannot be opened.
        TinysightError: A setting or the model is invalid, or the address is not available.
    """
    with closing(Station(read_config(config_path), config_path.absolute().parent)) as station:
        asyncio.run(_serve_until_signal(station))


async def _serve_until_signal(station: Station) -> None:
    signals: list[int] = []
    # The handlers stay, so that a second signal cannot interrupt the writing of the last events.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda number, _: signals.append(number))
    config = station.config.http
    runner = web.AppRunner(
        create_application(station), access_log=None, shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, config.host, config.port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise OptionError(
                f"Cannot listen on {config.host}:{config.port}: {cause}. Change http.host or http.port."
            ) from None
        station.start()
        host = f"[{config.host}]" if ":" in config.host else config.host
        _logger.info(
            "Serving %s at http://%s:%d/. The events are in %s.",
            *(station.readers.reader.model_id, host, runner.addresses[0][1], station.config.output_directory),
        )
        while not signals:  # Polled, because a signal that another thread receives does not wake the loop.
            await asyncio.sleep(0.1)
    finally:
        await runner.cleanup()
