"""One agent process: its protocol logic, its socket, its learners and their tables."""
