"""The model file format, against the files of earlier releases in tests/stored.

To record the files of a release before it is published, write its settings.toml and run
`python tests/models/test_stored_format.py VERSION`.
"""

import json
import sys
import zipfile
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import shelfcast
from shelfcast.models.artifact import MODEL_MANIFEST_NAME, ModelMetadata
from shelfcast.models.stored_format import (
    LEGACY_KEYS,
    METADATA_ATTRIBUTE_BY_KEY,
    STORED_CLASSES,
    THREAD_COUNT_ATTRIBUTE,
)

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
DEFAULT_MODEL_PATH = STORED_DIRECTORY / "0.3" / "chain.model"
BLEND_MODEL_PATH = STORED_DIRECTORY / "0.2" / "blend.model"
# The keys that release 0.3 writes for the classes that no file in tests/stored contains.
UNRECORDED_KEYS_BY_TAG = {
    "Blueprint": ["model", "layers", "kernel", "dropout", "look_back", "context", "channels"],
    "Context": ["families", "names", "priors", "low", "high", "centre", "deviation"],
    "Network": ["config", "weights", "widening", "shape", "curve"],
    "Pretrained": ["name", "look_back", "widening", "shape", "verbatim"],
}


def read_manifest(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(MODEL_MANIFEST_NAME))


def iter_class_keys(value):
    """Yield the tag and the keys of every stored class within the JSON `value`."""
    if isinstance(value, list):
        for item in value:
            yield from iter_class_keys(item)
    elif isinstance(value, dict):
        if value.get("kind") == "class":
            keys = [LEGACY_KEYS.get(key, key) for key in value["items"]]
            yield value["name"].rpartition(".")[2], keys
        yield from iter_class_keys(list(value.values()))


def get_init_field_names(dataclass_type):
    return {field.name for field in fields(dataclass_type) if field.init}


def record_release_files(version):
    directory = STORED_DIRECTORY / version
    shelfcast.fit(settings=directory / "settings.toml")
    (directory / "chain.model.run.toml").unlink()
    forecast = shelfcast.forecast(settings=directory / "settings.toml")
    forecast.select("store", "item", "date", "mean").write_csv(directory / "forecast.csv")


@pytest.mark.parametrize("tag", STORED_CLASSES)
def test_stored_class_lists_every_init_field(tag):
    module_name, class_name, attribute_by_key = STORED_CLASSES[tag]
    field_names = get_init_field_names(getattr(import_module(module_name), class_name))
    assert sorted(attribute_by_key.values()) == sorted(field_names - {THREAD_COUNT_ATTRIBUTE})


def test_metadata_keys_list_every_init_field():
    assert set(METADATA_ATTRIBUTE_BY_KEY.values()) == get_init_field_names(ModelMetadata)


def test_stored_class_keys_match_released_files():
    # Release 0.3 recorded only the default model. The blend of 0.2 has several more classes.
    released_keys_by_tag = dict(UNRECORDED_KEYS_BY_TAG)
    for path in (BLEND_MODEL_PATH, DEFAULT_MODEL_PATH):
        released_keys_by_tag.update(iter_class_keys(read_manifest(path)["model"]))
    keys_by_tag = {tag: list(entry.attribute_by_key) for tag, entry in STORED_CLASSES.items()}
    assert keys_by_tag == released_keys_by_tag


def test_metadata_keys_match_released_file():
    assert list(METADATA_ATTRIBUTE_BY_KEY) == list(read_manifest(DEFAULT_MODEL_PATH)["about"])


@pytest.mark.parametrize(
    ("version", "settings_name", "forecast_name"),
    [
        ("0.1", "settings.toml", "forecast.csv"),
        ("0.2", "settings.toml", "forecast.csv"),
        ("0.2", "blend.toml", "blend.csv"),
        ("0.3", "settings.toml", "forecast.csv"),
    ],
)
def test_released_model_gives_recorded_forecast(version, settings_name, forecast_name):
    forecast = shelfcast.forecast(settings=STORED_DIRECTORY / version / settings_name)
    expected = pl.read_csv(STORED_DIRECTORY / version / forecast_name, try_parse_dates=True)
    assert_frame_equal(forecast.select(expected.columns), expected, rel_tol=1e-3)


if __name__ == "__main__":
    record_release_files(sys.argv[1])
