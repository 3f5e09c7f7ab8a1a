"""Loading of the named arrays in NPY, NPZ, safetensors and MAT files, without pickle."""

import math
import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib import format as npy
from scipy import io, sparse

from transferable.errors import InputError
from transferable.inputs.diagnostics import wrap_parser_errors
from transferable.inputs.limits import check_size_limits

# The value None marks an object array, which needs pickle. That is an error only if it is used.
Arrays = dict[str, Any]


def load_npy(path: Path) -> Arrays:
    with wrap_parser_errors("NPY"):
        return {"X": npy.open_memmap(path, mode="r")}


def load_npz(path: Path) -> Arrays:
    arrays: Arrays = {}
    with wrap_parser_errors("NPZ"), zipfile.ZipFile(path) as archive:
        check_size_limits(bytes=sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as member:
                is_version_1 = npy.read_magic(member) == (1, 0)
                read = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
                shape, _, dtype = read(member)
                check_size_limits(values=math.prod(shape), bytes=math.prod(shape) * dtype.itemsize)
                member.seek(0)
                array = None if dtype.hasobject else npy.read_array(member)
                arrays[name.removesuffix(".npy")] = array
        if {"format", "data", "shape"} <= set(arrays):  # The keys of sparse.save_npz.
            return {"X": _validate_sparse_matrix(sparse.load_npz(path))}
    return arrays


def load_safetensors(path: Path) -> Arrays:
    from safetensors.torch import load_file  # NumPy has no bfloat16.

    with wrap_parser_errors("safetensors"):
        tensors = load_file(path).items()
        return {name: (x.float() if x.is_floating_point() else x).numpy() for name, x in tensors}


def load_mat(path: Path) -> Arrays:
    with wrap_parser_errors("MAT"):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                arrays = {name: _from_hdf5(file[name]) for name in file if not name.startswith("#")}
            return {name: array for name, array in arrays.items() if array is not None}
        try:
            names, variables = [], io.whosmat(path)
        except TypeError:  # SciPy finds no shape in the header of a MATLAB object.
            raise InputError(
                "contains a MATLAB object, such as a categorical, string or table variable. "
                "Convert it with cellstr or table2array, and save the file again."
            ) from None
        for name, shape, matlab_class in variables:
            if matlab_class != "sparse":
                check_size_limits(values=math.prod(shape))
            if matlab_class not in ("struct", "object", "function", "opaque"):
                names.append(name)
        arrays = io.loadmat(path, variable_names=names, spmatrix=False)
        return {name: _from_mat5(arrays[name]) for name in names}


def _from_mat5(array: Any) -> Any:
    if sparse.issparse(array):
        return _validate_sparse_matrix(array)
    if array.dtype == object:  # A cell array, whose cells are arrays.
        return np.array([cell.flat[0] if cell.size else "" for cell in array.flat])
    return array


def _from_hdf5(node: h5py.Dataset | h5py.Group) -> Any:
    """Convert a variable of a version 7.3 MAT file, which stores every matrix transposed."""
    if isinstance(node, h5py.Group):
        if "MATLAB_sparse" not in node.attrs or "data" not in node:  # A struct, or all zeros.
            return None
        check_size_limits(values=max(part.size for part in node.values()))
        parts = node["data"][()], node["ir"][()].astype(np.int64), node["jc"][()].astype(np.int64)
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        return _validate_sparse_matrix(sparse.csc_array(parts, shape=shape))
    check_size_limits(values=node.size)
    if node.attrs.get("MATLAB_empty"):
        return np.array([""])
    array = np.asarray(node[()]).T
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in array])
    if h5py.check_ref_dtype(node.dtype):
        return np.array([_from_hdf5(node.file[cell]).flat[0] for cell in array.flat])
    return array


def _validate_sparse_matrix(matrix: Any) -> sparse.csr_array:
    """Check the stored indices: SciPy does not, and an invalid index crashes the process."""
    if matrix.ndim != 2:
        raise InputError("has a sparse array that is not a matrix. Save one row per example.")
    check_size_limits(rows=matrix.shape[0])
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return sparse.csr_array(matrix)
