"""The shared stylesheet, and the cache of compiled templates."""

import re

import pytest

from shelfcast.reports.rendering import get_jinja_environment, read_stylesheet

WCAG_AA_CONTRAST_RATIO = 4.5


def compute_relative_luminance(hex_color):
    channels = [byte / 255 for byte in bytes.fromhex(hex_color)]
    red, green, blue = (
        channel / 12.92 if channel <= 0.04045 else ((channel + 0.055) / 1.055) ** 2.4
        for channel in channels
    )
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def render_in_new_environment():
    template = get_jinja_environment.__wrapped__().get_template("components.html")
    return str(template.module.render_list(["<b>"], "warnings"))


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    directory = tmp_path / "cache"
    monkeypatch.setattr("sys.pycache_prefix", str(directory))
    return directory


@pytest.mark.parametrize("text_color", ["text", "muted", "green", "amber"])
def test_stylesheet_meets_wcag_aa_contrast(text_color):
    stylesheet = read_stylesheet()
    colors = dict(re.findall(r"--(\w+): #(\w{6})", stylesheet))
    backgrounds = ["ffffff", colors["highlight"], *re.findall(r"background: #(\w{6})", stylesheet)]
    background_luminance = min(map(compute_relative_luminance, backgrounds))
    text_luminance = compute_relative_luminance(colors[text_color])
    assert (background_luminance + 0.05) / (text_luminance + 0.05) >= WCAG_AA_CONTRAST_RATIO


def test_environment_escapes_markup(cache_directory):
    assert "&lt;b&gt;" in render_in_new_environment()


def test_bytecode_cache_avoids_recompilation(cache_directory, monkeypatch):
    expected = render_in_new_environment()
    monkeypatch.delattr("jinja2.Environment.compile")
    assert render_in_new_environment() == expected


def test_bytecode_cache_ignores_corrupt_entry(cache_directory):
    expected = render_in_new_environment()
    (cache_file,) = cache_directory.rglob("*.jinja")
    cache_file.write_bytes(cache_file.read_bytes()[:20])
    assert render_in_new_environment() == expected


def test_bytecode_cache_ignores_unwritable_directory(cache_directory, monkeypatch):
    expected = render_in_new_environment()
    (cache_file,) = cache_directory.rglob("*.jinja")
    # No directory can be created below a regular file.
    monkeypatch.setattr("sys.pycache_prefix", str(cache_file))
    assert render_in_new_environment() == expected
