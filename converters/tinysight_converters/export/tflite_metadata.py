"""The standard TFLite metadata, from which MediaPipe and Android's tools read a classifier's labels."""

from __future__ import annotations

import copy
import io
import zipfile
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tinysight.card import Card

LABEL_FILENAME = "labels.txt"
REJECT_CLASS_LABEL = "(none of these)"

# From metadata_schema.fbs, as are the field ids below.
_FEATURE_PROPERTIES, _IMAGE_PROPERTIES = 1, 2
_RGB, _GRAYSCALE = 1, 2
_NORMALIZATION_OPTIONS = 1
_TENSOR_AXIS_LABELS = 2

_Table = dict[int, object]
"""A FlatBuffer table, by field id."""


def add_tflite_metadata(content: bytes, card: Card) -> bytes:
    """Add the metadata buffer and the label file to a classifier.

    The metadata has the input's color space and range, and names the file `LABEL_FILENAME`.

    Args:
        content: A TFLite file in which no card is embedded yet.
        card: The source of the name, description, labels and input description.

    Returns:
        The new file.
    """
    model = schema.ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]
    output_tensor = graph.tensors[graph.outputs[0]]
    labels = [*card.labels, REJECT_CLASS_LABEL][: output_tensor.shape[-1]]
    if card.preprocessing.is_color and output_tensor.type == schema.TensorType.INT8:
        _convert_output_to_uint8(model)

    builder = flatbuffers.Builder()
    builder.Finish(_serialize_value(builder, _build_model_metadata(card)), b"M001")
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = list(builder.Output())
    entry.name, entry.buffer = "TFLITE_METADATA", len(model.buffers)
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or ()), entry]

    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    file = io.BytesIO(builder.Output())
    with zipfile.ZipFile(file, "a") as archive:
        lines = (" ".join(label.splitlines()) + "\n" for label in labels)
        archive.writestr(zipfile.ZipInfo(LABEL_FILENAME), "".join(lines))
    return file.getvalue()


def _convert_output_to_uint8(model: Any) -> None:
    """MediaPipe, which reads only color images, accepts uint8 logits but not int8."""
    graph = model.subgraphs[0]
    logits = copy.deepcopy(graph.tensors[graph.outputs[0]])
    logits.name, logits.type = "logits", schema.TensorType.UINT8
    logits.quantization.zeroPoint = logits.quantization.zeroPoint + 128
    # The first operator requantizes uint8 to int8, and the same opcode does the reverse.
    requantize = copy.copy(graph.operators[0])
    requantize.inputs, requantize.outputs = graph.outputs, [len(graph.tensors)]
    graph.tensors.append(logits)
    graph.operators.append(requantize)
    graph.outputs = requantize.outputs
    for signature in model.signatureDefs or ():
        signature.outputs[0].tensorIndex = requantize.outputs[0]


def _build_model_metadata(card: Card) -> _Table:
    """Build the ModelMetadata table."""
    input_metadata = {
        0: "image",
        1: card.preprocessing.description,
        3: {0: _IMAGE_PROPERTIES, 1: {0: _RGB if card.preprocessing.is_color else _GRAYSCALE}},  # content
        4: [{0: _NORMALIZATION_OPTIONS, 1: {0: np.zeros(1, "<f4"), 1: np.ones(1, "<f4")}}],  # process_units
        5: {0: np.full(1, 255, "<f4"), 1: np.zeros(1, "<f4")},  # stats
    }
    output_metadata = {
        0: "logits",
        1: "One logit for each label. Softmax makes them probabilities.",
        3: {0: _FEATURE_PROPERTIES, 1: {}},  # content
        6: [{0: LABEL_FILENAME, 2: _TENSOR_AXIS_LABELS}],  # associated_files
    }
    # name, description, subgraph_metadata (input and output tensors), min_parser_version
    return {0: card.name, 1: card.description, 3: [{2: [input_metadata], 3: [output_metadata]}], 7: "1.0.0"}


def _serialize_value(builder: flatbuffers.Builder, value: object) -> int:
    """Write a table (dict), a vector of tables (list), an array or a string, and return its offset."""
    if isinstance(value, dict):
        # A table cannot be started until everything that it references is written. An int is an inline byte.
        offsets = {
            field_id: _serialize_value(builder, field)
            for field_id, field in value.items()
            if not isinstance(field, int)
        }
        builder.StartObject(max(value, default=-1) + 1)
        for field_id, field in value.items():
            if field_id in offsets:
                builder.PrependUOffsetTRelativeSlot(field_id, offsets[field_id], 0)
            else:
                builder.PrependUint8Slot(field_id, field, 0)
        return builder.EndObject()
    if isinstance(value, list):
        table_offsets = [_serialize_value(builder, table) for table in value]
        builder.StartVector(4, len(table_offsets), 4)
        for offset in reversed(table_offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    return builder.CreateString(value) if isinstance(value, str) else builder.CreateNumpyVector(value)
