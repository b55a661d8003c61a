"""Reading the sales: table layouts, POS exports, duplicates and overlapping files."""
