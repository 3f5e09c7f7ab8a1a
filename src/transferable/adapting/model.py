"""An adapted classifier with its preprocessing, stored as JSON and safetensors."""

import shutil
import tempfile
import warnings
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import load_file

from transferable.adapting import output_paths
from transferable.adapting.encoding import encode_new_domain
from transferable.adapting.evaluation.summary import EvaluationSummary
from transferable.adapting.metadata import (
    RESTORE_HINT,
    ModelMetadata,
    read_metadata,
    write_metadata,
)
from transferable.adapting.output_paths import METADATA, PROBABILITIES, REPORT, SUMMARY, WEIGHTS
from transferable.adapting.predictions import Predictions
from transferable.domains import hash_file
from transferable.errors import InputError
from transferable.inputs.loading import read_new
from transferable.inputs.readers.in_memory import save_images_as_files
from transferable.model.student import Student, load_student, save_student
from transferable.utils.atomic_io import read_json, write_json, write_text

if TYPE_CHECKING:
    from transferable.model.predictor import Predictor

_SUMMARY_PREFIX = "classes."  # Of the arrays of `class_summary` in model.safetensors.
_PACKAGE_PATH = str(Path(__file__).parent)


class UnlikeTargetWarning(UserWarning):
    """New rows have drifted from the target that the model was adapted to."""


class DoNotUseWarning(UserWarning):
    """The run that saved the model set ``do_not_use``. The message repeats its headline."""


@dataclass(frozen=True)
class Model:
    """An adapted classifier with its preprocessing.

    Attributes
    ----------
    metadata : ModelMetadata
        The content of model.json: the method, classes, input schema and preprocessing.
    predictor : Student or Predictor
        The network that maps features to class probabilities: a distilled `Student`, which contains
        no rows, or in a model of format 1 or 2 the method's own `Predictor`, which may.
    class_summary : dict of str to ndarray
        A Gaussian of each class, for adapting again without the source. Empty in formats 1 and 2.
    """

    metadata: ModelMetadata
    predictor: Student | Predictor
    class_summary: dict[str, np.ndarray] = field(repr=False)

    def predict(self, new: Any, encoding: str = "utf-8") -> Predictions:
        """Classify data of the type that the model was adapted on.

        Parameters
        ----------
        new : path, DataFrame, image, or list of images, texts or records
            The rows to classify.
        encoding : str, default="utf-8"
            The encoding of `new`, if it is a text file.

        Returns
        -------
        Predictions
            The class probabilities of each row, in input order.

        Warns
        -----
        UnlikeTargetWarning
            If `new` has drifted from the target that the model was adapted to.
        """
        metadata = self.metadata
        with tempfile.TemporaryDirectory() if metadata.backbone else nullcontext() as directory:
            data = save_images_as_files(new, Path(directory)) if directory else new
            domain, notes = read_new(data, metadata.input_schema, encoding)
            features = encode_new_domain(domain, metadata)
        probabilities = self.predictor.predict_proba(features)
        if (class_count := probabilities.shape[1]) != len(metadata.classes):
            raise ValueError(f"the weights have {class_count} classes, not {len(metadata.classes)}")
        messages = metadata.target.detect_drift(domain, features) if metadata.target else []
        for message in messages:
            warnings.warn(message, UnlikeTargetWarning, skip_file_prefixes=(_PACKAGE_PATH,))
        return Predictions(
            domain.ids, metadata.classes, probabilities, notes, messages, metadata.decision
        )

    def save(self, output_directory: str | Path) -> None:
        """Write model.json and model.safetensors to `output_directory`.

        If it contains the results of a run with other weights, they are deleted.
        """
        directory = output_paths.expand_path(output_directory)
        obsolete_names: list[str] = []
        with output_paths.write_run(directory, [], obsolete_names) as staging_directory:
            digest = _write_model(staging_directory, self)
            with suppress(OSError, ValueError, KeyError, TypeError):
                if read_json(directory / SUMMARY)["weights_sha256"] != digest:
                    obsolete_names += output_paths.RUN_FILES


@dataclass(frozen=True)
class SavedModel(Model):
    """A `Model` that `load` read, with the results of the run that wrote it.

    Attributes
    ----------
    directory : Path
        The directory from which the model was read.
    has_checksum : bool
        Whether model.json has a checksum, which `load` has verified. Formats 1 and 2 have none.
    verdict : EvaluationSummary or None
        The content of verdict.json. None if that file is missing, invalid or from another run.
    probabilities_sha256 : str or None
        The hash of the run's probabilities.csv.
    """

    directory: Path
    has_checksum: bool
    verdict: EvaluationSummary | None = None
    probabilities_sha256: str | None = None

    @cached_property
    def predictions(self) -> Predictions | None:
        """The target's predictions, read lazily. None if their file is missing or modified."""
        path = self.directory / PROBABILITIES
        if not path.is_file() or hash_file(path) != self.probabilities_sha256:
            return None
        stored = Predictions.from_probabilities_csv(
            path.read_bytes().decode(), self.metadata.classes
        )
        return replace(stored, rule=self.metadata.decision)

    def predict(self, new: Any, encoding: str = "utf-8") -> Predictions:
        """Classify `new` as `Model.predict` does, with a `DoNotUseWarning` if the run set one."""
        try:
            predictions = super().predict(new, encoding)
        except (ValueError, LookupError, RuntimeError) as error:
            if self.has_checksum or isinstance(error, InputError):
                raise
            raise InputError(
                f"{self.directory / METADATA} cannot be applied ({error}), and may have been"
                f" edited. {RESTORE_HINT}"
            ) from error
        if self.metadata.rejection:
            warnings.warn(self.metadata.rejection, DoNotUseWarning, stacklevel=2)
        return predictions

    def save(self, output_directory: str | Path) -> None:
        """Write the model, and its run's results if they are intact, to `output_directory`."""
        if self.verdict is None or self.predictions is None:
            return super().save(output_directory)
        directory, names = (
            output_paths.expand_path(output_directory),
            [REPORT, output_paths.METRICS],
        )
        with output_paths.write_run(directory, [], names) as staging_directory:
            write_results(staging_directory, self, self.predictions, self.verdict)
            for path in filter(Path.is_file, (self.directory / name for name in names)):
                shutil.copyfile(path, staging_directory / path.name)


def _write_model(directory: Path, model: Model) -> str:
    """Write the files of `model` to `directory`, and return the hash of the weights."""
    _save_weights(model, directory / WEIGHTS)
    write_metadata(directory / METADATA, model.metadata, digest := hash_file(directory / WEIGHTS))
    return digest


def write_results(
    directory: Path, model: Model, predictions: Predictions, summary: EvaluationSummary
) -> None:
    """Write the files of a run to `directory`, with hashes that link `summary` to the others."""
    content = asdict(summary) | {"weights_sha256": _write_model(directory, model)}
    write_text(directory / output_paths.PREDICTIONS, predictions.to_csv())
    write_text(directory / PROBABILITIES, predictions.to_probabilities_csv())
    content["probabilities_sha256"] = hash_file(directory / PROBABILITIES)
    write_json(directory / SUMMARY, content)


def load(model_directory: str | Path) -> SavedModel:
    """Load a model that `adapt` or `save` wrote. No code in its files is executed.

    Parameters
    ----------
    model_directory : str or Path
        The directory that contains model.json and model.safetensors, from this release or an
        earlier one.

    Returns
    -------
    SavedModel
        The model, with the ``verdict`` and ``predictions`` of its run if their files are intact.

    Raises
    ------
    InputError
        If a file of the model is missing, damaged, edited or from a later release.

    Examples
    --------
    >>> model = transferable.load("model")  # doctest: +SKIP
    >>> model.predict("next_week.csv").to_frame()  # doctest: +SKIP
    """
    directory = output_paths.expand_path(model_directory)
    metadata, digest, has_checksum = read_metadata(directory / METADATA)
    weights = directory / WEIGHTS
    if not weights.is_file() or hash_file(weights) != digest:
        raise InputError(f"{weights} is missing, damaged or from another run. {RESTORE_HINT}")
    fields = metadata, *_load_weights(weights, metadata), directory.absolute(), has_checksum
    with suppress(OSError, ValueError, KeyError, TypeError):  # The run's results are optional.
        if (content := read_json(directory / SUMMARY))["weights_sha256"] == digest:
            summary = TypeAdapter(EvaluationSummary).validate_python(content)
            if summary.do_not_use:  # Format 2 records this only in verdict.json.
                metadata.rejection = summary.headline
            return SavedModel(*fields, summary, content["probabilities_sha256"])
    return SavedModel(*fields)


def _save_weights(model: Model, path: Path) -> None:
    if not isinstance(model.predictor, Student):
        from transferable.model.serialisation import save_predictor

        return save_predictor(model.predictor, path)
    arrays = {_SUMMARY_PREFIX + name: array for name, array in model.class_summary.items()}
    save_student(model.predictor, path, **arrays)


def _load_weights(path: Path, metadata: ModelMetadata) -> tuple[Student | Predictor, dict]:
    """Return the predictor and the class summary in `path`."""
    if not metadata.is_distilled:
        from transferable.model.serialisation import load_predictor  # It imports torch.

        return load_predictor(path), {}
    student, arrays = load_student(path), load_file(path)
    names = [name for name in arrays if name.startswith(_SUMMARY_PREFIX)]
    return student, {name.removeprefix(_SUMMARY_PREFIX): arrays[name] for name in names}
