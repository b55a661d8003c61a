"""The Python API: each command as a function, and the steps of a plan as values to hold."""
