"""The journal: an append-only SQLite file of a chain's plans and of what its users report.

The names of its tables and columns are a stored format. In it, `morning` is the planning date,
`made` the creation time, and `cut` the depth of a markdown.
"""
