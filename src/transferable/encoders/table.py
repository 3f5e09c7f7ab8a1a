"""Encoding of a whole table: the features of its text, then those of its other columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from transferable.domains import Domain, Matrix, to_dense
from transferable.encoders.columns import ColumnEncoder
from transferable.encoders.text import bag_of_words
from transferable.encoders.text.extraction import TextBackbone

type EmbedFunction = Callable[[list[str], TextBackbone], np.ndarray]

# The variance of each other feature, relative to the total variance of the text features. It is
# about that of one leading principal component.
COLUMN_VARIANCE_RATIO = 1 / 32
MAX_TOTAL_VARIANCE_RATIO = 1 / 2  # The limit on their sum, so that they do not dominate the text.


@dataclass(frozen=True)
class TableEncoder:
    """The fitted state of a table's encoding, as serialisable data. No label is used."""

    columns: ColumnEncoder
    text: TextBackbone | None = None
    text_columns: list[str] | None = None  # Embedded separately. None joins each row's texts.
    # For the backbone "counts".
    vocabulary: list[str] | None = None
    hashed_term_columns: int = 0
    has_legacy_words: bool = False
    # The offset and scale of the output of `columns`, if the table also has text.
    centres: list[float] | None = None
    factors: list[float] | None = None

    @classmethod
    def fit_encode(
        cls, domains: Sequence[Domain], text: TextBackbone, embed: EmbedFunction
    ) -> tuple[TableEncoder, list[Matrix]]:
        """Return the encoder and each domain's rows. `text` and `embed` apply to text columns."""
        encoder = cls(ColumnEncoder.fit(domains))
        tables = [encoder.columns(domain) for domain in domains]
        if not domains[0].texts:
            return encoder, tables
        if text.name == bag_of_words.COUNTS:
            vocabulary = bag_of_words.fit_vocabulary(t for domain in domains for t in domain.texts)
            encoder = cls(encoder.columns, text, None, vocabulary, bag_of_words.HASHED_TERM_COLUMNS)
        else:
            names = [name for name, column in domains[0].raw.items() if column.kind == "text"]
            encoder = cls(encoder.columns, text, names)
        rows = encoder._encode_texts(domains, embed)
        if tables[0].shape[1]:
            encoder = encoder._fit_column_scales(np.concatenate(tables), _normalise_counts(rows))
        ends = np.cumsum([len(domain.ids) for domain in domains])
        parts = (rows[end - len(table) : end] for table, end in zip(tables, ends, strict=True))
        return encoder, list(map(encoder._join_features, parts, tables, strict=True))

    def encode_domain(self, domain: Domain, embed: EmbedFunction) -> Matrix:
        """Return the feature rows of `domain`. `embed` applies to text columns."""
        table = self.columns(domain)
        if not self.text:
            return table
        return self._join_features(self._encode_texts([domain], embed), table)

    @cached_property
    def _term_indices(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.vocabulary or [])}

    def _encode_texts(self, domains: Sequence[Domain], embed: EmbedFunction) -> Matrix:
        assert self.text
        if self.text_columns:
            cells = [c for name in self.text_columns for d in domains for c in d.raw[name].cells]
            blocks = np.split(embed(cells, self.text), len(self.text_columns))
            return np.hstack(blocks) / len(blocks) ** 0.5  # Rows keep their unit norm.
        texts = [text for domain in domains for text in domain.texts]
        if self.vocabulary is None:
            return embed(texts, self.text)
        options = self._term_indices, self.hashed_term_columns, self.has_legacy_words
        return bag_of_words.count_terms(texts, *options)

    def _fit_column_scales(self, table: np.ndarray, text_rows: Matrix) -> TableEncoder:
        # The total variance of rows of unit norm is 1 - |mean|^2.
        text_variance = max(1 - np.square(text_rows.mean(axis=0)).sum(), 1e-6)
        variance_ratio = min(COLUMN_VARIANCE_RATIO, MAX_TOTAL_VARIANCE_RATIO / table.shape[1])
        stds = table.std(axis=0, dtype=np.float64)
        factors = np.sqrt(variance_ratio * text_variance) / np.where(stds > 0, stds, np.inf)
        centres = table.mean(axis=0, dtype=np.float64)
        return replace(self, centres=centres.tolist(), factors=factors.tolist())

    def _join_features(self, text_rows: Matrix, table: Matrix) -> Matrix:
        if self.factors is None:
            return text_rows
        scaled = ((to_dense(table) - self.centres) * self.factors).astype(np.float32)
        if isinstance(text_rows, np.ndarray):
            return np.hstack([text_rows, scaled])
        return sparse.hstack([_normalise_counts(text_rows), sparse.csr_array(scaled)], "csr")


def _normalise_counts(rows: Matrix) -> Matrix:
    """Return log-scaled counts at unit norm. Dense rows are embeddings, which have unit norm."""
    if isinstance(rows, np.ndarray):
        return rows
    data, row_indices = np.log1p(rows.data), np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
    data /= np.sqrt(np.bincount(row_indices, np.square(data)))[row_indices]
    return sparse.csr_array((data, rows.indices, rows.indptr), rows.shape)
