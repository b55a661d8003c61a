"""Read the bytes of a saved model from disk. `shelfcast.models.artifact` parses them."""

from pathlib import Path

from shelfcast.errors import InputError, OptionName


def read_model_file(path: Path) -> bytes:
    """Return the archive at `path`, for `deserialize_model`."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            "unreadable_source",
            f"{error.strerror}.",
            source=path,
            option="model_file",
            hint=t"Check {OptionName('model_file')}.",
        ) from None
