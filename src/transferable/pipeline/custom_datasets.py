"""The watch and index stages, which turn a user's domains into a data set of the pipeline.

The paths cannot be DVC dependencies, because an experiment's copy lacks files that git ignores.
"""

import filecmp
from contextlib import chdir
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

from transferable.domains import Domain, hash_file, write_domains
from transferable.errors import InputError
from transferable.inputs.context import ReadOptions
from transferable.inputs.images.directories import iter_visible_files
from transferable.inputs.loading import read_named_domains
from transferable.inputs.schema import format_schema_summary
from transferable.pipeline.paths import RAW_DIRECTORY, WATCHED_DIRECTORY
from transferable.pipeline.plan.schema import DatasetPlan, Settings
from transferable.pipeline.storage import read_raw_domains
from transferable.utils.atomic_io import read_json, replace_directory_atomically, write_json
from transferable.utils.dvc_workspace import get_workspace_root


def hash_dataset_files(dataset: str) -> None:
    """Hash the files of every domain, so that the index stage reruns only if one has changed.

    A domain whose files are absent keeps its hashes, so results that were pulled stay up to date.
    """
    settings = DatasetPlan.load(dataset).settings
    destination = WATCHED_DIRECTORY / f"{dataset}.json"
    hashes = _hash_domains(_resolve_paths(settings))
    previous = read_json(destination) if destination.is_file() else {}
    for name in [name for name, files in hashes.items() if not files]:
        message = f"{settings['domains'][name]}, the domain {name!r} of {dataset}, has no files"
        if not previous.get(name):
            raise InputError(
                f"{message}. Correct its path in params.yaml. To use a colleague's results "
                f"without the files, run `dvc pull --with-deps index@{dataset}`."
            )
        print(f"{message} on this machine. Keeping the recorded hashes.")
        hashes[name] = previous[name]
    write_json(destination, hashes)


def index_dataset(dataset: str, section: str) -> None:
    """Read `dataset`, which the `section` of params.yaml defines, and store it in data/raw."""
    settings = DatasetPlan.load(dataset).settings
    paths, root, destination = _resolve_paths(settings), Path.cwd(), RAW_DIRECTORY / dataset
    inputs = {"settings": settings, "files": _hash_domains(paths)} if section == "own_lists" else {}
    if inputs and _can_keep_index(dataset, inputs):
        print(f"Files of {dataset} are absent from this machine. Keeping {destination}.")
        return
    options = {f.name: settings[f.name] for f in fields(ReadOptions) if f.name in settings}
    with chdir(get_workspace_root()), replace_directory_atomically(root / destination) as directory:
        domains, schema, notes = read_named_domains(paths, settings["unlabelled"], **options)
        print(*format_schema_summary(schema), *notes, sep="\n")
        has_list = any(domains[name].images and not path.is_dir() for name, path in paths.items())
        if has_list and section != "own_lists":
            raise InputError(
                f"DVC cannot detect a change to an image that a list names. In params.yaml, move "
                f"{dataset} from own_datasets to own_lists, whose images are hashed on every run."
            )
        # The images are not copied, so these hashes invalidate later stages when one changes.
        images = [path for domain in domains.values() for path in domain.images or []]
        write_json(directory / "hashes.json", list(map(hash_file, images)))
        if inputs:
            write_json(directory / "inputs.json", inputs)
        portable = {name: _make_paths_relative(domain, root) for name, domain in domains.items()}
        write_domains(directory, portable, base_directory=destination)


def _can_keep_index(dataset: str, inputs: dict[str, Any]) -> bool:
    """Return whether a domain of `dataset` is absent, and all else matches the stored index."""
    directory = RAW_DIRECTORY / dataset
    if not (directory / "inputs.json").is_file():
        return False
    previous, files = read_json(directory / "inputs.json"), inputs["files"]
    present = {name: hashes for name, hashes in files.items() if hashes}
    if previous != inputs | {"files": previous["files"] | present}:
        return False
    domains = [domain.images for domain in read_raw_domains(dataset).values() if domain.images]
    if present == files and all(any(map(Path.exists, images)) for images in domains):
        return False
    recorded = zip(chain(*domains), read_json(directory / "hashes.json"), strict=True)
    return all(hash_file(path) == digest for path, digest in recorded if path.exists())


def _hash_domains(paths: dict[str, Path]) -> dict[str, dict[str, str]]:
    return {
        name: {file.relative_to(path).as_posix(): hash_file(file) for file in _list_files(path)}
        for name, path in paths.items()
    }


def _resolve_paths(settings: Settings) -> dict[str, Path]:
    return {name: _resolve_path(Path(p).expanduser()) for name, p in settings["domains"].items()}


def _resolve_path(path: Path) -> Path:
    """Return the workspace's `path`, unless an experiment's copy has a different version of it."""
    workspace = get_workspace_root()
    if workspace == Path():
        return path
    for file in _list_files(path):
        if not ((workspace / file).is_file() and filecmp.cmp(file, workspace / file)):
            return path.absolute()
    return workspace / path


def _list_files(path: Path) -> list[Path]:
    files = [path / name for name in sorted(iter_visible_files(path))] if path.is_dir() else [path]
    return [file for file in files if file.is_file()]


def _make_paths_relative(domain: Domain, root: Path) -> Domain:
    """Strip `root` from image paths, so that an experiment's copy writes the same index."""
    images = [p.relative_to(root) if p.is_relative_to(root) else p for p in domain.images or []]
    return replace(domain, images=images or None)
