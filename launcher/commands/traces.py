"""trace summary, show, sql, audit and replay."""

import typer

app = typer.Typer()
