"""Streams from a real RTSP server, mediamtx, on loopback."""

import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from itertools import pairwise

import cv2
import numpy as np
import pytest

from support.certificates import create_certificate
from support.dependencies import require_dependency
from support.processes import run_python
from support.waiting import wait_until
from tinysight.camera import Camera
from tinysight.errors import CameraError

PASSWORD = "Xyzzy@Plugh#1+"
STATIC_SOURCE = "color=red:s=64x48:r=20"
FRAME_COUNTER_SOURCE = "color=s=64x48:r=20,format=gray,geq=lum=N,format=yuvj420p"


class RtspServer:
    def __init__(self, directory):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.url = f"rtsp://viewer:{PASSWORD}@{self.address}/belt"
        self.directory = directory
        self.processes = []
        settings = dict.fromkeys(
            ["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"], False
        )
        settings |= {"rtspAddress": self.address, "rtspTransports": ["tcp"], "paths": {"belt": {}}}
        settings["authInternalUsers"] = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ]
        self.settings = settings

    def enable_tls(self):
        """Return an rtsps:// URL, and the path of the server's certificate."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        certificate_path, key_path = create_certificate(self.directory)
        self.settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{port}"}
        self.settings |= {"rtspServerCert": str(certificate_path), "rtspServerKey": str(key_path)}
        return f"rtsps://viewer:{PASSWORD}@localhost:{port}/belt", certificate_path

    def start(self, lavfi_source):
        (self.directory / "mediamtx.yml").write_text(json.dumps(self.settings))
        log_path = self.directory / "log"
        with log_path.open("w") as output:
            self.processes.append(
                subprocess.Popen(["mediamtx", "mediamtx.yml"], cwd=self.directory, stdout=output)
            )
        wait_until(lambda: self.address in log_path.read_text())
        codec_arguments = "-c:v libx264 -preset ultrafast -tune zerolatency -g 5 -qp 1 -threads 1"
        input_arguments = f"-re -f lavfi -i {lavfi_source} {codec_arguments}"
        output_arguments = f"-f rtsp -rtsp_transport tcp rtsp://{self.address}/belt"
        self.processes.append(
            subprocess.Popen(f"ffmpeg -nostdin -v quiet {input_arguments} {output_arguments}".split())
        )
        wait_until(lambda: "is publishing" in log_path.read_text())

    def stop(self):
        while self.processes:
            process = self.processes.pop()
            process.kill()
            process.wait()


@pytest.fixture
def server(tmp_path, monkeypatch):
    for program in ("mediamtx", "ffmpeg"):
        require_dependency(shutil.which(program), program)
    monkeypatch.delenv("OPENCV_FFMPEG_LOGLEVEL", raising=False)
    server = RtspServer(tmp_path)
    yield server
    server.stop()


@pytest.mark.parametrize("uses_tunnel", [False, True])
def test_rtsps_opens_only_with_a_trusted_certificate(server, monkeypatch, tmp_path_factory, uses_tunnel):
    url, certificate_path = server.enable_tls()
    server.start(STATIC_SOURCE)
    # A camera sets these for the whole process.
    monkeypatch.setenv("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_flags;prefer_tcp")
    monkeypatch.setenv("SSL_CERT_FILE", str(create_certificate(tmp_path_factory.mktemp("other"))[0]))
    if uses_tunnel:
        monkeypatch.setattr("tinysight.camera.sources.can_verify_rtsps", lambda: False)
    with pytest.raises(CameraError, match="certificate is not trusted"):
        Camera(url)
    assert "is reading" not in (server.directory / "log").read_text()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
    with Camera(url) as camera:
        assert [next(camera)[0, 0].argmax() for _ in range(10)] == [2] * 10


def test_stream_reconnects_after_a_server_restart(server, caplog, capfd):
    caplog.set_level(logging.INFO)
    server.start(STATIC_SOURCE)
    with Camera(server.url, give_up_after=60) as camera:
        assert (camera.live, camera.fps) == (True, 20)
        frames = [next(camera) for _ in range(10)]
        assert frames[0][0, 0].argmax() == 2
        assert any(np.array_equal(*pair) for pair in pairwise(frames))
        assert not caplog.records  # A static scene is not a freeze.
        server.stop()
        restart_timer = threading.Timer(0.6, server.start, [STATIC_SOURCE.replace("red", "blue")])
        restart_timer.start()
        next(frame for frame in camera if frame[0, 0].argmax() == 0)
        restart_timer.join()
    assert "Lost" in caplog.text
    assert "Reconnected" in caplog.text
    assert "Xyzzy" not in caplog.text + repr(camera) + capfd.readouterr().err


def test_stalled_stream_times_out(server):
    server.start(STATIC_SOURCE)
    with Camera(server.url, timeout=2, give_up_after=0) as camera:
        server.processes[0].send_signal(signal.SIGSTOP)
        with pytest.raises(CameraError, match="Gave up on rtsp://"):
            for _ in camera:
                pass


def test_slow_consumer_skips_frames(server):
    server.start(FRAME_COUNTER_SOURCE)
    with Camera(server.url) as camera:
        first_level = int(next(camera)[0, 0, 0])
        time.sleep(1)
        assert next(camera)[0, 0, 0] > first_level + 3


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://viewer:Xyzzy@Plugh/?@{}/belt",
        "rtsp://{}/belt?password=Xyzzy@Plugh",
        "rtps://viewer:Xyzzy@{}/belt",
        "rtsp:/viewer:Xyzzy@{}/belt",
    ],
)
def test_failure_prints_no_password_even_with_debug_logs(server, url):
    server.start(STATIC_SOURCE)
    program = "import sys; from tinysight.camera import Camera; Camera(sys.argv[1])"
    debug_environment = {
        "OPENCV_LOG_LEVEL": "DEBUG",
        "OPENCV_VIDEOIO_DEBUG": "1",
        "OPENCV_FFMPEG_LOGLEVEL": "56",
    }
    command = [sys.executable, "-c", program, url.format(server.address)]
    result = subprocess.run(
        command, env=os.environ | debug_environment, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    assert "***" in result.stderr
    assert not any(secret in result.stdout + result.stderr for secret in ("Xyzzy", "Plugh"))


def test_password_is_not_logged_after_the_program_has_opened_a_capture(server):
    server.start(STATIC_SOURCE)
    program = """
import sys, cv2
cv2.VideoCapture(sys.argv[1], cv2.CAP_FFMPEG)
from tinysight.camera import Camera
Camera(sys.argv[2])
"""
    urls = [f"rtsp://{server.address}/belt", f"rtsp://viewer:Xyzzy@{server.address}/Plugh?key=Xyzzy"]
    result = run_python(program, *urls, env=os.environ | {"OPENCV_FFMPEG_LOGLEVEL": "56"}, timeout=120)
    assert "Check the path and the credentials" in result.stderr
    assert not any(secret in result.stdout + result.stderr for secret in ("Xyzzy", "Plugh"))


@pytest.mark.skipif(tuple(map(int, cv2.__version__.split(".")[:2])) < (4, 8), reason="needs OpenCV 4.8")
def test_silent_servers_do_not_block_a_healthy_one(server):
    server.start(STATIC_SOURCE)
    program = """
import os, socket, sys, threading
from tinysight.camera import Camera
listener = socket.create_server(("127.0.0.1", 0))
connections = []
for _ in range(2):
    url = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/belt"
    threading.Thread(target=Camera, args=[url], kwargs={"timeout": 3600}, daemon=True).start()
    connections.append(listener.accept())
print(next(Camera(sys.argv[1], timeout=30)).shape, flush=True)
os._exit(0)
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENCV_")}
    assert run_python(program, server.url, env=environment, timeout=120).stdout == "(48, 64, 3)\n"
