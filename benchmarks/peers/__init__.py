"""The same learning task written with other tools, sharing no code with Nearsight."""
