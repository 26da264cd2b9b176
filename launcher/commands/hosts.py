"""keys, serve, agent and compose."""

import typer

app = typer.Typer()
