"""Backend selection, the device="auto" cache, and the errors of device="gpu"."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from support.images import SAMPLES_DIRECTORY
from support.tiny_networks import assert_correct_logits, build_tflite_network, generate_images
from tinysight import DeviceError, OptionError
from tinysight.cli import main
from tinysight.runtimes import RuntimeOptions, gpu, gpu_probe, open_runtime, select_backend, selection
from tinysight.runtimes.gpu import GpuProbeResult
from tinysight.runtimes.selection import open_cpu_runtime

FAST_GPU = GpuProbeResult("Acme", False, 1.0, 2.0)


def get_selected_device(device):
    runtime = open_runtime(build_tflite_network(), "tflite", RuntimeOptions(device=device))
    assert_correct_logits(runtime, generate_images(1, 32))
    return runtime.device


@pytest.fixture
def probe_results(fake_gpu_node, monkeypatch):
    """A queue of results or exceptions for a fake `try_gpu`."""
    results = []

    def try_gpu(*_):
        if isinstance(result := results.pop(0), Exception):
            raise result
        return result

    monkeypatch.setattr(gpu, "try_gpu", try_gpu)
    monkeypatch.setattr(
        gpu,
        "open_gpu_runtime",
        lambda _, __, cpu_runtime, name: SimpleNamespace(run=cpu_runtime.run, device=name),
    )
    return results


def set_vulkan_driver(manifest, monkeypatch):
    for name in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(name, str(manifest))


def test_auto_imports_no_gpu_module_without_a_device_node(tmp_path):
    script = f"""
import sys, tinysight.runtimes.selection
tinysight.runtimes.selection.GPU_DEVICE_NODES = [{str(tmp_path / "absent")!r}]
tinysight.load("latin-number", device="cpu")
before = set(sys.modules)
print(tinysight.load("latin-number").device, set(sys.modules) - before, "tinysight.runtimes.gpu" in before)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.strip() == "cpu (LiteRT) set() False"


@pytest.mark.parametrize(
    "result",
    [FAST_GPU._replace(gpu_ms=1.9), FAST_GPU._replace(software=True), DeviceError("It differs.", "Fix it.")],
)
def test_auto_caches_cpu_choice_until_environment_changes(probe_results, result, monkeypatch):
    probe_results += [result, FAST_GPU]
    assert get_selected_device("auto") == get_selected_device("auto") == "cpu (LiteRT)"
    monkeypatch.setenv("VK_LOADER_DRIVERS_SELECT", "acme*")
    assert get_selected_device("auto") == "Acme"


def test_auto_caches_gpu_choice_until_probe_fails(probe_results):
    probe_results += [FAST_GPU, FAST_GPU._replace(gpu_ms=9), DeviceError("It crashed.", "Fix it.")]
    assert [get_selected_device("auto") for _ in range(3)] == ["Acme", "Acme", "cpu (LiteRT)"]


def test_auto_skips_probe_while_cpu_is_too_fast_to_beat(probe_results, monkeypatch):
    latencies_ms = [0.9, 1.1]
    monkeypatch.setattr(gpu, "MIN_PROBED_LATENCY_MS", 1)
    monkeypatch.setattr(gpu, "measure_latency_ms", lambda *_, **__: latencies_ms.pop(0))
    probe_results.append(FAST_GPU)
    assert get_selected_device("auto") == "cpu (LiteRT)" and probe_results
    assert get_selected_device("auto") == "Acme"


def test_auto_works_with_unwritable_cache(probe_results, cache_directory):
    cache_directory.write_text("a file in place of the directory")
    probe_results.append(FAST_GPU)
    assert get_selected_device("auto") == "Acme"


@pytest.mark.parametrize("corrupt_logits", [lambda logits: logits * 0, lambda logits: logits * float("nan")])
def test_probe_rejects_gpu_with_wrong_outputs(corrupt_logits, monkeypatch):
    cpu_runtime = open_cpu_runtime(build_tflite_network(), "tflite", 1)
    monkeypatch.setattr(
        gpu_probe,
        "open_gpu_runtime",
        lambda *_: SimpleNamespace(run=lambda batch: corrupt_logits(cpu_runtime.run(batch))),
    )
    with pytest.raises(DeviceError, match="outputs differ from the CPU's"):
        gpu_probe.compare_devices(build_tflite_network(), "tflite", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux uses Vulkan")
def test_missing_driver_error_names_cause_and_remedy(tmp_path, monkeypatch, capsys):
    set_vulkan_driver(tmp_path / "absent.json", monkeypatch)
    assert main(["read", "latin-number", str(SAMPLES_DIRECTORY / "number.png"), "--device", "gpu"]) == 2
    output, error = capsys.readouterr()
    assert not output and "no GPU with a Vulkan driver" in error and "mesa-vulkan-drivers" in error


def test_driver_crash_is_isolated_in_probe_process(
    vulkan_driver, compile_library, fake_gpu_node, tmp_path, monkeypatch
):
    library = {"library_path": str(compile_library("crashing_driver")), "api_version": "1.3.0"}
    (tmp_path / "driver.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": library}))
    set_vulkan_driver(tmp_path / "driver.json", monkeypatch)
    monkeypatch.chdir(tmp_path)  # For the core dump.
    assert get_selected_device("auto") == "cpu (LiteRT)"
    with pytest.raises(DeviceError, match="crashed: Segmentation fault"):
        get_selected_device("gpu")


def test_probe_times_out():
    with pytest.raises(DeviceError, match=r"timed out after 0\.001 seconds"):
        gpu.try_gpu(build_tflite_network(), "tflite", timeout_seconds=0.001)


def test_unknown_device_raises():
    with pytest.raises(OptionError, match="device='cuda'"):
        get_selected_device("cuda")


@pytest.mark.parametrize(
    ("interpreter", "device", "expected"),
    [
        ("LiteRT", "auto", "cpu (LiteRT)"),
        ("LiteRT", "gpu", (2, True)),
        (None, "cpu", (2, False)),
    ],
)
def test_android_uses_java_for_gpu_or_without_python_interpreter(
    interpreter, device, expected, fake_gpu_node, monkeypatch
):
    content = build_tflite_network()
    java = SimpleNamespace(
        open_java_runtime=lambda _, threads, use_gpu: SimpleNamespace(device=(threads, use_gpu))
    )
    monkeypatch.setitem(sys.modules, "tinysight.runtimes.tflite_android", java)
    monkeypatch.setattr(sys, "getandroidapilevel", lambda: 24, raising=False)
    monkeypatch.delattr(gpu, "try_gpu")  # An app has no Python executable for a subprocess.
    if interpreter != "LiteRT":
        monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
        monkeypatch.setitem(sys.modules, "tflite_runtime", None)
    assert open_runtime(content, "tflite", RuntimeOptions(threads=2, device=device)).device == expected


@pytest.mark.parametrize(
    ("model_format", "options", "is_external", "has_gpu_node", "expected"),
    [
        ("tflite", RuntimeOptions(), False, True, "cpu"),
        ("onnx", RuntimeOptions(device="auto"), False, False, "cpu"),
        ("onnx", RuntimeOptions(device="auto"), False, True, "auto"),
        ("tflite", RuntimeOptions(device="gpu"), False, False, "gpu"),
        ("tflite", RuntimeOptions(device="auto", delegate="edgetpu"), False, True, "delegate"),
        ("tflite", RuntimeOptions(device="auto"), True, True, "external"),
    ],
)
def test_select_backend(model_format, options, is_external, has_gpu_node, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "GPU_DEVICE_NODES", (str(tmp_path),) if has_gpu_node else ())
    assert select_backend(model_format, options, is_external) == expected


def test_metal_needs_no_adapter_line_in_the_log(monkeypatch):
    stdout = f'{gpu.REPORT_PREFIX}{{"latencies": [1.0, 2.0]}}'.encode()
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 0, stdout, b""))
    monkeypatch.setattr(sys, "platform", "linux")
    with pytest.raises(DeviceError, match="did not report"):
        gpu.try_gpu(b"", "tflite")
    monkeypatch.setattr(sys, "platform", "darwin")
    assert gpu.try_gpu(b"", "tflite") == GpuProbeResult("Metal", False, 1.0, 2.0)
