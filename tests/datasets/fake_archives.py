"""Small fakes of the published data sets, as mappings from a path to its bytes."""

import hashlib
import io
import tarfile
import zipfile

from PIL import Image

from transferable.datasets.sources import Digest


def encode_jpeg(text):
    """Return a JPEG with the comment `text`, which identifies the file that a row came from."""
    buffer = io.BytesIO()
    Image.new("RGB", (1, 1)).save(buffer, "JPEG", comment=text)
    return buffer.getvalue()


def read_jpeg_comment(path):
    with Image.open(path) as image:
        return image.info["comment"].decode()


def make_images(paths):
    return {path: encode_jpeg(path) for path in paths}


def add_prefix(prefix, files):
    return {f"{prefix}/{path}": content for path, content in files.items()}


def make_tar(files, compression="", links=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for path, target in (links or {}).items():
            member = tarfile.TarInfo(path)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return buffer.getvalue()


def write_tree(directory, files):
    for path, content in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(content)


def read_tree(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def compute_digest(pattern, files):
    lines = (f"{hashlib.sha256(files[path]).hexdigest()}  {path}\n" for path in sorted(files))
    return Digest(pattern, hashlib.sha256("".join(lines).encode()).hexdigest())
