"""The options that say how and where the work is done."""

from dataclasses import dataclass

from shelfcast.config import parsers
from shelfcast.config.addresses import parse_scheduler_address
from shelfcast.config.declaration import ALL_COMMANDS, EXECUTION_GROUP, declare_option


@dataclass(frozen=True, eq=False)
class RuntimeSettings:
    """The random seed, the thread count and the verbosity."""

    seed: int = declare_option(
        group=EXECUTION_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(0, 2**31 - 1),
        help="the random seed (default: 0)",
        default=0,
        commands=ALL_COMMANDS,
    )
    threads: int | None = declare_option(
        group=EXECUTION_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(1, 1024),
        help="threads to use (default: every core)",
        commands=ALL_COMMANDS,
    )
    quiet: bool = declare_option(
        group=EXECUTION_GROUP,
        parse=parsers.parse_boolean,
        help="print no messages or progress",
        default=False,
        commands=ALL_COMMANDS,
    )


@dataclass(frozen=True, eq=False)
class PartitionSettings:
    """The cluster, and the size of a partition."""

    cluster: str | None = declare_option(
        group=EXECUTION_GROUP,
        metavar="ADDRESS",
        parse=parse_scheduler_address,
        help="run on this Dask scheduler; local starts one here",
        commands=("plan", "forecast", "order", "replay", "backtest", "fit"),
    )
    block_size: int = declare_option(
        group=EXECUTION_GROUP,
        metavar="VALUES",
        parse=parsers.IntegerParser(100, 300_000_000),
        help="series times periods in a block of a large chain (default: 500,000)",
        default=500_000,
    )
