"""Fixtures for the GPU and delegate backends."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.dependencies import require_dependency
from support.tiny_networks import build_tflite_network
from tinysight import DeviceError
from tinysight.runtimes import gpu, selection
from tinysight.runtimes.gpu import try_gpu


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    """An empty tinysight cache. Mesa's shader cache is preserved, to avoid recompiling in every test."""
    monkeypatch.setenv(
        "MESA_SHADER_CACHE_DIR", os.getenv("MESA_SHADER_CACHE_DIR", str(Path.home() / ".cache"))
    )
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(directory))
    return directory / "tinysight"


@pytest.fixture
def fake_gpu_node(tmp_path, monkeypatch):
    """Simulates a GPU device node and a slow CPU, so that device="auto" runs the probe."""
    monkeypatch.setattr(gpu, "MIN_PROBED_LATENCY_MS", 0)
    monkeypatch.setattr(selection, "GPU_DEVICE_NODES", (str(tmp_path),))


@pytest.fixture(scope="session")
def vulkan_driver():
    """The probe result for a real Vulkan driver, hardware or software."""
    try:
        return try_gpu(build_tflite_network(), "tflite")
    except DeviceError as error:
        require_dependency(False, f"a Vulkan driver (see docs/gpu.md): {error.cause}")


@pytest.fixture(scope="session")
def compile_library(tmp_path_factory):
    """A function that compiles a C file in this directory to a shared library."""
    require_dependency(shutil.which("cc"), "a C compiler")
    directory = tmp_path_factory.mktemp("libraries")

    def compile_source(name):
        source, target = Path(__file__).with_name(f"{name}.c"), directory / f"lib{name}.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", target, source], check=True)
        return target

    return compile_source
