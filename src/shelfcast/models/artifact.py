"""A fitted model with its metadata, as a ZIP archive of JSON, NumPy arrays and LightGBM text.

An archive holds no pickle, so loading one runs no code.
"""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from shelfcast.config import Settings
from shelfcast.errors import CommandName, InputError, OptionName
from shelfcast.formatting import format_count, format_truncated_list
from shelfcast.models import FittedModel
from shelfcast.models.serialization import ModelSerializer, deserialize_model_value
from shelfcast.models.stored_format import METADATA_ATTRIBUTE_BY_KEY
from shelfcast.panel.panel import Panel
from shelfcast.run_log import RunLog
from shelfcast.version import __version__

# Increases when an older release could misread a new file.
MODEL_FORMAT_VERSION = 3
MODEL_MANIFEST_NAME = "shelfcast-model.json"
# What reading a truncated, edited or foreign archive may raise.
CORRUPT_MODEL_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    ImportError,
)


@dataclass(frozen=True)
class ModelMetadata:
    """What a model was fitted on. `last_sales_date` is the ISO date on which its sales ended."""

    model_name: str
    period_unit: str
    target: str
    by: str | None
    last_sales_date: str
    horizon: int
    covariate_names: list[str]

    @classmethod
    def from_panel(cls, panel: Panel, horizon: int, settings: Settings) -> Self:
        """Return the metadata of a fit on `panel` with `settings`, for `horizon` periods."""
        last_period = max(panel.recorded_period_count - 1, 0)
        next_start = panel.periods.to_dates(last_period + 1)
        if panel.periods.unit == "month":  # A month may be dated by any of its days.
            month = panel.periods.to_dates(last_period).astype("datetime64[M]")
            next_start = (month + np.timedelta64(1, "M")).astype("datetime64[D]")
        return cls(
            model_name=settings.model,
            period_unit=panel.periods.unit,
            target=settings.target,
            by=settings.by,
            last_sales_date=str(next_start - np.timedelta64(1, "D")),
            horizon=horizon,
            covariate_names=list(panel.known_covariates),
        )


@dataclass(frozen=True)
class ModelArtifact:
    """A fitted model with its metadata. `label` names it in messages."""

    label: str
    metadata: ModelMetadata
    model: FittedModel

    def check_applicability(
        self,
        panel: Panel,
        horizon: int,
        settings: Settings,
        log: RunLog,
        *,
        is_model_named: bool,
    ) -> None:
        """Raise `InputError` unless the model can forecast `panel`, and log lesser mismatches.

        It must have the frequency, target and aggregation of `settings`, and also their model if
        `is_model_named`. It must not have seen the periods that it is to forecast.
        """
        metadata = self.metadata
        self._check_options(panel, settings, is_model_named)
        planning_date = str(panel.periods.to_date(panel.today_index))
        if metadata.last_sales_date >= planning_date:
            raise InputError(
                "incompatible_model",
                f"{self.label} was fitted on sales up to {metadata.last_sales_date}, so it has "
                f"seen what it would forecast from {planning_date} on.",
                option="model_file",
                hint=t"Fit it with {OptionName('today', planning_date)}, or leave out "
                t"{OptionName('model_file')}.",
            )
        log.info(
            f"Using {self.label}: {metadata.model_name}, "
            f"fitted on sales up to {metadata.last_sales_date}."
        )
        self._warn_about_covariates(list(panel.known_covariates), log)
        if horizon > metadata.horizon:
            fitted_horizon = format_count(metadata.horizon, metadata.period_unit)
            log.warning(
                f"{self.label} was fitted to look {fitted_horizon} ahead, not {horizon}. "
                "Fit it with a longer --horizon."
            )

    def _check_options(self, panel: Panel, settings: Settings, is_model_named: bool) -> None:
        fitted_and_requested = {
            "frequency": (self.metadata.period_unit, panel.periods.unit),
            "target": (self.metadata.target, settings.target),
            "by": (self.metadata.by, settings.by),
        }
        if is_model_named:
            fitted_and_requested["model"] = (self.metadata.model_name, settings.model)
        for option, (fitted_value, requested_value) in fitted_and_requested.items():
            if fitted_value != requested_value:
                preposition = "with" if fitted_value else "without"
                raise InputError(
                    "incompatible_model",
                    t"{self.label} was fitted {preposition} {OptionName(option, fitted_value)}.",
                    option=option,
                    hint="Do the same here, or fit a new model.",
                )

    def _warn_about_covariates(self, covariate_names: list[str], log: RunLog) -> None:
        fitted_names = self.metadata.covariate_names
        if missing_names := [name for name in fitted_names if name not in covariate_names]:
            log.warning(
                f"{self.label} was fitted with columns that this run lacks: "
                f"{format_truncated_list(missing_names)}."
            )
        if new_names := [name for name in covariate_names if name not in fitted_names]:
            log.warning(
                f"{self.label} has not learned from {format_truncated_list(new_names)}. "
                "Fit it again to use them."
            )


def serialize_model(model: FittedModel, metadata: ModelMetadata) -> bytes:
    """Return the archive of `model` and `metadata`. Equal models give equal bytes."""
    serializer = ModelSerializer()
    manifest = {
        "format": MODEL_FORMAT_VERSION,
        "version": __version__,
        "about": {key: getattr(metadata, name) for key, name in METADATA_ATTRIBUTE_BY_KEY.items()},
        "model": serializer.serialize_value(model),
    }
    members = {MODEL_MANIFEST_NAME: json.dumps(manifest).encode(), **serializer.blobs}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            # A `ZipInfo` has a fixed timestamp, where a plain name would get the current time.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def deserialize_model(content: bytes, label: str, thread_count: int | None) -> ModelArtifact:
    """Return the artifact in the archive `content`, set to predict on `thread_count` threads."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:  # Reading verifies each CRC.
            members = {name: archive.read(name) for name in archive.namelist()}
        manifest = json.loads(members[MODEL_MANIFEST_NAME])
        if manifest["format"] > MODEL_FORMAT_VERSION:
            raise InputError(
                "incompatible_version",
                f"{label} was saved by shelfcast {manifest['version']} in a newer format than "
                f"{__version__} reads.",
                option="model_file",
                hint=t"Upgrade shelfcast, or run {CommandName('fit')} again.",
            )
        model = deserialize_model_value(manifest["model"], members, thread_count or 0)
        attributes = {
            name: manifest["about"][key] for key, name in METADATA_ATTRIBUTE_BY_KEY.items()
        }
        return ModelArtifact(label, ModelMetadata(**attributes), model)
    except InputError:
        raise
    except CORRUPT_MODEL_ERRORS:
        raise InputError(
            "corrupt_file",
            f"{label} is not a shelfcast model, or is damaged.",
            option="model_file",
            hint=t"Make one with {CommandName('fit')}.",
        ) from None
