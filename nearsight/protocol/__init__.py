"""The wire protocol: its messages, their bytes, and the sockets and keys that carry them."""
