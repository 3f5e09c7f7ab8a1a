"""Size limits of an input. Each is checked before the memory is allocated."""

from transferable.errors import TooLargeError

SIZE_LIMITS = {
    "bytes": 8 * 2**30,  # Per file, decompressed.
    "rows": 5_000_000,
    "columns": 2_000_000,
    "values": 2**30,  # Rows times columns of a dense table.
    "classes": 10_000,
}


def check_size_limits(**sizes: int) -> None:
    """Raise TooLargeError if one of `sizes` exceeds the entry of `SIZE_LIMITS` with its name."""
    for unit, size in sizes.items():
        if size > (limit := SIZE_LIMITS[unit]):
            raise TooLargeError(f"has {size:,} {unit}, and the limit is {limit:,}. Use a subset.")
