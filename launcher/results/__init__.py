"""The figures of a run or a sweep, and how they are printed and saved."""
