"""Formatting of lists and counts for messages."""

from collections.abc import Iterable


def format_list(items: Iterable[object], max_items: int = 20) -> str:
    """Join the first `max_items` of `items`, quoting and escaping strings, and count the rest."""
    items = list(items)
    text = ", ".join(repr(x[:200]) if isinstance(x, str) else str(x) for x in items[:max_items])
    return text if len(items) <= max_items else f"{text} and {len(items) - max_items:,} more"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
