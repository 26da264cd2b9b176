"""Writing the trace."""
