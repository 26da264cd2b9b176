"""The command line, and the clusters that it starts."""
