"""The documented entry points of the data generators in `shelfcast.synthetic`."""
