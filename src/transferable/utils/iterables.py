"""Operations on iterables that the standard library lacks."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable


def group_by[T, Key: Hashable](items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
