"""The options of output files."""

from dataclasses import dataclass

from shelfcast.config import parsers
from shelfcast.config.declaration import ALL_COMMANDS, EXECUTION_GROUP, declare_option


@dataclass(frozen=True, eq=False)
class OutputSettings:
    """How files are encoded."""

    no_bom: bool = declare_option(
        group=EXECUTION_GROUP,
        parse=parsers.parse_boolean,
        help="omit the UTF-8 byte order mark, which Excel needs, from CSV files with accents",
        default=False,
        commands=ALL_COMMANDS,
    )
