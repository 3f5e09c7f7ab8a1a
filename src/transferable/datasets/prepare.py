"""Preparation of a data set in the directory format that `read_domains` reads."""

import json
import os
import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from transferable.datasets import archives, catalogue
from transferable.datasets.digits import generate_digits
from transferable.datasets.download import download_file
from transferable.datasets.moons import generate_moons
from transferable.datasets.paper_readers import list_data_files
from transferable.datasets.sources import SOURCES, Counts, DatasetOrigin, Digest, Download
from transferable.datasets.verify import verify_counts, verify_digest
from transferable.domains import INDEX_FILE_NAME, Domain, write_domains
from transferable.errors import InputError, format_validation_error
from transferable.utils.atomic_io import remove_path, replace_directory_atomically
from transferable.utils.dvc_workspace import get_workspace_root
from transferable.utils.formatting import format_list
from transferable.utils.progress import create_progress_bar
from transferable.utils.sampling import sample_indices

MIRROR_VARIABLE = "TRANSFERABLE_MIRROR"
MAX_ROOT_DEPTH = 3  # Number of directories in which an archive may nest a data set's root.
_METADATA_FILE_NAMES = {".ds_store", "thumbs.db", "desktop.ini"}  # Written by file managers.


def prepare(name: str, settings: dict[str, Any], output_directory: Path) -> None:
    """Generate, copy or download a data set, and verify it.

    A published data set is copied from the directory that the environment variable
    `TRANSFERABLE_MIRROR` names, if it is there, and is downloaded otherwise.

    Parameters
    ----------
    name : str
        Name of the data set, such as "moons" or "office31".
    settings : dict
        The parameters of the data set, as under `datasets:` in params.yaml. Omitted ones have
        their defaults.
    output_directory : Path
        The directory to write, which `read_domains` reads. It must be absent, be empty, or contain
        only a prepared data set, which is replaced. A failure leaves it unchanged.

    Raises
    ------
    InputError
        If `name` or `settings` is invalid, `output_directory` contains other files, or the download
        or the verification fails.
    """
    config = _validate_settings(name, settings)
    output_directory = Path(output_directory).expanduser().resolve()
    _check_replaceable(output_directory)
    with replace_directory_atomically(output_directory) as directory:
        if isinstance(config, catalogue.MoonsSettings):
            domains = generate_moons(config)
        elif isinstance(config, catalogue.DigitsSettings):
            domains = generate_digits(config, directory)
        else:
            domains = _read_published_domains(name, directory / "incoming")
            for key, domain in domains.items():
                if isinstance(config, catalogue.SampleSettings):
                    indices = sample_indices(len(domain.ids), config.rows, config.seed)
                    domain = domain.select_rows(indices)
                domains[key] = _copy_images(domain, directory / key)
            remove_path(directory / "incoming")
        write_domains(directory, domains)


def _validate_settings(name: str, settings: dict[str, Any]) -> catalogue.DatasetSettings:
    datasets = catalogue.CATALOGUE
    if name not in datasets:
        raise InputError(f"there is no data set {name!r}; choose from {', '.join(datasets)}")
    try:
        return datasets[name].settings.model_validate(settings)
    except ValidationError as error:
        raise InputError(format_validation_error(error, "datasets", name)) from error


def _check_replaceable(directory: Path) -> None:
    """Raise InputError if `directory` contains anything that `prepare` did not write."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"output_directory {directory} is a file. Choose a new directory.")
    prepared_paths = _list_prepared_paths(directory)
    names = (
        path.relative_to(directory).as_posix()
        for path in directory.rglob("*")
        if path not in prepared_paths and path.name.lower() not in _METADATA_FILE_NAMES
    )
    if other_names := sorted(islice(names, 3)):
        raise InputError(
            f"output_directory {directory} contains files that are not part of a prepared data "
            f"set, such as {format_list(other_names)}. Choose a new or empty directory."
        )


def _list_prepared_paths(directory: Path) -> set[Path]:
    """Return the files and subdirectories that belong to the index in `directory`, if any."""
    paths = {directory / INDEX_FILE_NAME}
    try:
        for name, entry in json.loads((directory / INDEX_FILE_NAME).read_bytes()).items():
            if not entry.keys() >= {"ids", "labels"}:
                return set()
            paths.update(directory / file for file in entry.get("images", [f"{name}.safetensors"]))
    except OSError, ValueError, AttributeError, TypeError:  # Absent, or not an index.
        return set()
    parents = {path.parent for path in paths}
    return paths.union(parents, *(parent.parents for parent in parents))


def _read_published_domains(name: str, temporary_directory: Path) -> dict[str, Domain]:
    """Return the verified domains of `name`. Their images may be in `temporary_directory`."""
    origin = SOURCES[name]
    name = origin.base_dataset or name
    local_copy, errors = _find_local_copy(name), []
    for copy in [local_copy] if local_copy else [origin.downloads, *origin.fallbacks]:
        remove_path(temporary_directory)
        try:
            if isinstance(copy, Path):
                return _read_verified(origin, _extract_local_archives(copy, temporary_directory))
            return _read_verified(origin, _download_files(copy, temporary_directory))
        except InputError as error:
            errors.append(str(error))
    raise InputError(
        f"{name} from {local_copy or 'its public source'}: {'; from a fallback: '.join(errors)}. "
        f"To supply a local copy, set {MIRROR_VARIABLE} to a directory whose {name}/ contains "
        f"{origin.layout}, or archives of that."
    )


def _read_verified(origin: DatasetOrigin, directory: Path) -> dict[str, Domain]:
    root = _find_root(directory, origin.root_marker)
    if isinstance(origin.expected, Digest):
        verify_digest(root, origin.expected)
    domains = origin.read(root)
    if isinstance(origin.expected, Counts):
        verify_counts(domains, origin.expected)
    return domains


def _find_local_copy(name: str) -> Path | None:
    if not (mirror := os.environ.get(MIRROR_VARIABLE)):
        return None
    root = get_workspace_root() / Path(mirror).expanduser()
    if not root.is_dir():
        raise InputError(f"{MIRROR_VARIABLE}={mirror} is not a directory; correct it or unset it")
    return root / name if (root / name).exists() else None


def _download_files(files: list[Download], temporary_directory: Path) -> Path:
    for file in files:
        path = download_file(file, temporary_directory)
        if path.name.endswith(archives.SUFFIXES):
            archives.extract_archive(path, temporary_directory)
            path.unlink()
    return temporary_directory


def _extract_local_archives(local_copy: Path, temporary_directory: Path) -> Path:
    """Return the directory to read: `local_copy`, unless it has archives and no subdirectory."""
    entries = list_data_files(local_copy, "*")
    archive_paths = [path for path in entries if path.name.endswith(archives.SUFFIXES)]
    if not archive_paths or any(path.is_dir() for path in entries):
        return local_copy
    for path in archive_paths:
        archives.extract_archive(path, temporary_directory)
    return temporary_directory


def _find_root(directory: Path, root_marker: str) -> Path:
    for depth in range(MAX_ROOT_DEPTH + 1):
        if matches := list_data_files(directory, "*/" * depth + root_marker):
            return matches[0].parents[root_marker.count("/")]
    raise InputError(f"found no {root_marker!r} among the files")


def _copy_images(domain: Domain, output_directory: Path) -> Domain:
    if domain.images is None:
        return domain
    copies = [output_directory / row_id for row_id in domain.ids]
    progress_bar = create_progress_bar(copies, f"copying {output_directory.name}")
    for copy, original in zip(progress_bar, domain.images, strict=True):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy)
    return replace(domain, images=copies)
