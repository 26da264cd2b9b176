"""The Python API. It is the one part of this package that imports the launcher."""
