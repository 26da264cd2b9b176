"""Sizes past which input is refused. docs/settings.md lists them."""

MAX_AGENTS = 4096
MAX_ACTIONS = 256
MAX_VALUES = 65_536  # of one state variable
MAX_COPIES = 262_144
MAX_MESSAGE_BYTES = 64 * 2**20
MAX_EXPERIMENT_BYTES = 2**20
