"""Writing tables to files, all or none."""
