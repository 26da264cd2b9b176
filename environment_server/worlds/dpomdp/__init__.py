"""The world that runs any .dpomdp file."""
