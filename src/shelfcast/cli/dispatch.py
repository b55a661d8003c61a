"""Run the command that the arguments name, and return its exit code."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import shelfcast
from shelfcast.cli.error_messages import format_error
from shelfcast.cli.parser import parse_arguments
from shelfcast.config import load_settings
from shelfcast.config.declaration import APP_COMMANDS
from shelfcast.console import print_message
from shelfcast.errors import InputError, OptionName
from shelfcast.runtime.startup import configure_process

# Polars and NumPy size their thread pools on import, which must follow `configure_process`.
lazy from shelfcast.pipeline.context import create_context, open_context

EXIT_INPUT_ERROR = 2
EXIT_INTERRUPTED = 130
COMMANDS_WITHOUT_OUTPUT = ("demo", "check", "record", *APP_COMMANDS)
OUT_OF_MEMORY_MESSAGE = (
    "shelfcast: this run needs more memory than there is. "
    "Use --since, --frequency week, a shorter --horizon, or fewer stores at a time."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, and return its exit code.

    Without `argv`, the arguments are those of the process, which is then configured for speed.
    """
    words = sys.argv[1:] if argv is None else list(argv)
    try:
        arguments = parse_arguments(words)
        command = arguments.pop("command")
        _run_command(command, arguments, owns_process=argv is None)
    except InputError as error:
        print_message(format_error(error))
        return EXIT_INPUT_ERROR
    except MemoryError:
        print_message(OUT_OF_MEMORY_MESSAGE)
        return EXIT_INPUT_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return 0


def _run_command(command: str, arguments: dict[str, Any], *, owns_process: bool) -> None:
    settings = load_settings(command, arguments)
    if settings.out is None and command not in COMMANDS_WITHOUT_OUTPUT:
        raise InputError(
            "missing_option",
            "There is nowhere to write.",
            option="out",
            hint=t"Add {OptionName('out')}, as shelfcast {command} --help shows.",
        )
    if command in APP_COMMANDS:
        getattr(shelfcast, command)(**arguments)
        return
    module_name = f"shelfcast.pipeline.commands.{command}"
    if owns_process:  # This also limits BLAS to one thread, at less cost than `open_context`.
        configure_process(command, settings, module_name)
    run_command = getattr(import_module(module_name), f"run_{command}")
    with (create_context if owns_process else open_context)(command, arguments) as context:
        run_command(context)
