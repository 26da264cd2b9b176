"""Starts the local processes that run a learner's code."""
