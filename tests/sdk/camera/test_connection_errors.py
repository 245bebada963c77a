"""TLS, and the causes that an error gives for a stream that does not open. All servers are on loopback."""

import functools
import http.server
import os
import socket
import ssl
import threading

import pytest
from envelopes import write_video

from support.certificates import create_certificate
from support.processes import run_python
from tinysight.camera import Camera
from tinysight.camera.diagnosis import diagnose_open_failure
from tinysight.camera.ffmpeg import configure_network_capture
from tinysight.errors import CameraError


@pytest.fixture
def https_server(tmp_path):
    """Yield the URL of a video, and the path of the server's certificate."""
    write_video(tmp_path / "belt.avi", ["560037"], (320, 180), frames_per_item=3)
    certificate_path, key_path = create_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, key_path)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"https://localhost:{server.server_port}/belt.avi", certificate_path
        server.shutdown()


def test_https_trusts_the_system_certificates_without_environment_variables(https_server):
    program = """
import ssl, sys
from tinysight.camera import Camera
system_paths = ssl.get_default_verify_paths()._replace(cafile=sys.argv[2])
ssl.get_default_verify_paths = lambda: system_paths
print(next(Camera(sys.argv[1], timeout=30)).shape)
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SSL_CERT")}
    result = run_python(program, *https_server, env=environment, timeout=120)
    assert result.stdout == "(180, 320, 3)\n", result.stderr


def test_verification_is_added_to_the_users_capture_options(monkeypatch):
    monkeypatch.setenv("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;udp")
    monkeypatch.setenv("SSL_CERT_FILE", "/etc/site.pem")
    for _ in range(2):
        configure_network_capture()
        options = os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"]
        assert options == "rtsp_transport;udp|tls_verify;1|ca_file;/etc/site.pem"


def test_stream_with_an_untrusted_certificate_does_not_open(https_server):
    with pytest.raises(CameraError, match="certificate is not trusted"):
        Camera(https_server[0], timeout=30)


def test_untrusted_certificate_is_named_as_the_cause(https_server):
    cause, remedy = diagnose_open_failure(https_server[0], 30)
    assert "certificate is not trusted (self" in cause
    assert "SSL_CERT_FILE" in remedy


def test_refused_connection_is_named_and_the_path_is_not(capfd):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(CameraError, match="Connection refused") as error:
            Camera(f"rtsp://127.0.0.1:{reserved.getsockname()[1]}/Xyzzy")
    assert "Xyzzy" not in str(error.value) + "".join(capfd.readouterr())


def test_malformed_port_is_named_without_its_value():
    assert diagnose_open_failure("rtsp://127.0.0.1:Xyzzy/belt", 1)[0] == "its host or port is malformed"
