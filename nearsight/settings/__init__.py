"""An experiment's settings, and how they are checked."""
