import hashlib
import io
import time
from dataclasses import replace
from email.utils import formatdate
from functools import partial

import pytest
from datasets.fake_archives import (
    add_prefix,
    compute_digest,
    make_images,
    make_tar,
    make_zip,
    read_jpeg_comment,
    read_tree,
    write_tree,
)
from hypothesis import given
from hypothesis import strategies as st
from tqdm import tqdm

from transferable.datasets import archives, download
from transferable.datasets.prepare import prepare
from transferable.datasets.sources import SOURCES
from transferable.domains import read_domains
from transferable.errors import InputError

FILES = make_images(
    f"{domain}/images/{label}/frame_{row}.jpg"
    for domain in ("amazon", "dslr", "webcam")
    for label in ("mug", "bike")
    for row in range(2)
)
REPOSITORY = add_prefix("project-9090f7f/data/Office31", FILES) | {
    "project-9090f7f/main.py": b"pass"
}
ARCHIVE = make_tar(REPOSITORY, "gz")


@pytest.fixture(autouse=True)
def small_office31(server, patch_dataset_origin):
    patch_dataset_origin("office31", expected=compute_digest("*/images/*/*.jpg", FILES))
    server.files["office31.tar.gz"] = ARCHIVE


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "raw" / "office31"


@pytest.fixture
def assert_prepare_fails(output_directory):
    """Return a function that asserts a one-line error with a hint, and that no file remains."""

    def assert_failure(reason):
        with pytest.raises(InputError, match=reason) as caught:
            prepare("office31", {}, output_directory)
        assert "set TRANSFERABLE_MIRROR to a directory whose office31/ contains" in str(
            caught.value
        )
        assert "\n" not in str(caught.value)
        assert not list(output_directory.parent.iterdir())

    return assert_failure


def test_download_keeps_only_images_with_their_labels(output_directory, capfd):
    prepare("office31", {}, output_directory)
    domains = read_domains(output_directory)
    for name, domain in domains.items():
        assert domain.labels == ["bike", "bike", "mug", "mug"]
        assert [read_jpeg_comment(path) for path in domain.images] == [
            f"{name}/images/{row}" for row in domain.ids
        ]
    assert len(read_tree(output_directory)) == len(FILES) + 1
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    "copy",
    [
        FILES,
        FILES | {".DS_Store": b"", "dslr/images/mug/._frame_0.jpg": b"resource fork"},
        FILES | {"already_unpacked.zip": b"not opened"},
        {"domain_adaptation_images.tar.gz": make_tar(FILES, "gz")},
    ],
    ids=["directories", "hidden files", "directories and archive", "archive"],
)
def test_mirror_gives_same_bytes_as_download(tmp_path, output_directory, server, monkeypatch, copy):
    prepare("office31", {}, tmp_path / "downloaded")
    server.requests.clear()
    write_tree(tmp_path / "mirror [1]" / "office31", copy)
    monkeypatch.setenv("TRANSFERABLE_MIRROR", str(tmp_path / "mirror [1]"))
    prepare("office31", {}, output_directory)
    assert read_tree(output_directory) == read_tree(tmp_path / "downloaded")
    assert read_tree(tmp_path / "mirror [1]" / "office31") == copy
    assert server.requests == []


def test_dataset_absent_from_mirror_is_downloaded(tmp_path, output_directory, server, monkeypatch):
    monkeypatch.setenv("TRANSFERABLE_MIRROR", str(tmp_path))
    prepare("office31", {}, output_directory)
    assert server.requests == ["office31.tar.gz"]


def test_nonexistent_mirror_raises_before_download(tmp_path, output_directory, server, monkeypatch):
    monkeypatch.setenv("TRANSFERABLE_MIRROR", str(tmp_path / "mirorr"))
    with pytest.raises(InputError, match="mirorr is not a directory"):
        prepare("office31", {}, output_directory)
    assert server.requests == []


def test_modified_file_in_mirror_fails_verification(tmp_path, monkeypatch, assert_prepare_fails):
    write_tree(tmp_path / "office31", FILES | {"dslr/images/mug/frame_0.jpg": b"changed"})
    monkeypatch.setenv("TRANSFERABLE_MIRROR", str(tmp_path))
    assert_prepare_fails("not the published ones")


@pytest.mark.parametrize("sends_length", [True, False])
def test_progress_bar_counts_bytes_with_or_without_content_length(
    output_directory, server, monkeypatch, sends_length
):
    stream, server.sends_length = io.StringIO(), sends_length
    monkeypatch.setattr(download, "create_progress_bar", partial(tqdm, file=stream))
    prepare("office31", {}, output_directory)
    last_line = stream.getvalue().rpartition("\r")[2]
    assert tqdm.format_sizeof(len(ARCHIVE)) in last_line
    assert ("100%" in last_line) == sends_length


def test_http_404_is_reported(server, assert_prepare_fails):
    server.files.clear()
    assert_prepare_fails("HTTP status 404")
    assert server.waits == []


def test_transfer_without_progress_fails_after_backoff(server, assert_prepare_fails):
    server.interruption_count, server.has_ranges = 100, False
    assert_prepare_fails("the transfer was interrupted")
    assert server.waits == [1, 2, 4]


@pytest.mark.parametrize(("count", "fraction"), [(1, 0.9), (8, 0.2)])
def test_interrupted_transfer_resumes_at_last_byte(output_directory, server, count, fraction):
    server.interruption_count, server.sent_fraction = count, fraction
    prepare("office31", {}, output_directory)
    assert (len(server.requests), server.byte_count) == (count + 1, len(ARCHIVE))
    assert len(read_domains(output_directory)["dslr"].ids) == 4


def test_transfer_restarts_if_server_ignores_range(output_directory, server):
    server.interruption_count, server.has_ranges = 1, False
    prepare("office31", {}, output_directory)
    assert server.byte_count == int(0.9 * len(ARCHIVE)) + len(ARCHIVE)


def test_transfer_restarts_if_file_changes_between_attempts(tmp_path, server, monkeypatch):
    server.interruption_count, content = 1, make_tar(FILES)
    monkeypatch.setattr(download.time, "sleep", lambda _: server.files.update({file.name: content}))
    [file] = SOURCES["office31"].downloads
    assert download.download_file(file, tmp_path).read_bytes() == content


def test_retry_after_sets_wait_and_uses_no_retry(output_directory, server):
    server.retry_after = ["30"] * 5 + [formatdate(time.time() + 900, usegmt=True), "soon"]
    prepare("office31", {}, output_directory)
    assert server.waits == [30] * 5 + [pytest.approx(900, abs=100), 1]


@pytest.mark.parametrize(("values", "waits"), [(["7200"], []), (["5"] * 11, [5] * 10)])
def test_excessive_retry_after_is_reported(server, assert_prepare_fails, values, waits):
    server.retry_after = list(values)
    assert_prepare_fails(r"HTTP status 429\), and the server asks for a wait of")
    assert server.waits == waits


@pytest.mark.parametrize(
    "response",
    [None, b"<html>", make_tar(dict(list(FILES.items())[1:]))],
    ids=["404", "web page", "missing image"],
)
def test_fallback_replaces_missing_or_invalid_copy(
    output_directory, server, patch_dataset_origin, assert_prepare_fails, response
):
    [file] = SOURCES["office31"].downloads
    fallback = replace(file, name="copy.zip", url=file.url.replace(file.name, "copy.zip"))
    patch_dataset_origin("office31", fallbacks=[[fallback]])
    server.files = {file.name: response} if response else {}
    assert_prepare_fails("from a fallback: could not download .*copy.zip")
    server.files["copy.zip"] = make_zip(FILES)
    prepare("office31", {}, output_directory)
    assert len(read_tree(output_directory)) == len(FILES) + 1


INVALID_RESPONSES = {
    "truncated tar": (ARCHIVE[: len(ARCHIVE) // 2], "truncated"),
    "truncated zip": (make_zip(REPOSITORY)[:-100], "truncated"),
    "empty": (b"", "not an archive"),
    "web page": (b"\n<!DOCTYPE html><title>Quota exceeded</title>", "a web page"),
    "other content": (make_tar({"README.md": b"moved"}), "found no 'dslr/images'"),
    "missing image": (make_tar(dict(list(FILES.items())[1:])), "not the published ones"),
    "escape from tar": (make_tar({"../../escaped": b"x"} | REPOSITORY), "outside the destination"),
    "escape from zip": (make_zip({"a/../../../escaped": b"x"}), "outside the destination"),
    "escape by link": (
        make_tar({"up/escaped": b"x"}, links={"up": "../.."}),
        "outside the destination",
    ),
}


@pytest.mark.parametrize("case", INVALID_RESPONSES)
def test_invalid_archive_is_rejected(server, assert_prepare_fails, case):
    server.files["office31.tar.gz"], reason = INVALID_RESPONSES[case]
    assert_prepare_fails(reason)


def test_member_with_absolute_path_is_rejected(tmp_path, server, assert_prepare_fails):
    server.files["office31.tar.gz"] = make_tar({str(tmp_path / "escaped"): b"x"})
    assert_prepare_fails("has an absolute path")
    assert not (tmp_path / "escaped").exists()


def test_link_within_archive_is_skipped(output_directory, server):
    server.files["office31.tar.gz"] = make_tar(REPOSITORY, links={"docs/index.md": "../README.md"})
    prepare("office31", {}, output_directory)
    assert len(read_tree(output_directory)) == len(FILES) + 1


def test_archive_above_size_limit_is_rejected(monkeypatch, assert_prepare_fails):
    monkeypatch.setattr(archives, "MAX_EXTRACTED_BYTES", 1000)
    assert_prepare_fails("extracts to over 1,000 bytes")


@pytest.mark.parametrize(
    ("published", "reason"), [({"md5": "0" * 32}, "MD5 is not"), ({"size": 7}, "instead of 7")]
)
def test_published_md5_and_size_are_verified(
    output_directory, patch_dataset_origin, assert_prepare_fails, published, reason
):
    [file] = SOURCES["office31"].downloads
    patch_dataset_origin("office31", downloads=[replace(file, **published)])
    assert_prepare_fails(reason)
    valid_file = replace(file, md5=hashlib.md5(ARCHIVE).hexdigest(), size=len(ARCHIVE))
    patch_dataset_origin("office31", downloads=[valid_file])
    prepare("office31", {}, output_directory)
    assert set(read_domains(output_directory)) == {"amazon", "dslr", "webcam"}


def test_failed_download_keeps_previous_output(output_directory, server):
    prepare("office31", {}, output_directory)
    before = read_tree(output_directory.parent)
    server.files.clear()
    with pytest.raises(InputError):
        prepare("office31", {}, output_directory)
    assert read_tree(output_directory.parent) == before


@given(st.sampled_from([ARCHIVE, make_tar(FILES), make_zip(FILES)]), st.floats(0, 1))
def test_truncated_archive_is_rejected_or_gives_complete_files(tmp_path_factory, archive, fraction):
    directory = tmp_path_factory.mktemp("cut")
    (directory / "archive").write_bytes(archive[: int(fraction * len(archive))])
    try:
        archives.extract_archive(directory / "archive", directory / "output_directory")
    except InputError:
        assert fraction < 1
    else:
        assert read_tree(directory / "output_directory").items() <= (REPOSITORY | FILES).items()
