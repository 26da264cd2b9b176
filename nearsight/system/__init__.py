"""What the operating system provides: files, process settings and child processes."""
