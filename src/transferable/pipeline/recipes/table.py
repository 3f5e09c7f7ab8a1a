"""A table's columns, with missing values imputed and categories and dates encoded."""

from pathlib import Path

from transferable.domains import Domain, Matrix
from transferable.encoders.columns import ColumnEncoder
from transferable.errors import InputError
from transferable.pipeline.storage import write_rows
from transferable.settings import StrictConfig

READS = "table"


class Settings(StrictConfig):
    pass


def extract(_: Settings, domains: dict[str, Domain], sources: list[str], directory: Path) -> str:
    for name, rows in encode_domains(domains).items():
        write_rows(directory, name, rows)
    return "float32"


def encode_domains(domains: dict[str, Domain]) -> dict[str, Matrix]:
    """Encode `domains` with one encoder, which is fitted on all of them without labels."""
    if any(domain.texts for domain in domains.values()):
        raise InputError("The data has a column of text. In params.yaml, use the recipe `text`.")
    encoder = ColumnEncoder.fit(list(domains.values()))
    return {name: encoder(domain) for name, domain in domains.items()}
