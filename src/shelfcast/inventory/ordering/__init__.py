"""Orders, markdowns and kitchen lists, computed from a forecast and the current inventory."""
