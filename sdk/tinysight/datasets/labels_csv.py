"""The labels.csv format, which lists image files and their labels: loader and writer."""

from __future__ import annotations

import csv
import io
import json
import os
import posixpath
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2

from tinysight.datasets.file_tree import Directory, File, ZipMember, has_image_suffix, iter_table_rows
from tinysight.datasets.load_warnings import LoadWarnings
from tinysight.datasets.review_rows import is_review_row, resolve_label
from tinysight.datasets.samples import Sample, Split
from tinysight.datasets.split_names import infer_split_from_name, parse_split_cell
from tinysight.errors import DataError
from tinysight.images import to_bgr
from tinysight.io.atomic import write_atomically
from tinysight.io.csv_reader import find_header
from tinysight.io.spreadsheet import (
    build_corrupted_cell_error,
    escape_formula,
    is_corrupted_cell,
    unescape_cell,
)

# In order of precedence, for a table that has several.
FILE_COLUMNS = ("file", "filename", "file_name", "file name", "path", "image")
LABEL_COLUMNS = ("text", "label", "class")
# A JSON column, written by save_samples, with the values that do not round-trip through a CSV cell.
_VERBATIM_COLUMN = "verbatim"
_RESERVED_COLUMNS = ("file", "text", "split", "writer", "collection", _VERBATIM_COLUMN)
_UNWRITABLE_CHARACTERS = re.compile(r"[\0-\x1f\ud800-\udfff]")
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_AUTOFORMATTED_CELL = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d|\d{{3,}}\.0")


def has_labels_csv_header(table: File) -> bool:
    """Return whether a CSV file has a file column and a label column."""
    return find_header(iter_table_rows(table), FILE_COLUMNS, LABEL_COLUMNS) is not None


def read_labels_csv(
    directory: Directory, table_names: list[str], split: Split | None, collection: str, warnings: LoadWarnings
) -> Iterator[Sample]:
    """Load the images that one or more tables list.

    A byte-order mark, a `sep=` line and up to 20 title rows are tolerated. The label cells `'007` and
    `="007"` are 007; `1.2E+11` and `#NAME?` are errors; `03-Jan` and `560037.0` are kept, with a warning. An
    edited cell overrides its value in the verbatim column.

    Args:
        directory: Contains the tables and, at any depth, the images.
        table_names: The tables' file names.
        split: The default split, if neither a row nor its table's name gives one.
        collection: The default collection.
        warnings: Receives skipped rows and unlisted images.

    Yields:
        A sample for each row that has a label and an existing file.

    Raises:
        DataError: A table is malformed, or a path is outside `directory`.
    """
    files = dict(directory.iter_files())
    # Tables from Windows and macOS rely on path lookup that ignores case and Unicode normalization.
    paths_by_key = {_fold_path(path): path for path in files}
    unlisted_images = {path: file for path, file in files.items() if has_image_suffix(path)}
    for table_name in table_names:
        table = directory.files[table_name]
        for location, row in iter_records(table):
            # Saved samples retain their own split, regardless of the archive's name.
            default_split = None if _VERBATIM_COLUMN in row else infer_split_from_name(table_name) or split
            verbatim = _drop_edited_fields(_parse_verbatim(row.get(_VERBATIM_COLUMN, ""), location), row)
            is_saved_archive = _VERBATIM_COLUMN in row and isinstance(table, ZipMember)
            if not (is_saved_archive or "label" in verbatim):
                label = _parse_label_cell(row["text"], location, warnings)
                row["text"] = resolve_label(row, label, location) if is_review_row(row) else label
            fields = _parse_sample_fields(row, location, warnings, default_split, collection)
            path = _resolve_relative_path(row["file"], directory, location)
            path = path if path in files else paths_by_key.get(_fold_path(path), "")
            unlisted_images.pop(path, None)
            if not path:
                warnings.add_item("Rows whose file is missing, skipped", f"{row['file']!r} ({location})")
            elif not fields["label"] and "label" not in verbatim:
                kind = "that nobody has confirmed" if is_review_row(row) else "without a label"
                warnings.add_item(f"Images {kind}, skipped", files[path])
            else:
                yield Sample(name=f"{directory.path}/{path}", source=files[path], **fields | verbatim)
    for file in unlisted_images.values():
        warnings.add_item("Images that no row lists, skipped", file)


def save_samples(path: str | os.PathLike[str], samples: Iterable[Sample]) -> None:
    """Atomically write a zip archive of PNGs and a labels.csv, which `open_dataset` loads losslessly.

    Args:
        path: The archive to create or replace. Missing parent directories are created.
        samples: The samples to write.

    Raises:
        ImageError: An image cannot be decoded.
        OSError: An image cannot be read, or the archive cannot be written.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        rows = []
        for index, sample in enumerate(samples):
            rows.append(_build_row(sample, f"images/{index:06}.png"))
            # A default ZipInfo has a fixed timestamp, which makes the output deterministic.
            archive.writestr(zipfile.ZipInfo(rows[-1]["file"]), _encode_png(sample))
        archive.writestr(zipfile.ZipInfo("labels.csv"), _encode_rows(rows), zipfile.ZIP_DEFLATED)


def encode_labels_csv(samples: Mapping[str, Sample]) -> bytes:
    """Serialize a labels.csv. The loader skips a row with an empty label until it is filled in.

    Args:
        samples: The samples, keyed by relative image path.

    Returns:
        The table in UTF-8, with a byte-order mark.
    """
    rows = [_build_row(sample, path, preserve_empty_label=False) for path, sample in samples.items()]
    return _encode_rows(rows)


def _encode_rows(rows: list[dict[str, str]]) -> bytes:
    columns = list(dict.fromkeys([*_RESERVED_COLUMNS, *(name for row in rows for name in row)]))
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, columns)
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue().encode("utf-8-sig")


def iter_records(table: File) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's location and cells by column, with the path under "file", the label under "text"."""
    rows = list(iter_table_rows(table))
    header = find_header(rows, FILE_COLUMNS, LABEL_COLUMNS)
    if header is None:
        raise DataError(
            f"{table} has no header with the columns file and text (or label). Add one: file,text"
        )
    header_index, names = header
    if duplicates := [name for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(f"{table} has more than one column named {duplicates[0]!r}. Rename or remove one.")
    columns = names.copy()
    for aliases in (FILE_COLUMNS, LABEL_COLUMNS):
        columns[names.index(next(name for name in aliases if name in names))] = aliases[0]
    column_count = max(index for index, name in enumerate(names) if name) + 1
    for line_number, cells in rows[header_index + 1 :]:
        location = f"{table}, line {line_number}"
        if any(cells[column_count:]):
            raise DataError(
                f"{location} has more cells than the header's {column_count} columns. "
                'Quote text that contains the delimiter, as in "1,250".'
            )
        if [cell.casefold() for cell in cells] != names:  # Concatenated tables repeat the header.
            padded_cells = cells + [""] * (column_count - len(cells))
            yield location, {name: cell for name, cell in zip(columns, padded_cells, strict=False) if name}


def _parse_sample_fields(
    row: Mapping[str, str], location: str, warnings: LoadWarnings, split: Split | None, collection: str | None
) -> dict[str, Any]:
    """Map a row to `Sample` keyword arguments. `split` and `collection` are defaults."""
    return {
        "label": warnings.normalize_label(row["text"]),
        "split": parse_split_cell(row.get("split", ""), location) or split,
        "writer": row.get("writer") or None,
        "collection": row.get("collection") or collection,
        "extra": {name: cell for name, cell in row.items() if cell and name not in _RESERVED_COLUMNS},
    }


def _parse_verbatim(cell: str, location: str) -> dict[str, Any]:
    """Validate the verbatim column, and return the `Sample` fields that it overrides."""
    try:
        fields = json.loads(cell or "{}")
        values = [*fields.get("extra", {}).values()]
        values += [value for name, value in fields.items() if name != "extra"]
        has_known_keys = fields.keys() <= {"label", "writer", "collection", "extra"}
        if has_known_keys and all(isinstance(value, str) for value in values):
            return fields
    except (ValueError, AttributeError, RecursionError):
        pass
    raise DataError(f"{location}: the column {_VERBATIM_COLUMN!r} is reserved for save_samples. Rename it.")


def _drop_edited_fields(verbatim: dict[str, Any], row: Mapping[str, str]) -> dict[str, Any]:
    """Drop the overrides whose cells were edited later. A spreadsheet may strip a leading apostrophe."""
    cells = {"label": row["text"], "writer": row.get("writer", ""), "collection": row.get("collection", "")}
    return {
        name: value
        for name, value in verbatim.items()
        if name not in cells or cells[name].lstrip("'") == _encode_cell(value).lstrip("'")
    }


def _parse_label_cell(cell: str, location: str, warnings: LoadWarnings) -> str:
    """Unescape a label, and detect spreadsheet autoformatting."""
    if is_corrupted_cell(cell):
        raise build_corrupted_cell_error(cell, location)
    if _AUTOFORMATTED_CELL.fullmatch(cell):
        warnings.add_item(
            "Labels that a spreadsheet may have converted to a date or decimal, unchanged", cell
        )
    return unescape_cell(cell)


def _encode_cell(value: str) -> str:
    return escape_formula(_UNWRITABLE_CHARACTERS.sub(" ", value).strip())


def _resolve_relative_path(cell: str, directory: Directory, location: str) -> str:
    path = posixpath.normpath(cell.replace("\\", "/"))
    if re.match(r"/|[A-Za-z]:/|\.\.(/|$)", path):
        prefix = Path(directory.path).absolute().as_posix() + "/"
        if not path.startswith(prefix):
            raise DataError(
                f"{location}: {cell!r} is outside {directory.path}. Use a path in that directory."
            )
        return path.removeprefix(prefix)
    return path


def _fold_path(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _build_row(sample: Sample, path: str, preserve_empty_label: bool = True) -> dict[str, str]:
    """Serialize a sample. Fields that would not round-trip also go in the verbatim column."""
    values = {name: value for name, value in sample.extra.items() if re.fullmatch("[a-z][a-z0-9_]*", name)}
    values |= {
        "file": path,
        "text": sample.label,
        "split": sample.split or "",
        "writer": sample.writer or "",
        "collection": sample.collection,
        _VERBATIM_COLUMN: "",
    }
    row = {name: _encode_cell(value) for name, value in values.items()}
    parsed = _parse_sample_fields(row, sample.name, LoadWarnings(), None, None)
    expected = {name: getattr(sample, name) for name in parsed} | {"extra": dict(sample.extra)}
    overrides = {name: value for name, value in expected.items() if value != parsed[name]}
    # Without an override, the loader would skip the row as unlabeled, reject the label, or unescape it.
    if (
        (preserve_empty_label and not parsed["label"])
        or is_corrupted_cell(row["text"])
        or unescape_cell(row["text"]) != row["text"]
    ):
        overrides["label"] = sample.label
    return row | {_VERBATIM_COLUMN: json.dumps(overrides) if overrides else ""}


def _encode_png(sample: Sample) -> bytes:
    image = to_bgr(sample.image())
    is_gray = (image == image[..., :1]).all()
    return cv2.imencode(".png", image[..., 0] if is_gray else image)[1].tobytes()
