"""One class for each kind of frame source. Each yields frames until its first failure."""

from __future__ import annotations

import os
import re
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from tinysight.camera.diagnosis import diagnose_open_failure
from tinysight.camera.ffmpeg import can_verify_rtsps, configure_network_capture, suppress_ffmpeg_log
from tinysight.camera.tls import open_rtsp_tunnel
from tinysight.camera.truncation import is_video_truncated
from tinysight.camera.urls import escape_url, redact_url
from tinysight.core.types import ImageArray
from tinysight.errors import CameraError, OptionError

FrameGenerator = Generator[ImageArray, None, None]
DeduplicatedFrameGenerator = Generator[ImageArray | None, None, None]

_MAX_BACKLOG_SECONDS = 1.0
_LOOKAHEAD_FRAME_COUNT = 1000
_DURATION_TOLERANCE_SECONDS = 2.0
# The values of libcamera's enumerations.
_AF_MODE_MANUAL, _AF_MODE_CONTINUOUS, _CONTROL_MODE_MANUAL = 0, 2, 1
_WEBCAM_REMEDIES = {
    "linux": "you are in the video group. "
    "A CSI camera is picamera:// on a Raspberry Pi and csi://0 on a Jetson",
    "darwin": "this terminal or application is allowed in System Settings > Privacy & Security > Camera",
    "win32": "desktop apps are allowed in Settings > Privacy & security > Camera",
}


class CaptureMode(NamedTuple):
    """The settings to request from a device, as `Camera` documents them; None leaves the default."""

    width: int | None
    height: int | None
    fps: float | None
    focus_distance: float | None = None
    exposure_time: float | None = None
    gain: float | None = None

    def apply_defaults(self) -> tuple[int, int, float]:
        return (self.width or 1280, self.height or 720, self.fps or 30)


class FrameSource(ABC):
    """A source that can be opened repeatedly.

    Attributes:
        name: A display name without credentials.
        remedy: The troubleshooting advice that is appended to an error message.
        supported_settings: The fields of `CaptureMode` that it can apply.
    """

    name: str
    supported_settings: tuple[str, ...] = ()
    is_live = True
    fps: float | None = None
    remedy = ""

    @abstractmethod
    def iter_frames(self) -> DeduplicatedFrameGenerator:
        """Open the source and yield BGR frames, or None for a duplicate, until the generator is closed."""

    def format_error(self, error: Exception) -> str:
        """Describe an exception from `iter_frames`, without credentials."""
        return str(error).strip() or type(error).__name__

    def _explain_open_failure(self) -> str:
        return "it did not open"

    @contextmanager
    def _open_capture(self, *arguments: Any) -> Iterator[cv2.VideoCapture]:
        capture = cv2.VideoCapture(*arguments)
        try:
            if not capture.isOpened():
                raise CameraError(self._explain_open_failure())
            yield capture
        finally:
            capture.release()

    def _read_capture(self, capture: cv2.VideoCapture) -> FrameGenerator:
        fps = capture.get(cv2.CAP_PROP_FPS)
        # A stream without a frame rate reports its clock rate, 90,000.
        self.fps = fps if 0 < fps <= 1000 else None
        while (result := capture.read())[0]:
            yield result[1]


class LocalCamera(FrameSource):
    """A camera on this machine. Sensor noise makes every frame unique, so a duplicate indicates a freeze."""

    def __init__(self, name: str, address: int | str, mode: CaptureMode) -> None:
        self.name, self.address, self.mode = name, address, mode
        self._fingerprint = b""

    @abstractmethod
    def _iter_raw_frames(self) -> FrameGenerator:
        """Yield every frame that the driver delivers, duplicates included."""

    def iter_frames(self) -> DeduplicatedFrameGenerator:
        with closing(self._iter_raw_frames()) as frames:
            for frame in frames:
                rows = frame[::4]
                previous_fingerprint, self._fingerprint = self._fingerprint, rows.tobytes()
                # Under- or overexposure clips the noise, so a uniform frame may legitimately repeat.
                is_new = self._fingerprint != previous_fingerprint or (rows == rows[0, 0]).all()
                yield frame if is_new else None


class Webcam(LocalCamera):
    supported_settings = ("width", "height", "fps")

    def __init__(self, name: str, address: int | str, mode: CaptureMode) -> None:
        super().__init__(name, address, mode)
        permission = _WEBCAM_REMEDIES.get(sys.platform, "you have permission to use it")
        self.remedy = f"Check that it is connected, that no other process has it open and that {permission}."

    def _iter_raw_frames(self) -> FrameGenerator:
        # CAP_ANY prefers GStreamer where OpenCV has it, and there each `set` restarts the pipeline.
        is_v4l2 = sys.platform == "linux" or not isinstance(self.address, int)
        property_ids = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS)
        with self._open_capture(self.address, cv2.CAP_V4L2 if is_v4l2 else cv2.CAP_ANY) as capture:
            if is_v4l2:
                # The default, YUYV, exceeds USB 2's bandwidth at HD. A camera without MJPG keeps its format.
                capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            for property_id, value in zip(property_ids, self.mode[:3], strict=True):
                if value:
                    capture.set(property_id, value)
            yield from self._read_capture(capture)


class JetsonCamera(LocalCamera):
    remedy = "Check the CSI cable and the sensor modes, then: sudo systemctl restart nvargus-daemon"
    supported_settings = ("width", "height", "fps", "exposure_time", "gain")

    def _iter_raw_frames(self) -> FrameGenerator:
        if not re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()):
            self.remedy = (
                "Run: pip uninstall opencv-python opencv-python-headless opencv-contrib-python, "
                "and create any virtual environment with --system-site-packages."
            )
            raise CameraError(
                f"the OpenCV in {Path(cv2.__file__).parent} lacks GStreamer; a pip build may shadow JetPack's"
            )
        width, height, fps = self.mode.apply_defaults()
        source = f"nvarguscamerasrc sensor-id={self.address}"
        if self.mode.exposure_time:
            nanoseconds = round(1e9 * self.mode.exposure_time)
            source += f' exposuretimerange="{nanoseconds} {nanoseconds}"'
        if gain := self.mode.gain:
            source += f' gainrange="{gain:g} {gain:g}" ispdigitalgainrange="1 1"'
        pipeline = (
            source,
            f"video/x-raw(memory:NVMM),width={width},height={height},framerate={round(fps)}/1",
            "nvvidconv ! video/x-raw,format=BGRx",
            "videoconvert ! video/x-raw,format=BGR",
            "appsink max-buffers=1 drop=true sync=false",
        )
        with self._open_capture(" ! ".join(pipeline), cv2.CAP_GSTREAMER) as capture:
            yield from self._read_capture(capture)


class PiCamera(LocalCamera):
    remedy = (
        "Check that rpicam-hello --list-cameras lists it. It requires: sudo apt install python3-picamera2, "
        "and any virtual environment created with --system-site-packages."
    )
    supported_settings = CaptureMode._fields

    def _iter_raw_frames(self) -> FrameGenerator:
        from picamera2 import Picamera2

        if int(self.address) >= (camera_count := len(Picamera2.global_camera_info())):
            self.remedy = "Check the ribbon cable, and that rpicam-hello --list-cameras lists the camera."
            found = f"only {camera_count}, numbered from 0" if camera_count else "no camera"
            raise CameraError(f"libcamera found {found}")
        width, height, self.fps = self.mode.apply_defaults()
        with closing(Picamera2(self.address)) as camera:
            # libcamera format names are little-endian: RGB888 is BGR in memory.
            stream = {"format": "RGB888", "size": (width, height)}
            controls = self._build_controls(camera.camera_controls)
            camera.configure(camera.create_video_configuration(main=stream, controls=controls))
            camera.start()
            while True:
                yield camera.wait(camera.capture_array(wait=False), timeout=10)

    def _build_controls(self, available_controls: Collection[str]) -> dict[str, Any]:
        """Return libcamera's controls for `mode`. Picamera2 rejects a control that the camera lacks."""
        controls: dict[str, Any] = {"FrameRate": self.fps}
        if distance := self.mode.focus_distance:
            if "LensPosition" not in available_controls:
                self.remedy = "Omit focus_distance, and focus the lens by hand."
                raise CameraError("its lens has no focus motor")
            controls |= {"AfMode": _AF_MODE_MANUAL, "LensPosition": 1 / distance}  # In diopters.
        elif "AfMode" in available_controls:
            controls["AfMode"] = _AF_MODE_CONTINUOUS
        if self.mode.exposure_time:
            controls["ExposureTime"] = max(1, round(1e6 * self.mode.exposure_time))
        if self.mode.gain:
            controls["AnalogueGain"] = float(self.mode.gain)
        # From libcamera 0.5, a value applies only in its manual mode.
        for name in ("ExposureTime", "AnalogueGain"):
            if name in controls and f"{name}Mode" in available_controls:
                controls[f"{name}Mode"] = _CONTROL_MODE_MANUAL
        return controls


class VideoFile(FrameSource):
    is_live = False
    remedy = "Check that the file is complete and playable, or copy it again."

    def __init__(self, path: Path) -> None:
        self.name, self.path = str(path), path
        suppress_ffmpeg_log()  # The first open fixes the level for the streams that follow.

    def iter_frames(self) -> DeduplicatedFrameGenerator:
        # An absolute path, because FFmpeg parses the start of "10:30.mp4" as a protocol.
        with self._open_capture(str(self.path.absolute()), cv2.CAP_FFMPEG) as capture:
            frame_count = 0
            for frame in self._read_capture(capture):
                frame_count += 1
                yield frame
            # OpenCV reports a decoding error and the end of the file identically.
            if any(capture.grab() for _ in range(_LOOKAHEAD_FRAME_COUNT)):
                raise CameraError(f"it is damaged after frame {frame_count}")
            if frame_count < capture.get(cv2.CAP_PROP_FRAME_COUNT) and is_video_truncated(self.path):
                raise CameraError(f"it is damaged: truncated after frame {frame_count}")


class NetworkStream(FrameSource):
    """An RTSP or HTTP source. A codec may repeat a static scene exactly, so only a timeout is a freeze."""

    remedy = "Check the camera and the network."

    def __init__(self, url: str, timeout: float) -> None:
        self.name, self._url = redact_url(url), escape_url(url)
        self._timeout_ms = round(timeout * 1000)
        configure_network_capture()

    def iter_frames(self) -> DeduplicatedFrameGenerator:
        self.remedy = NetworkStream.remedy
        arguments: list[Any] = [cv2.CAP_FFMPEG]
        if hasattr(cv2, "CAP_PROP_OPEN_TIMEOUT_MSEC"):  # Early OpenCV 4.5 has a fixed timeout of 30 s.
            open_timeout, read_timeout = 2 * self._timeout_ms, self._timeout_ms
            arguments.append(
                [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, open_timeout, cv2.CAP_PROP_READ_TIMEOUT_MSEC, read_timeout]
            )
        with self._open_url() as url, self._open_capture(url, *arguments) as capture:
            # An HTTP URL may be a recording, which has a frame count.
            frame_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
            self.is_live = self._url.startswith("rtsp") or frame_count <= 1
            if self.is_live:
                _skip_backlog(capture)
            position_seconds = 0.0
            for frame in self._read_capture(capture):
                position_seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                yield frame
            if not self.is_live and self.fps:
                duration = frame_count / self.fps
                if position_seconds < duration - _DURATION_TOLERANCE_SECONDS:
                    raise CameraError(
                        f"the recording is truncated at {position_seconds:.1f} s of {duration:.1f} s"
                    )

    @contextmanager
    def _open_url(self) -> Iterator[str]:
        """Yield the URL that FFmpeg opens: the stream's own, or that of a tunnel which verifies it."""
        with ExitStack() as stack:
            url = self._url
            if url.startswith("rtsps") and not can_verify_rtsps():
                try:
                    url = stack.enter_context(open_rtsp_tunnel(url, self._timeout_ms / 1000))
                except (OSError, ValueError):
                    raise CameraError(self._explain_open_failure()) from None
            yield url

    def format_error(self, error: Exception) -> str:
        # OpenCV's messages may contain the URL.
        return str(error) if isinstance(error, CameraError) else f"OpenCV raised {type(error).__name__}"

    def _explain_open_failure(self) -> str:
        # The open may have taken two of the three timeouts for which `Camera` waits.
        cause, self.remedy = diagnose_open_failure(self._url, self._timeout_ms / 3000)
        return cause


def _skip_backlog(capture: cv2.VideoCapture) -> None:
    """Drop the frames that were buffered while FFmpeg probed the stream: grab until a call blocks."""
    start_time = time.monotonic()
    while (grab_time := time.monotonic()) - start_time < _MAX_BACKLOG_SECONDS:
        if not capture.grab() or time.monotonic() - grab_time > 0.02:
            return


def create_source(source: int | str | os.PathLike[str], mode: CaptureMode, timeout: float) -> FrameSource:
    """Parse `source` into a `FrameSource`, without opening it. The arguments are those of `Camera`.

    Raises:
        FileNotFoundError: `source` is a path that does not exist.
        OptionError: `source` is not supported, or `mode` has a setting that it cannot apply.
    """
    frame_source = _parse_source(source, mode, timeout)
    for name, value in mode._asdict().items():
        if value is not None and name not in frame_source.supported_settings:
            tool = "with v4l2-ctl" if isinstance(frame_source, Webcam) else "at the camera"
            raise OptionError(f"'{frame_source.name}' does not support {name}. Omit it, and set it {tool}.")
    return frame_source


def _parse_source(source: int | str | os.PathLike[str], mode: CaptureMode, timeout: float) -> FrameSource:
    if isinstance(source, bool) or not isinstance(source, int | str | os.PathLike):
        raise OptionError(f"A camera source is an index, a URL or a path, not {type(source).__name__}.")
    text = (str(source) if isinstance(source, int) else os.fspath(source)).strip()
    if re.fullmatch(r"\d{1,4}", text):
        return Webcam(f"camera {text}", int(text), mode)
    if text.startswith("/dev/"):
        return Webcam(text, text, mode)
    if csi_match := re.fullmatch(r"(csi|picamera)://(\d{0,4})", text.lower()):
        return (JetsonCamera if csi_match[1] == "csi" else PiCamera)(text, int(csi_match[2] or 0), mode)
    name = redact_url(text)
    usage = "Pass an index, /dev/video0, csi://0, picamera://, an rtsp:// or http(s):// URL, or a video file."
    is_url = re.match(r"(rtsp|http)s?://", text.lower())
    if not is_url and (re.match(r"\w+://|-\d+$", text) or Path(text).is_dir()):
        raise OptionError(f"'{name}' is not a camera source. {usage}")
    if not is_url and not Path(text).exists():
        raise FileNotFoundError(f"There is no video file '{name}'. {usage}")
    return NetworkStream(text, timeout) if is_url else VideoFile(Path(text))
