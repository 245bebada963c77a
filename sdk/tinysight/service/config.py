"""The station's TOML file. The field names are its keys, which docs/serving.md describes."""

from __future__ import annotations

import ipaddress
import os
import re
import socket
import sys
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from tinysight.camera.camera import DEFAULT_TIMEOUT_SECONDS, validate_options
from tinysight.camera.sources import CaptureMode, create_source
from tinysight.errors import DataError, OptionError
from tinysight.io.text_files import read_text
from tinysight.service.toml_schema import parse_table, resolve_path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

UPLOAD_SOURCE = "upload"
"""Takes the place of a camera's name in metrics, for posted images."""

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_NAME_RULE = "use up to 64 ASCII letters, digits, dots, hyphens and underscores"
_TOKEN = re.compile(r"[!-~]{16,}")
_MAX_FILE_BYTES = 1 << 20


def _bounded(default: Any, minimum: float, maximum: float) -> Any:
    return field(default=default, metadata={"range": (minimum, maximum)})


@dataclass(frozen=True)
class ReaderConfig:
    """The arguments of `load`, or with `country` those of `AddressReader`."""

    model: str | list[str] | None = None
    country: str | None = None
    directory: Path | None = None
    pattern: str | None = None
    lexicon: Path | list[str] | None = None
    validator: str | None = None
    rotations: list[int] | None = None
    max_error: float | None = None
    threshold: float | None = None
    device: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if not (self.model or self.country):
            raise DataError('reader.model is missing. Set model = "latin-number", or country = "IN".')
        if self.directory and not self.country:
            raise DataError("reader.directory needs reader.country. For a list of codes, set reader.lexicon.")
        for key in ("pattern", "lexicon", "validator"):
            if self.country and getattr(self, key) is not None:
                raise DataError(
                    f"reader.{key} cannot be combined with reader.country, which defines the codes."
                )


@dataclass(frozen=True)
class CameraConfig:
    """The arguments of `Camera`, and how its frames are read."""

    source: int | str = field(repr=False)
    width: int | None = None
    height: int | None = None
    fps: float | None = None
    focus_distance: float | None = None
    exposure_time: float | None = None
    gain: float | None = None
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    roi: list[int] | None = None
    track: bool = True

    @property
    def capture_mode(self) -> CaptureMode:
        return CaptureMode(*(getattr(self, name) for name in CaptureMode._fields))


@dataclass(frozen=True)
class LogConfig:
    max_megabytes: float = _bounded(1000, 0.1, 1_000_000)


@dataclass(frozen=True)
class MqttConfig:
    host: str = field(repr=False)
    port: int | None = _bounded(None, 1, 65535)
    topic: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: bool = False
    ca_file: Path | None = None
    max_queue_megabytes: float = _bounded(100, 0.01, 100_000)

    def __post_init__(self) -> None:
        if re.search(r"[/@\s]", self.host) or self.host.count(":") == 1:
            raise DataError(
                "mqtt.host must be only a host name or an IP address. Set port and tls separately."
            )
        if self.topic and re.search(r"[#+]|^\$", self.topic):
            raise DataError(f"mqtt.topic is {self.topic!r}, but must not have + or #, or start with $.")
        if self.password and not self.username:
            raise DataError("mqtt.password needs mqtt.username.")
        if self.ca_file and not self.tls:
            raise DataError("mqtt.ca_file needs tls = true.")


@dataclass(frozen=True)
class HttpConfig:
    host: str = "127.0.0.1"
    port: int = _bounded(8600, 0, 65535)
    token: str | None = field(default=None, repr=False)
    max_upload_megabytes: float = _bounded(10, 0.001, 1000)
    max_upload_megapixels: float = _bounded(25, 0.001, 80)
    max_pending_uploads: int = _bounded(8, 1, 1000)

    def __post_init__(self) -> None:
        remedy = "Generate one with: python -c 'import secrets; print(secrets.token_urlsafe())'"
        if self.token is None and not is_loopback(self.host):
            raise DataError(f"http.host {self.host} is not loopback, so http.token is required. {remedy}")
        if self.token is not None and not _TOKEN.fullmatch(self.token):
            raise DataError(f"http.token must be at least 16 ASCII characters, without spaces. {remedy}")


@dataclass(frozen=True)
class DatasetConfig:
    """The arguments of `SampleCollector`, which has the defaults."""

    directory: Path | None = None
    accepted_fraction: float | None = None
    max_samples: int | None = None
    max_megabytes: float | None = None


@dataclass(frozen=True)
class StationConfig:
    reader: ReaderConfig
    output_directory: Path
    name: str = field(default_factory=lambda: socket.gethostname().partition(".")[0])
    cameras: dict[str, CameraConfig] = field(default_factory=dict)
    log: LogConfig = field(default_factory=LogConfig)
    http: HttpConfig = field(default_factory=HttpConfig)
    mqtt: MqttConfig | None = None
    dataset: DatasetConfig | None = None

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise DataError(f"name is {self.name!r}: {_NAME_RULE}.")


@lru_cache(maxsize=16)  # Called for each request.
def is_loopback(host: str) -> bool:
    """Return whether `host` is localhost or a loopback address. It resolves no name."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def read_config(path: Path) -> StationConfig:
    """Read and validate a station's file. It opens no camera and no model. An unknown key is an error.

    Raises:
        DataError: The file is invalid. The message names it and the key.
        OSError: It cannot be read.
    """
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise DataError(f"{path} is over 1 MiB, so it is not a station's TOML file.")
    text, base_directory = read_text(path), path.absolute().parent
    # systemd sets STATE_DIRECTORY, and may mount the file's own directory read-only.
    defaults = {"output_directory": os.environ.get("STATE_DIRECTORY") or f"{path.stem}-output"}
    try:
        config: StationConfig = parse_table(StationConfig, defaults | tomllib.loads(text), base_directory)
        cameras = {
            name: _resolve_camera(name, value, base_directory) for name, value in config.cameras.items()
        }
    except tomllib.TOMLDecodeError as error:
        raise DataError(
            f"{path} is not valid TOML: {error}. Quote text, and write a pattern or a path with \\ in "
            "'single quotes'."
        ) from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    return replace(config, cameras=cameras)


def _resolve_camera(name: str, camera: CameraConfig, base_directory: Path) -> CameraConfig:
    """Validate `camera`, and make a video file's path absolute."""
    if not _NAME.fullmatch(name) or name == UPLOAD_SOURCE:
        raise DataError(f"{name!r} cannot name a camera: {_NAME_RULE}, and not {UPLOAD_SOURCE!r}.")
    if camera.roi is not None and not (len(camera.roi) == 4 and min(camera.roi) >= 0 < min(camera.roi[2:])):
        raise DataError(f"cameras.{name}.roi is {camera.roi}, but must be [x, y, width, height].")
    if isinstance(camera.source, str) and not re.match(r"\d+$|/dev/|\w+://", camera.source):
        if os.path.isfile(path := resolve_path(camera.source, base_directory)):  # noqa: PTH113 - never raises.
            camera = replace(camera, source=str(path))
        elif os.path.isfile(camera.source):  # noqa: PTH113
            raise DataError(f"cameras.{name}.source is not in {base_directory}, to which paths are relative.")
    try:
        validate_options(camera.capture_mode, camera.timeout, None)
        create_source(camera.source, camera.capture_mode, camera.timeout)
    except (OptionError, FileNotFoundError) as error:
        raise DataError(f"cameras.{name}: {error}") from None
    return camera
