"""Readers that turn a file, a database query or a data frame into a `RawTable`."""
