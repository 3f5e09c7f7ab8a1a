"""Feature hashing of rare categories and terms, which a saved model must not contain."""

from hashlib import blake2b

MIN_NAMED_ROW_COUNT = 5  # A value that fewer rows have is hashed, and is never stored.


def hash_value(value: str, bucket_count: int) -> tuple[int, int]:
    """Return two independent bucket indices for `value`, the same on every platform."""
    digest = blake2b(value.encode(errors="surrogatepass"), digest_size=16).digest()
    return int.from_bytes(digest[:8]) % bucket_count, int.from_bytes(digest[8:]) % bucket_count
