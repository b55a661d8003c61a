"""The settings that the file written by tune inherits from the input file."""

import tomllib
from datetime import date

from shelfcast.export.tuned_settings import format_settings_toml, load_inherited_settings

INPUT_TOML = """\
sales = "postgresql://ann:secret@db/shop"
products = "sqlite:///shop.db"
model-file = "old.model"
leaves = 9
since = 2024-09-12

[forecast]
out = "-"
model_file = "other.model"
"""


def test_inherited_settings_omit_password_and_model_file(tmp_path):
    settings_path = tmp_path / "chain.toml"
    settings_path.write_text(INPUT_TOML)
    document = load_inherited_settings(settings_path, tmp_path / "new")
    assert tomllib.loads(format_settings_toml("A comment.", document)) == {
        "sales": "postgresql://ann@db/shop",
        "products": "../shop.db",
        "since": date(2024, 9, 12),
        "forecast": {"out": "-"},
    }
