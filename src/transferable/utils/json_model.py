"""A pydantic model that is stored as a JSON file."""

from pathlib import Path
from typing import Self

from pydantic import ValidationError

from transferable.errors import InputError, format_validation_error
from transferable.settings import StrictConfig
from transferable.utils.atomic_io import write_json


class JsonModel(StrictConfig):
    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Parse the file at `path`, or raise an InputError that names it and each invalid field."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError(format_validation_error(error, prefix=f"{path}, ")) from None

    def write_file(self, path: Path) -> None:
        write_json(path, self.model_dump())
