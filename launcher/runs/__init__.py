"""Run folders: starting, resuming and evaluating runs, and reading what they saved."""
