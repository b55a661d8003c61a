"""Save a `Forecaster`'s model with the options that say how its sales are read, and load both."""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

from shelfcast.config import Settings
from shelfcast.config.keywords import FormatOptions
from shelfcast.export.output_files import write_files
from shelfcast.export.run_record import RunManifest
from shelfcast.ingest.model_file import read_model_file
from shelfcast.models.artifact import ModelArtifact, deserialize_model, serialize_model

# The member of the model's archive that holds the options. The command ignores it.
OPTIONS_MEMBER_NAME = "shelfcast-options.json"
SAVED_OPTION_NAMES = (
    *FormatOptions.__annotations__,
    "holidays",
    "known",
    "units",
    "price",
    "void",
    "returns",
    "sold",
    "overlap",
    "sheet",
    "exclude",
)


def save_model_file(path: Path, artifact: ModelArtifact, settings: Settings) -> None:
    """Write `artifact` and the reading options of `settings` to `path`, with no run record."""
    buffer = io.BytesIO(serialize_model(artifact.model, artifact.metadata))
    with ZipFile(buffer, "a") as archive:
        options = select_saved_options(vars(settings))
        archive.writestr(ZipInfo(OPTIONS_MEMBER_NAME), json.dumps(options))
    write_files({path: buffer.getvalue()}, replace(settings, model_file=None), RunManifest())


def load_model_file(path: Path, thread_count: int | None) -> tuple[ModelArtifact, dict[str, Any]]:
    """Return the model at `path`, and the options that it was fitted and saved with."""
    content = read_model_file(path)
    artifact = deserialize_model(content, str(path), thread_count)
    metadata = artifact.metadata
    options = {"frequency": metadata.period_unit, "target": metadata.target, "by": metadata.by}
    with ZipFile(io.BytesIO(content)) as archive:
        if OPTIONS_MEMBER_NAME in archive.namelist():
            options |= select_saved_options(json.loads(archive.read(OPTIONS_MEMBER_NAME)))
    return artifact, options


def select_saved_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `options` that are saved with a model and are set."""
    return {name: options[name] for name in SAVED_OPTION_NAMES if options.get(name)}
