"""Frames from cameras, network streams and video files."""

from tinysight.camera.camera import Camera

__all__ = ["Camera"]
