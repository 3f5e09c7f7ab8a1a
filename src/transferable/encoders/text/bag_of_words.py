"""Counts of unigrams and bigrams: a text backbone that needs no download."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import regex
from scipy import sparse

from transferable.encoders.hashing import MIN_NAMED_ROW_COUNT, hash_value

COUNTS = "counts"
MAX_TERMS = 5_000  # As in the Amazon reviews benchmark.
HASHED_TERM_COLUMNS = 2_048
# Scripts without spaces, and emoji. Each of their characters, with its combining marks, is a word.
_UNSPACED = r"[\p{lb=ID}\p{lb=CJ}\p{lb=SA}\p{lb=AK}\p{Extended_Pictographic}]"
WORD_PATTERN = rf"(?V1){_UNSPACED}\p{{M}}*|[\w--{_UNSPACED}]+"
# `re` does not match combining marks with \w, so this pattern splits a word at each of them.
LEGACY_WORD_PATTERN = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+"


def fit_vocabulary(texts: Iterable[str]) -> list[str]:
    """Return the `MAX_TERMS` most frequent terms in `MIN_NAMED_ROW_COUNT` or more `texts`."""
    counts = Counter(term for text in texts for term in set(_split_terms(text, is_legacy=False)))
    terms = [term for term, count in counts.items() if count >= MIN_NAMED_ROW_COUNT]
    return sorted(sorted(terms, key=lambda term: (-counts[term], term))[:MAX_TERMS])


def count_terms(
    texts: Sequence[str], term_indices: dict[str, int], bucket_count: int, is_legacy: bool = False
) -> sparse.csr_array:
    """Count the terms of `term_indices` in `texts`, and other words in `bucket_count` buckets."""

    @cache
    def find_column(term: str) -> int | None:
        # Rare bigrams are not hashed: they are so many that they would mask the rare words.
        if term in term_indices or " " in term or not bucket_count:
            return term_indices.get(term)
        return len(term_indices) + hash_value(term, bucket_count)[0]

    indices, offsets = [], [0]
    for text in texts:
        indices += [i for i in map(find_column, _split_terms(text, is_legacy)) if i is not None]
        offsets.append(len(indices))
    entries = np.ones(len(indices), np.float32), np.array(indices, np.int32), np.int32(offsets)
    counts = sparse.csr_array(entries, shape=(len(texts), len(term_indices) + bucket_count))
    counts.sum_duplicates()
    return counts


def _split_terms(text: str, is_legacy: bool) -> list[str]:
    if is_legacy:
        words = re.findall(LEGACY_WORD_PATTERN, text.casefold())
    else:
        words = regex.findall(WORD_PATTERN, unicodedata.normalize("NFKC", text).casefold())
    return words + [" ".join(pair) for pair in pairwise(words)]
