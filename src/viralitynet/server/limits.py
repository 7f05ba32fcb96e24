"""Resource limits. Exceeding one gives 408, 413 or 503."""

from msgspec import Struct, field

MIB = 1 << 20


class Limits(Struct, frozen=True):
    """`name` is the key in the response of /v1/model."""

    max_json_bytes: int = field(default=16 * MIB, name="json_bytes")
    max_file_bytes: int = field(default=64 * MIB, name="file_bytes")
    max_unpacked_bytes: int = field(default=256 * MIB, name="unpacked_bytes")
    max_file_rows: int = field(default=100_000, name="file_rows")
    max_buffered_bytes: int = field(default=256 * MIB, name="held_bytes")  # over all open requests
    max_interactive_jobs: int = field(default=512, name="quick_jobs")  # queued or running
    max_bulk_jobs: int = field(default=8, name="long_jobs")
    read_timeout_seconds: float = field(default=30, name="silent_seconds")  # per chunk of a body
