"""Starts agents on other hosts, through ssh or another launcher."""
