"""`Camera`: iterates over the frames of a source, and reconnects when a live source is lost."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from numbers import Real

from tinysight.camera.connection import Connection
from tinysight.camera.sources import CaptureMode, create_source
from tinysight.core.types import ImageArray
from tinysight.errors import CameraError, OptionError

_logger = logging.getLogger("tinysight.camera")

DEFAULT_TIMEOUT_SECONDS = 5.0

_INITIAL_BACKOFF_SECONDS = 0.25
_MAX_BACKOFF_SECONDS = 5.0
# Opening takes longer than reading a frame: a handshake, a stream probe and the wait for a keyframe.
_OPEN_TIMEOUT_FACTOR = 3


class Camera:
    """BGR frames from a camera, stream or video file: `with Camera(0) as camera: for frame in camera: ...`

    A live source yields its newest frame, never the same one twice, and reconnects when it freezes or
    disconnects. A frame that is over a second old is dropped. Reconnection backs off exponentially from
    0.25 s to 5 s, and the `tinysight.camera` logger warns of losses and recoveries.

    A recording yields every frame. Iteration raises CameraError after the intact frames of a truncated MP4,
    QuickTime, AVI or Matroska file, at an undecodable frame, and if an HTTP recording ends over 2 s early.

    USB cameras on Linux open through V4L2, `picamera://` through Picamera2, and `csi://` through GStreamer's
    `nvarguscamerasrc`. A URL's credentials may have a literal @ or #; `repr`, logs and errors omit them.

    Args:
        source: An index, `/dev/video*`, `csi://N`, `picamera://`, an RTSP or HTTP URL, or a video file.
        width, height, fps: The capture mode to request from a local camera.
        focus_distance: Fixes the focus of a `picamera://`, in meters. The default is continuous autofocus.
        exposure_time: Fixes the exposure time of a `picamera://` or `csi://`, in seconds.
        gain: Fixes its analog gain, from 1. With `exposure_time`, this turns automatic exposure off.
        timeout: Seconds without a new frame after which a live source counts as lost.
        give_up_after: Seconds of reconnecting after which to raise CameraError; None retries forever.

    Raises:
        CameraError: The source does not open, or delivers no first frame.
        FileNotFoundError: The video file does not exist.
        OptionError: An argument is invalid.
    """

    def __init__(
        self,
        source: int | str | os.PathLike[str],
        *,
        width: int | None = None,
        height: int | None = None,
        fps: float | None = None,
        focus_distance: float | None = None,
        exposure_time: float | None = None,
        gain: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        give_up_after: float | None = None,
    ) -> None:
        mode = CaptureMode(width, height, fps, focus_distance, exposure_time, gain)
        validate_options(mode, timeout, give_up_after)
        self._timeout = timeout
        self._reconnect_timeout = math.inf if give_up_after is None else give_up_after
        self._unverified_size = (width, height) if width else None
        self._source = create_source(source, mode, timeout)
        self._closed = threading.Event()
        self._is_reconnecting = False
        self._frame_time: float | None = None
        try:
            self._open_connection(_OPEN_TIMEOUT_FACTOR * timeout)
        except CameraError as error:
            raise self._close_with_error("Cannot open", error) from None

    @property
    def live(self) -> bool:
        """False for a recording, which yields every frame and then ends."""
        return self._source.is_live

    @property
    def fps(self) -> float | None:
        """The frame rate that the source reports, or None if it reports none."""
        return self._source.fps

    @property
    def connected(self) -> bool:
        """False while a lost source is being reopened, and after `close`. Safe from any thread."""
        return not (self._is_reconnecting or self._closed.is_set())

    @property
    def frame_time(self) -> float | None:
        """The Unix time at which the latest yielded frame arrived from the driver; None before the first."""
        return self._frame_time

    def close(self) -> None:
        """Release the source and end the iteration. Safe from any thread, and from a signal handler.

        An iteration on another thread ends within about half a second.
        """
        self._closed.set()
        self._connection.close()

    def __enter__(self) -> Camera:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Camera:
        return self

    def __next__(self) -> ImageArray:
        while not self._closed.is_set():
            try:
                timed_frame = self._connection.take_frame(self._timeout)
            except CameraError as error:
                if not self.live:
                    raise self._close_with_error("Cannot read", error) from None
                self._is_reconnecting = True
                self._reconnect(error)
                self._is_reconnecting = False
                continue
            if timed_frame is None:
                break
            frame, self._frame_time = timed_frame
            self._verify_frame_size(frame)
            return frame
        raise StopIteration

    def __repr__(self) -> str:
        return f"Camera({self._source.name!r})"

    def _open_connection(self, timeout: float) -> None:
        self._connection = Connection(self._source)
        is_connected = False
        try:
            # Checked after the assignment: a concurrent `close` may have closed the previous connection.
            is_connected = not self._closed.is_set() and self._connection.wait_for_frame(timeout)
        finally:
            if not is_connected:
                self._connection.close()

    def _reconnect(self, error: CameraError) -> None:
        """Reopen the source with exponential backoff, until it succeeds, is closed or times out."""
        name = self._source.name
        _logger.warning("Lost %s: %s.", name, error)
        disconnect_time = time.monotonic()
        deadline = disconnect_time + self._reconnect_timeout
        self._connection.close()
        backoff = _INITIAL_BACKOFF_SECONDS
        while not self._closed.wait(min(backoff, deadline - time.monotonic())):
            if (remaining_seconds := deadline - time.monotonic()) <= 0:
                raise self._close_with_error("Gave up on", error) from None
            try:
                self._open_connection(min(_OPEN_TIMEOUT_FACTOR * self._timeout, remaining_seconds))
            except CameraError as open_error:
                error, backoff = open_error, min(2 * backoff, _MAX_BACKOFF_SECONDS)
                _logger.info("Cannot reopen %s: %s. Retrying in %g s.", name, error, backoff)
            else:
                if not self._closed.is_set():
                    _logger.warning(
                        "Reconnected to %s after %.1f s.", name, time.monotonic() - disconnect_time
                    )
                return

    def _close_with_error(self, action: str, cause: CameraError) -> CameraError:
        """Close the camera, and return the error for the caller to raise."""
        self.close()
        return CameraError(f"{action} {self._source.name}: {cause}. {self._source.remedy}")

    def _verify_frame_size(self, frame: ImageArray) -> None:
        """Warn if the first frame does not have the requested size."""
        requested, self._unverified_size = self._unverified_size, None
        if requested and requested != (actual := frame.shape[1::-1]):
            _logger.warning(
                "%s delivers %dx%d frames, not the %dx%d requested.", self._source.name, *actual, *requested
            )


def validate_options(mode: CaptureMode, timeout: float, give_up_after: float | None) -> None:
    """Raise OptionError if an argument of `Camera` is out of range."""
    for name, size in (("width", mode.width), ("height", mode.height)):
        if (mode.width, mode.height) != (None, None) and not (isinstance(size, int) and size > 0):
            raise OptionError(f"width and height must both be positive integers; got {name}={size!r}.")
    for name, value in (("fps", 1 if mode.fps is None else mode.fps), ("timeout", timeout)):
        if not (isinstance(value, Real) and 0 < value <= 3600):
            raise OptionError(f"{name} must be a number above 0 and at most 3600; got {value!r}.")
    for name, minimum, maximum, unit in (
        ("focus_distance", 0.01, math.inf, "meters, at least 0.01"),
        ("exposure_time", 1e-6, 1 / mode.apply_defaults()[2], "seconds, at most 1 / fps: 0.002 for 2 ms"),
        ("gain", 1, 1000, "a factor from 1 to 1000"),
    ):
        setting = getattr(mode, name)
        if setting is not None and not (isinstance(setting, Real) and minimum <= float(setting) <= maximum):
            raise OptionError(f"{name} must be {unit}; got {setting!r}.")
    if give_up_after is not None and not (isinstance(give_up_after, Real) and give_up_after >= 0):
        raise OptionError(f"give_up_after must be None or at least 0 seconds; got {give_up_after!r}.")
