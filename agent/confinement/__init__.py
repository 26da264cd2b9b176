"""Has the Linux kernel keep a process to its own files. docs/safety.md says what that stops."""
