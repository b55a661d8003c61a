"""Conversion of a fitted model to JSON values and named binary blobs, and back.

Deserialization executes no code from a file: arrays are read without pickle, and only the classes
in `stored_format.STORED_CLASSES` are constructed.
"""

import io
from dataclasses import dataclass, field, fields
from importlib import import_module
from typing import Any

import numpy as np

from shelfcast.models.default.booster_model import BoosterModel
from shelfcast.models.stored_format import LEGACY_KEYS, STORED_CLASSES, THREAD_COUNT_ATTRIBUTE
from shelfcast.runtime.system import wrap_native_import

TAG_BY_CLASS = {
    (stored_class.module_name, stored_class.class_name): tag
    for tag, stored_class in STORED_CLASSES.items()
}


@dataclass
class ModelSerializer:
    """Converts values to JSON, and collects their arrays and boosters in `blobs` by file name."""

    blobs: dict[str, bytes] = field(default_factory=dict)

    def serialize_value(self, value: Any) -> Any:
        """Return `value` as JSON. All but scalars and lists become objects with a `kind`."""
        if isinstance(value, np.ndarray | np.generic):
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return {"kind": kind, "file": self._add_blob(buffer.getvalue(), "npy")}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return list(map(self.serialize_value, value))
        if type(value) is tuple:
            return {"kind": "tuple", "items": list(map(self.serialize_value, value))}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            items = {key: self.serialize_value(item) for key, item in value.items()}
            return {"kind": "dict", "items": items}
        if isinstance(value, BoosterModel):
            return {"kind": "booster", "file": self._add_blob(value.model_string.encode(), "txt")}

        module_name, class_name = type(value).__module__, type(value).__qualname__
        tag = TAG_BY_CLASS.get((module_name, class_name))
        if tag is None:
            raise TypeError(f"{module_name}.{class_name} is not listed in STORED_CLASSES")
        items = {
            key: self.serialize_value(getattr(value, attribute))
            for key, attribute in STORED_CLASSES[tag].attribute_by_key.items()
        }
        return {"kind": "class", "name": tag, "items": items}

    def _add_blob(self, blob: bytes, extension: str) -> str:
        file_name = f"{len(self.blobs)}.{extension}"
        self.blobs[file_name] = blob
        return file_name


def deserialize_model_value(value: Any, blobs: dict[str, bytes], thread_count: int) -> Any:
    """Return the object that `ModelSerializer` converted to `value` and `blobs`.

    A file does not store a thread count, so a model that has one receives `thread_count`.
    """
    if isinstance(value, list):
        return [deserialize_model_value(item, blobs, thread_count) for item in value]
    if not isinstance(value, dict):
        return value
    match value["kind"]:
        case "array" | "scalar":
            array = np.load(io.BytesIO(blobs[value["file"]]), allow_pickle=False)
            return array if value["kind"] == "array" else array[()]
        case "tuple":
            return tuple(deserialize_model_value(value["items"], blobs, thread_count))
        case "booster":
            return BoosterModel(blobs[value["file"]].decode())
    items = {
        key: deserialize_model_value(item, blobs, thread_count)
        for key, item in value["items"].items()
    }
    if value["kind"] == "dict":
        return items
    tag = value["name"].rpartition(".")[2]  # Formats 1 and 2 prefix the tag with a module name.
    return _build_stored_instance(tag, items, thread_count)


def _build_stored_instance(tag: str, items: dict[str, Any], thread_count: int) -> Any:
    stored_class = STORED_CLASSES[tag]
    with wrap_native_import():
        model_class = getattr(import_module(stored_class.module_name), stored_class.class_name)
    attributes = {
        stored_class.attribute_by_key[LEGACY_KEYS.get(key, key)]: item
        for key, item in items.items()
    }
    if any(class_field.name == THREAD_COUNT_ATTRIBUTE for class_field in fields(model_class)):
        attributes[THREAD_COUNT_ATTRIBUTE] = thread_count
    return model_class(**attributes)
