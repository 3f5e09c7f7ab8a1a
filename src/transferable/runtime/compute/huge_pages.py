"""Transparent huge pages for torch's CPU allocator."""

import os


def enable_huge_pages() -> None:
    """Avoid page faults in wide layers. Call this before torch allocates its first tensor.

    It changes the environment, so only the command, the stages and worker processes call it.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
