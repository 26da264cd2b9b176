"""Runs an experiment under Docker Compose."""
