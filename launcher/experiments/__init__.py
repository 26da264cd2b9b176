"""From the settings that a user gave to a checked plan."""
