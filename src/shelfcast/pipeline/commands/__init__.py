"""One module for each command, whose `run_COMMAND(context)` composes the pipeline's steps."""
