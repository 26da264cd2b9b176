"""What every side shares, and what users import."""
