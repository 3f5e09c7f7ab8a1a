"""Verification that a copy of a data set equals the published one."""

from pathlib import Path

from transferable.datasets.paper_readers import list_data_files
from transferable.datasets.sources import Counts, Digest
from transferable.domains import Domain, hash_file, hash_text
from transferable.errors import InputError
from transferable.utils.progress import create_progress_bar


def verify_digest(root: Path, expected: Digest) -> None:
    """Compare the files under `root` with `expected`.

    It hashes extracted files, since an archive that is generated on request has no stable hash.
    """
    files = list_data_files(root, expected.pattern, expected.max_per_directory)
    paths = {}
    for path in files:
        first, *rest = path.relative_to(root).parts
        paths["/".join([expected.aliases.get(first, first), *rest])] = path
    progress_bar = create_progress_bar(sorted(paths), "verifying", unit=" files")
    manifest = "".join(f"{hash_file(paths[name])}  {name}\n" for name in progress_bar)
    if hash_text(manifest) != expected.sha256:
        raise InputError(
            f"the files {expected.pattern} are not the published ones: "
            "some are missing, added or changed"
        )


def verify_counts(domains: dict[str, Domain], expected: Counts) -> None:
    """Compare the row and class counts of `domains` with `expected`, and reject empty images."""
    classes = {label for domain in domains.values() for label in domain.labels}
    for name, domain in domains.items():
        count, expected_count = len(domain.ids), expected.row_counts[name]
        if count != expected_count:
            raise InputError(f"{name} has {count:,} images instead of {expected_count:,}")
        if missing := classes.difference(domain.labels):
            raise InputError(f"{name} lacks the class {min(missing)!r}, which other domains have")
        for image in domain.images or []:
            if image.stat().st_size == 0:
                raise InputError(f"the image {image} is empty")
    if len(classes) != expected.class_count:
        raise InputError(f"there are {len(classes)} classes instead of {expected.class_count}")
