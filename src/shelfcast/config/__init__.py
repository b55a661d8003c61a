"""Validated, frozen settings, shared by flags, TOML files and Python arguments."""

from shelfcast.config.loader import load_settings
from shelfcast.config.settings import Settings

__all__ = ["Settings", "load_settings"]
