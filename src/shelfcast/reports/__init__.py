"""Reports of the commands' results, most of them single HTML files that work offline."""
