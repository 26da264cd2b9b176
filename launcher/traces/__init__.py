"""Ways to study a trace."""
