"""The validated input tables as values, which readers produce and the core consumes."""
