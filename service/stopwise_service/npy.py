"""Arrays as .npy files."""

import io
import math
from typing import Any

import numpy as np

from stopwise.spec import invalid

_HEADER_READERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


def write_npy(array: Any) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def with_paths(request: Any, file: bytes) -> Any:
    """A request, as plain data, with the file's paths as its model's."""
    model = request.get("model") if isinstance(request, dict) else None
    if not isinstance(model, dict) or model.get("type") != "paths" or "values" in model:
        raise invalid("/model", "Beside an uploaded file, the model must be of type `paths`, without `values`")
    return request | {"model": model | {"values": read_npy(file)}}


def read_npy(data: bytes) -> Any:
    """An array of numbers. Unlike `np.load`, this never allocates on the word of the header alone."""
    file = io.BytesIO(data)
    try:
        shape, by_column, dtype = _HEADER_READERS[np.lib.format.read_magic(file)[0]](file)
    except Exception:  # a broken header can raise nearly anything in NumPy's parser
        raise invalid("/model/values", "This is not a .npy file; write it with numpy.save") from None
    if dtype.kind not in "fiu":
        raise invalid("/model/values", f"The .npy file should hold numbers, not {dtype.name}")
    if len(shape) not in (2, 3) or min(shape) < 1:
        raise invalid("/model/values", f"The shape should be [path][time] or [path][time][asset], not {shape}")
    if len(data) - file.tell() != math.prod(shape) * dtype.itemsize:
        raise invalid("/model/values", f"The size of the .npy file does not fit its shape {shape}; is it cut short?")
    values = np.frombuffer(data, dtype, offset=file.tell()).reshape(shape, order="F" if by_column else "C")
    return np.array(values, dtype=float, order="C")
