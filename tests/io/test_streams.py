"""Decompression, and the detection of truncated files."""

import bz2
import gzip
import io
import lzma
import os
import random
import threading
import zipfile

import pytest
import zstandard

from tests.io.tables import assert_input_error
from viralitynet.io import streams
from viralitynet.io.streams import iter_chunks, iter_line_blocks

TEXT = "".join(f"línea {random.Random(n).random()} 🚀\n" for n in range(20_000)).encode()


def compress_with_long_window(data):
    """As Reddit's dumps are made: streamed, so that the header asks for a window of 2 GiB."""
    parameters = zstandard.ZstdCompressionParameters(window_log=31, write_checksum=True)
    compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    return compressor.compress(data) + compressor.flush()


def build_zip(*members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._0.csv", "left by the Finder")
        for index, member in enumerate(members):
            archive.writestr(f"{index}.csv", member)
    return content.getvalue()


COMPRESSORS = [
    gzip.compress,
    bz2.compress,
    lambda data: lzma.compress(data, preset=0),
    compress_with_long_window,
    build_zip,
]
parametrize_compressor = pytest.mark.parametrize(
    "compress", COMPRESSORS, ids=["gz", "bz2", "xz", "zst", "zip"]
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "download.bin"


@parametrize_compressor
def test_iter_chunks_detects_compression_from_content(path, compress):
    path.write_bytes(compress(TEXT))
    byte_counts = []
    assert b"".join(iter_chunks(path, byte_counts.append)) == TEXT
    assert sum(byte_counts) > 0.9 * path.stat().st_size


def test_long_window_fixture_exceeds_default_limit():
    with pytest.raises(zstandard.ZstdError, match="too much memory"):
        zstandard.ZstdDecompressor().decompressobj().decompress(compress_with_long_window(TEXT))


@parametrize_compressor
def test_iter_chunks_reports_truncated_or_corrupt_file(path, compress):
    compressed = compress(TEXT)
    middle = len(compressed) // 2
    flipped = compressed[:middle] + bytes([compressed[middle] ^ 0xFF]) + compressed[middle + 1 :]
    for broken in (compressed[:20], compressed[:middle], compressed[:-1], flipped):
        path.write_bytes(broken)
        with assert_input_error("corrupt_file", r"download\.bin is cut short or damaged"):
            list(iter_chunks(path))


@pytest.mark.parametrize(
    "data", [b"hello\n" * 50, random.Random(0).randbytes(150)], ids=["compressible", "random"]
)
def test_iter_chunks_detects_zstd_truncation_at_any_byte(path, data):
    first, second = zstandard.compress(data), compress_with_long_window(data)
    for length in range(4, len(first + second)):
        path.write_bytes((first + second)[:length])
        if length != len(first):
            with assert_input_error("corrupt_file"):
                list(iter_chunks(path))


def test_iter_chunks_reads_all_zstd_frames(path):
    skippable = b"\x50\x2a\x4d\x18\x02\0\0\0hi"
    path.write_bytes(
        skippable + compress_with_long_window(TEXT) + zstandard.compress(b"") + zstandard.compress(TEXT)
    )
    assert b"".join(iter_chunks(path)) == TEXT + TEXT


@pytest.mark.parametrize("size", [64, 65, 1000])
def test_iter_line_blocks_never_splits_lines(path, monkeypatch, size):
    monkeypatch.setattr(streams, "CHUNK_BYTES", size)
    text = "".join(f"{'é🚀' * n}\r\n" for n in range(40)) + "no line end"
    path.write_bytes(compress_with_long_window(text.encode()))
    blocks = [block.decode() for block in iter_line_blocks(path)]
    assert "".join(blocks) == text
    assert len(blocks) > 3
    assert all(block.endswith("\r\n") for block in blocks[:-1])


def test_iter_chunks_rejects_zip_of_several_files(path):
    path.write_bytes(build_zip("a", "b"))
    with assert_input_error("invalid_archive", "holds 2 files"):
        list(iter_chunks(path))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_iter_chunks_reads_named_pipe(path):
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=[compress_with_long_window(TEXT)], daemon=True).start()
    assert b"".join(iter_chunks(path, lambda done: None)) == TEXT


def test_iter_chunks_ignores_misleading_suffix(tmp_path):
    for name, content in (("plain.gz", TEXT), ("gzip.zst", gzip.compress(TEXT))):
        (tmp_path / name).write_bytes(content)
        assert b"".join(iter_chunks(tmp_path / name)) == TEXT
