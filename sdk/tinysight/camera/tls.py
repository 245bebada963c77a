"""Verified TLS connections, and a loopback tunnel for FFmpeg builds that cannot verify an RTSPS server."""

from __future__ import annotations

import select
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
_POLL_SECONDS, _CHUNK_BYTES = 0.2, 1 << 16


def connect_to_host(url: str, timeout: float) -> socket.socket:
    """Connect to the host of the escaped `url`, and verify its certificate if the scheme uses TLS.

    Raises:
        OSError: The connection or the TLS handshake failed.
        ValueError: The host or the port is malformed.
    """
    parts = urlsplit(url)
    if not parts.hostname:
        raise ValueError("the URL has no host")
    connection = socket.create_connection(
        (parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]), timeout
    )
    if parts.scheme in ("rtsps", "https"):
        return ssl.create_default_context().wrap_socket(connection, server_hostname=parts.hostname)
    return connection


@contextmanager
def open_rtsp_tunnel(url: str, timeout: float) -> Iterator[str]:
    """Yield a loopback rtsp:// URL whose one connection is relayed to the rtsps:// `url`.

    It raises what `connect_to_host` does.
    """
    is_closing = threading.Event()
    with connect_to_host(url, timeout) as server, socket.create_server(("127.0.0.1", 0)) as listener:
        parts = urlsplit(url)
        userinfo = "".join(parts.netloc.rpartition("@")[:2])
        address = f"{userinfo}127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=_relay_bytes, args=(listener, server, is_closing), daemon=True)
        thread.start()
        try:
            yield parts._replace(scheme="rtsp", netloc=address).geturl()
        finally:
            is_closing.set()
            thread.join()


def _relay_bytes(listener: socket.socket, server: socket.socket, is_closing: threading.Event) -> None:
    """One thread serves both directions, because a TLS socket is not thread-safe."""
    while not select.select([listener], [], [], _POLL_SECONDS)[0]:
        if is_closing.is_set():
            return
    with suppress(OSError), listener.accept()[0] as client:
        client.settimeout(server.gettimeout())
        while not is_closing.is_set():
            # A chunk holds a whole TLS record, so none stays buffered where `select` cannot see it.
            for source in select.select([client, server], [], [], _POLL_SECONDS)[0]:
                # A record without application data, such as a session ticket, must not block the relay.
                server.setblocking(False)
                try:
                    chunk = source.recv(_CHUNK_BYTES)
                except ssl.SSLWantReadError:
                    continue
                if not chunk:
                    return
                server.settimeout(client.gettimeout())
                (server if source is client else client).sendall(chunk)
