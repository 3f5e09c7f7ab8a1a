import pytest

from transferable.inputs.loading import read_pair


@pytest.fixture
def read_inputs(tmp_path):
    """Return a function that writes and reads a source and a target, which defaults to it."""

    def read_files(source, target=None, suffix=".csv", **options):
        paths = tmp_path / f"source{suffix}", tmp_path / f"target{suffix}"
        for path, text in zip(paths, (source, target or source), strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_pair(*paths, **options)

    return read_files
