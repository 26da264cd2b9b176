"""Reads a network from a file. docs/graph-files.md describes the formats."""

from environment_server.graph_files.reader import read_graph

__all__ = ["read_graph"]
