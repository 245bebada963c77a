"""The process-wide settings of OpenCV's FFmpeg backend."""

from __future__ import annotations

import ctypes
import os
import re
import ssl
from contextlib import suppress
from pathlib import Path

import cv2

_AV_LOG_QUIET = -8
_MIN_RTSPS_AVFORMAT_VERSION = 63
# Setting the variable replaces OpenCV's default options.
_OPTIONS_VARIABLE, _DEFAULT_OPTIONS = "OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_flags;prefer_tcp"


def suppress_ffmpeg_log() -> None:
    """FFmpeg writes URLs directly to stderr, where Python cannot redact them. Call this before every open."""
    # OpenCV 4.10 and later read the variable only at the first open in the process.
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = str(_AV_LOG_QUIET)
    # That open may have been the caller's own. On Windows, OpenCV does not expose FFmpeg's symbols.
    with suppress(AttributeError, OSError):
        ctypes.CDLL(getattr(cv2, "_native", cv2).__file__).av_log_set_level(_AV_LOG_QUIET)


def configure_network_capture() -> None:
    """Prepare OpenCV to open stream URLs: without logging them, concurrently, and with the system's CAs."""
    suppress_ffmpeg_log()
    # setLogLevel moved between OpenCV releases, and early 4.5 does not have it.
    logging_module = getattr(cv2.utils, "logging", cv2)
    if hasattr(logging_module, "setLogLevel"):
        logging_module.setLogLevel(0)
    # Otherwise OpenCV holds one global lock during each open, so a silent server delays all the others.
    os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")
    # The OpenSSL in pip's OpenCV looks for CA certificates in its own build directory.
    default_paths = ssl.get_default_verify_paths()
    for name, path in (("SSL_CERT_FILE", default_paths.cafile), ("SSL_CERT_DIR", default_paths.capath)):
        if path:
            os.environ.setdefault(name, path)
    _require_certificate_verification()


def can_verify_rtsps() -> bool:
    """Older FFmpeg builds pass no TLS option from RTSP to the connection, and accept any certificate."""
    match = re.search(r"avformat:\s+YES \((\d+)", cv2.getBuildInformation())
    return match is not None and int(match[1]) >= _MIN_RTSPS_AVFORMAT_VERSION


def _require_certificate_verification() -> None:
    """Older FFmpeg builds, such as Debian Bookworm's, accept any certificate by default."""
    pairs = os.environ.get(_OPTIONS_VARIABLE, _DEFAULT_OPTIONS).split("|")
    options = dict(pair.partition(";")[::2] for pair in pairs if pair)
    options.setdefault("tls_verify", "1")
    if path := os.environ.get("SSL_CERT_FILE"):  # GnuTLS does not read that variable.
        options["ca_file"] = Path(path).as_posix()
    os.environ[_OPTIONS_VARIABLE] = "|".join(map(";".join, options.items()))
