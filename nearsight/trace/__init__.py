"""Reading a trace: its format, its SQL tables, and its decoded rounds."""
