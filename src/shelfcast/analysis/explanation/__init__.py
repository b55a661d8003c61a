"""Attribution of a forecast to its causes, and what-if scenarios."""
