"""What the Python API runs in the caller's own process."""
