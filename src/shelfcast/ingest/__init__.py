"""Reading the input tables: file formats, header matching, cell parsing and validation."""
