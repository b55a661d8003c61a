"""Train gradient-boosted trees through LightGBM's C API.

Importing the `lightgbm` package also imports SciPy and Narwhals, and pandas and scikit-learn if
they are installed, which takes longer than a small fit. This module loads only the package's shared
library. The C API is documented at https://lightgbm.readthedocs.io/en/stable/C-API.html.
"""

import ctypes
import sys
import weakref
from collections.abc import Callable, Mapping
from ctypes import byref, c_char_p, c_int, c_int32, c_int64, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shelfcast.arrays import Floats
from shelfcast.runtime.system import wrap_native_import

LIBRARY_FILE_NAME = {"win32": "lib_lightgbm.dll", "darwin": "lib_lightgbm.dylib"}.get(
    sys.platform, "lib_lightgbm.so"
)
# Constants of the C API.
C_API_DTYPE_FLOAT32 = 0
C_API_DTYPE_FLOAT64 = 1
C_API_FEATURE_IMPORTANCE_SPLIT = 0
TRAINING_DATA_INDEX = 0

type Objective = Callable[[Floats], tuple[Floats, Floats]]


class Booster:
    """A LightGBM booster that is trained with a custom objective, one tree at a time.

    `matrix` is the training data, [row, feature]. `dataset_params` control how it is binned, and
    `booster_params` how trees are grown. Both hold LightGBM parameters under their main names.
    """

    def __init__(
        self, matrix: Floats, dataset_params: Mapping[str, Any], booster_params: Mapping[str, Any]
    ) -> None:
        self._row_count = len(matrix)
        dataset = _create_dataset(matrix, dataset_params)
        self._handle = c_void_p()
        weakref.finalize(self, _release_handles, self._handle, dataset)
        params = _encode_params(booster_params)
        _call_api("LGBM_BoosterCreate", dataset, params, byref(self._handle))
        # LightGBM's Python package also disables the objective by a reset. A reset draws a feature
        # sample, so passing the objective in `params` would give other trees for the same seed.
        _call_api("LGBM_BoosterResetParameter", self._handle, b"objective=none")

    @property
    def tree_count(self) -> int:
        """The number of boosting iterations so far, each of which added one tree."""
        count = c_int()
        _call_api("LGBM_BoosterGetCurrentIteration", self._handle, byref(count))
        return count.value

    def add_tree(self, objective: Objective) -> bool:
        """Grow one tree, and return True if it found no split, so that training is finished.

        `objective` maps the summed scores of the existing trees, [row], to the gradient and the
        Hessian of the loss, each [row].
        """
        scores = np.empty(self._row_count, np.float64)
        _call_api(
            "LGBM_BoosterGetPredict",
            self._handle,
            c_int(TRAINING_DATA_INDEX),
            byref(c_int64()),
            _get_pointer(scores),
        )
        gradient, hessian = (np.ascontiguousarray(array, np.float32) for array in objective(scores))
        if not gradient.shape == hessian.shape == scores.shape:
            raise ValueError(
                f"The gradient and Hessian have shapes {gradient.shape} and {hessian.shape}, "
                f"but must have shape {scores.shape}."
            )
        is_finished = c_int()
        _call_api(
            "LGBM_BoosterUpdateOneIterCustom",
            self._handle,
            _get_pointer(gradient),
            _get_pointer(hessian),
            byref(is_finished),
        )
        return bool(is_finished)

    def remove_last_tree(self) -> None:
        """Roll back the latest boosting iteration, in place."""
        _call_api("LGBM_BoosterRollbackOneIter", self._handle)

    def serialize_model(self) -> str:
        """Return all trees in LightGBM's text format."""
        capacity = 1 << 20  # Bytes. LightGBM reports the size that it needs if this is too small.
        while True:
            buffer, required_capacity = ctypes.create_string_buffer(capacity), c_int64()
            _call_api(
                "LGBM_BoosterSaveModelToString",
                self._handle,
                c_int(0),  # start_iteration
                c_int(-1),  # num_iteration: all
                c_int(C_API_FEATURE_IMPORTANCE_SPLIT),
                c_int64(capacity),
                byref(required_capacity),
                buffer,
            )
            if required_capacity.value <= capacity:
                return buffer.value.decode()
            capacity = required_capacity.value


@cache
def load_library() -> ctypes.CDLL:
    """Return LightGBM's shared library. Raise `InputError` if a system library is missing."""
    with wrap_native_import():
        library = ctypes.cdll.LoadLibrary(str(_find_library_path()))
    library.LGBM_GetLastError.restype = c_char_p
    return library


def is_library_loaded() -> bool:
    """Return whether this process has loaded LightGBM, through this module or its package."""
    return load_library.cache_info().currsize > 0 or sys.modules.get("lightgbm") is not None


def _find_library_path() -> Path:
    """Search the `lightgbm` package, as installed from a wheel, and then conda's directories."""
    spec = find_spec("lightgbm")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'lightgbm'", name="lightgbm")
    package_directory = Path(spec.origin).parent
    candidate_paths = (
        *package_directory.rglob(LIBRARY_FILE_NAME),
        Path(sys.prefix, "lib", LIBRARY_FILE_NAME),
        Path(sys.prefix, "Library", "bin", LIBRARY_FILE_NAME),
    )
    for path in candidate_paths:
        if path.is_file():
            return path
    raise ImportError(f"LightGBM's shared library is not in {package_directory} or {sys.prefix}.")


def _create_dataset(matrix: Floats, params: Mapping[str, Any]) -> c_void_p:
    """Return the handle of a dataset that holds `matrix`, [row, feature], with labels of zero."""
    is_float64 = matrix.dtype == np.float64
    is_row_major = not matrix.flags.f_contiguous
    values = np.asarray(
        matrix, np.float64 if is_float64 else np.float32, order="C" if is_row_major else "F"
    )
    row_count, feature_count = values.shape
    dataset = c_void_p()
    _call_api(
        "LGBM_DatasetCreateFromMat",
        _get_pointer(values),
        c_int(C_API_DTYPE_FLOAT64 if is_float64 else C_API_DTYPE_FLOAT32),
        c_int32(row_count),
        c_int32(feature_count),
        c_int(is_row_major),
        _encode_params(params),
        None,  # reference: no other dataset supplies the bins
        byref(dataset),
    )
    labels = np.zeros(row_count, np.float32)
    _call_api(
        "LGBM_DatasetSetField",
        dataset,
        b"label",
        _get_pointer(labels),
        c_int(row_count),
        c_int(C_API_DTYPE_FLOAT32),
    )
    return dataset


def _release_handles(booster: c_void_p, dataset: c_void_p) -> None:
    if booster:
        _call_api("LGBM_BoosterFree", booster)
    _call_api("LGBM_DatasetFree", dataset)


def _encode_params(params: Mapping[str, Any]) -> bytes:
    """Return `params` in the C API's format.

    >>> _encode_params({"max_bin": 63, "monotone_constraints": [0, -1]})
    b'max_bin=63 monotone_constraints=0,-1'
    """
    assignments = []
    for name, value in params.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        assignments.append(f"{name}={text}")
    return " ".join(assignments).encode()


def _get_pointer(array: NDArray[Any]) -> c_void_p:
    return array.ctypes.data_as(c_void_p)


def _call_api(function_name: str, *args: object) -> None:
    library = load_library()
    if getattr(library, function_name)(*args) != 0:
        raise RuntimeError(f"{function_name} failed: {library.LGBM_GetLastError().decode()}")
