"""The gallery file: a header, the embedder, and a record for each enrollment. See docs/file-formats.md.

A record is appended past the size that the header declares, and is committed by rewriting the header in
place. Enrollment therefore never copies the file, and an interrupted write leaves the gallery unchanged.
"""

from __future__ import annotations

import os
import re
import struct
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from tinysight.errors import DataError, ModelError, OptionError
from tinysight.io.atomic import write_atomically

GALLERY_MAGIC = b"\x89GALLERY"
VERSION = 1
MAX_BYTES = 2 << 30
MAX_IDENTITIES = 100_000
MAX_NAME_LENGTH = 200
MAX_IMAGES_PER_IDENTITY = 200

EMBEDDING_DTYPE = np.dtype("<f2")

_HEADER_STRUCT = struct.Struct("<8sIIQQ")
_HEADER_SIZE = _HEADER_STRUCT.size + 4
_RECORD_STRUCT = struct.Struct("<HH?")
_FORBIDDEN_NAME_CHARACTERS = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Header(NamedTuple):
    """The file header, in on-disk field order. The body is the embedder followed by the records."""

    body_checksum: int
    embedder_size: int
    body_size: int

    def pack(self) -> bytes:
        fields = _HEADER_STRUCT.pack(GALLERY_MAGIC, VERSION, *self)
        return fields + zlib.crc32(fields).to_bytes(4, "little")

    def with_appended(self, content: bytes) -> Header:
        """Return the header of this body with `content` appended."""
        checksum = zlib.crc32(content, self.body_checksum)
        return Header(checksum, self.embedder_size, self.body_size + len(content))


class Record(NamedTuple):
    """Unit-norm embeddings of one identity. `is_conflicting`: they matched another identity at enrollment."""

    name: str
    embeddings: np.ndarray
    is_conflicting: bool

    def pack(self) -> bytes:
        name = self.name.encode()
        prefix = _RECORD_STRUCT.pack(len(name), len(self.embeddings), self.is_conflicting)
        return prefix + name + self.embeddings.tobytes()


def is_gallery_file(path: Path) -> bool:
    """Return whether `path` has the `.gallery` suffix or starts with the magic number."""
    if path.suffix == ".gallery" or not path.is_file():
        return path.suffix == ".gallery"
    with path.open("rb") as file:
        return file.read(len(GALLERY_MAGIC)) == GALLERY_MAGIC


def is_valid_name(name: str) -> bool:
    """Return whether `name` is non-empty NFC text within the length limit, without control characters."""
    return (
        0 < len(name) <= MAX_NAME_LENGTH
        and not _FORBIDDEN_NAME_CHARACTERS.search(name)
        and unicodedata.is_normalized("NFC", name)
    )


def build_corruption_error(path: object, detail: str) -> ModelError:
    return ModelError(f"{path} is damaged: {detail}. Restore it from a backup, or enroll into a new gallery.")


def open_file(path: Path, mode: str = "rb") -> BinaryIO:
    """Open `path` unbuffered.

    Raises:
        FileNotFoundError: `path` does not exist.
        ModelError: `path` is not a regular file.
    """
    path.stat()
    if not path.is_file():
        raise ModelError(f"{path} is not a file. Pass the path of a .gallery file.")
    return path.open(mode, buffering=0)  # type: ignore[return-value]


def read_header(file: BinaryIO) -> Header:
    """Read and validate the header.

    Raises:
        ModelError: The header is corrupt, or has a newer format version.
    """
    for _ in range(3):  # Readers take no lock, so a concurrent write can cause a torn read.
        file.seek(0)
        content = file.read(_HEADER_SIZE)
        if not content.startswith(GALLERY_MAGIC):
            raise ModelError(
                f"{file.name} is damaged, or is not a gallery. Create one with `tinysight enroll`."
            )
        if content[_HEADER_STRUCT.size :] == zlib.crc32(content[: _HEADER_STRUCT.size]).to_bytes(4, "little"):
            break
    else:
        raise build_corruption_error(file.name, "its header does not match its checksum")
    _, version, *fields = _HEADER_STRUCT.unpack_from(content)
    if version > VERSION:
        raise ModelError(
            f"{file.name} was created by a newer release of tinysight (gallery version {version}; this "
            f"release reads up to {VERSION}). Upgrade tinysight to use it."
        )
    header = Header(*fields)
    if not header.embedder_size <= header.body_size <= MAX_BYTES:
        raise build_corruption_error(
            file.name, f"the sizes in its header are inconsistent, or exceed {MAX_BYTES >> 30} GiB"
        )
    return header


def read_body(file: BinaryIO, header: Header, offset: int = 0) -> bytes:
    """Read the body from `offset` to its end, without verifying the checksum.

    Raises:
        ModelError: The file is truncated.
    """
    if os.fstat(file.fileno()).st_size < _HEADER_SIZE + header.body_size:
        raise build_corruption_error(file.name, "it is truncated")
    with open(file.fileno(), "rb", closefd=False) as buffered_file:  # Buffering prevents short reads.
        buffered_file.seek(_HEADER_SIZE + offset)
        return buffered_file.read(header.body_size - offset)


def parse_records(content: memoryview, dimensions: int, path: object) -> Iterator[Record]:
    """Yield the records in `content`. `path` is used in error messages.

    Raises:
        ModelError: A record is malformed.
    """
    offset = 0
    while offset < len(content):
        try:
            name_length, image_count, is_conflicting = _RECORD_STRUCT.unpack_from(content, offset)
            offset += _RECORD_STRUCT.size + name_length
            name = str(content[offset - name_length : offset], "utf-8")
            values = np.frombuffer(content, EMBEDDING_DTYPE, image_count * dimensions, offset)
            embeddings = values.reshape(image_count, dimensions)
        except (struct.error, ValueError) as error:
            raise build_corruption_error(path, "a record cannot be parsed") from error
        if not (is_valid_name(name) and image_count):
            raise build_corruption_error(path, "a record has an invalid name, or no embeddings")
        offset += embeddings.nbytes
        yield Record(name, embeddings, is_conflicting)


def create_file(path: Path, embedder: bytes) -> None:
    """Write a gallery file without records.

    Raises:
        FileExistsError: `path` exists.
    """
    _require_posix()
    path.parent.mkdir(parents=True, exist_ok=True)
    with _open_parent_directory(path) as directory_descriptor:
        _acquire_lock(directory_descriptor)
        if os.path.lexists(path):
            raise FileExistsError(f"{path} exists. Open it with Gallery.open, or choose another path.")
        rewrite_file(path, embedder, b"")


@contextmanager
def open_locked(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing under an exclusive lock, and discard a killed writer's uncommitted data."""
    _require_posix()
    while True:
        with open_file(path, "r+b") as file:
            _acquire_lock(file.fileno())
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                continue  # The file was replaced while this process waited for the lock.
            committed_size = _HEADER_SIZE + read_header(file).body_size
            if os.fstat(file.fileno()).st_size > committed_size:
                file.truncate(committed_size)
            yield file
            return


def append_records(file: BinaryIO, header: Header, records: bytes) -> None:
    """Append and commit packed `records`. `file` is from `open_locked`, and `header` is its current header.

    Raises:
        DataError: The body would exceed `MAX_BYTES`.
    """
    if header.body_size + len(records) > MAX_BYTES:
        raise DataError(f"{file.name} would exceed the limit of {MAX_BYTES >> 30} GiB. Remove some names.")
    committed_size = _HEADER_SIZE + header.body_size
    try:
        _write_and_sync(file, committed_size, records)
    except OSError:
        file.truncate(committed_size)
        raise
    _write_and_sync(file, 0, header.with_appended(records).pack())


def rewrite_file(path: Path, embedder: bytes, records: bytes) -> None:
    """Replace the file atomically. The caller holds its lock.

    A new file has mode 0600; an existing one keeps its owner and mode.
    """
    path = path.resolve()
    # A temporary file left by a killed writer would retain the records that are now removed.
    for sibling in path.parent.iterdir():
        if re.fullmatch(rf"\.partial-\d+-{re.escape(path.name)}", sibling.name):
            sibling.unlink()
    header = Header(0, len(embedder), 0).with_appended(embedder).with_appended(records)
    with (
        write_atomically(path) as temporary_path,
        open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        file.writelines([header.pack(), embedder, records])
        if path.exists():
            _copy_permissions(file.fileno(), path)
    with _open_parent_directory(path) as directory_descriptor:
        os.fsync(directory_descriptor)  # Otherwise a power failure could restore a removed identity.


def _copy_permissions(descriptor: int, path: Path) -> None:
    """Copy the owner and mode of `path` to `descriptor`, so that running readers keep their access."""
    status = path.stat()
    try:
        os.fchown(descriptor, status.st_uid, status.st_gid)
    except PermissionError:
        raise PermissionError(
            f"Only the owner of {path}, or root, can remove names, because the file is rewritten. "
            "Nothing was removed."
        ) from None
    os.fchmod(descriptor, status.st_mode & 0o777)


@contextmanager
def _open_parent_directory(path: Path) -> Iterator[int]:
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_and_sync(file: BinaryIO, offset: int, content: bytes) -> None:
    file.seek(offset)
    while content:
        content = content[file.write(content) :]
    os.fsync(file.fileno())


def _acquire_lock(descriptor: int) -> None:
    """Block for an exclusive lock, which is released when `descriptor` is closed or the process exits."""
    import fcntl

    fcntl.flock(descriptor, fcntl.LOCK_EX)


def _require_posix() -> None:
    if os.name != "posix":
        raise OptionError(
            "Windows can read a gallery, but not modify one. Enroll under WSL, or on the device."
        )
