"""One HTML page that works offline, about a run or a sweep."""
