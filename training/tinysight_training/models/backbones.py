"""Load pretrained backbones from the Hugging Face Hub or a local directory."""

from __future__ import annotations

import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import keras

from tinysight.errors import DataError, require_extra

_HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*/[\w.-]+")
_MAX_TIMEOUT_SECONDS = 2_000_000
_MODEL_FILENAMES = ("config.json", "preprocessor_config.json", "model.safetensors")

BACKBONE_LICENSES = {
    "facebook/dinov2-base": "Apache-2.0",
    "facebook/dinov2-small": "Apache-2.0",
    "timm/mobilenetv3_large_100.ra_in1k": "Apache-2.0",
    "timm/resnet50.a1_in1k": "Apache-2.0",
    "timm/resnet50.tv_in1k": "BSD-3-Clause",
    "timm/vgg16.tv_in1k": "BSD-3-Clause",
}
"""The licenses of the backbones in the packaged recipes, as their model cards state them."""
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def resolve_backbone_directory(name: str) -> Path:
    """Return the directory `name`, or else download the Hugging Face model `name` and return its directory.

    Raises:
        DataError: If `name` is neither a directory nor a downloadable model.
    """
    directory = Path(name).expanduser().absolute()
    if name and directory.is_dir():
        return directory
    if directory.is_file() or not _HUB_NAME_PATTERN.fullmatch(name):
        raise DataError(
            f"The backbone {name!r} is not a directory. Give the directory that holds its config.json and "
            "model.safetensors, or a Hugging Face name with its owner, such as facebook/dinov2-small."
        )
    with require_extra("train", "Downloading a backbone"):
        import huggingface_hub
        from huggingface_hub import constants
    # The client's connect() overflows on a timeout of more than 2**31 ms, which is how "never" is configured.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(_MODEL_FILENAMES)))
    except Exception as error:  # The client raises many exception types, which vary between versions.
        raise DataError(
            f"The backbone {name!r} is not a directory in {Path.cwd()}, and could not be downloaded "
            f"({_summarize_error(error)}). Check its name and the network. Or run "
            f"`hf download {name} --local-dir DIR` on a machine that is online, copy the directory "
            "here, and give its path in the recipe instead of the name."
        ) from error


def load_backbone(name: str, **overrides: object) -> keras.Model:
    """Load a backbone with keras-hub.

    Args:
        name: A directory, or a Hugging Face model name.
        **overrides: Replacements for saved configuration values, such as `image_shape`.

    Returns:
        The keras-hub backbone.

    Raises:
        DataError: If the backbone cannot be found or loaded.
    """
    directory = resolve_backbone_directory(name)
    with require_extra("train", "A pretrained backbone, on Python 3.11 or later,"):
        import keras_hub
    try:
        with redirect_stdout(io.StringIO()):  # Some weight converters print a line for each tensor.
            return keras_hub.models.Backbone.from_preset(str(directory), **overrides)
    except Exception as error:  # keras-hub, safetensors and h5py raise many exception types.
        raise DataError(
            f"keras-hub cannot load the backbone {name!r} ({_summarize_error(error)}). Its directory must "
            "hold a complete config.json and model.safetensors, of an architecture that keras-hub supports."
        ) from error


def _summarize_error(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
