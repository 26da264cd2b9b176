"""The ways of joining a server to its agents: in one process, locally, and over TCP."""
