"""Sizes past which input is refused. docs/settings.md lists them."""

MAX_AGENTS = 4096
MAX_ACTIONS = 256
MAX_VARIABLES = 1024
MAX_VALUES = 65_536  # of one state variable
MAX_COPIES = 2**20
MAX_BATCHES = 2  # of an episode
MAX_STEPS = 10**15
MAX_TICKS = 10**6  # of a training episode
MAX_MESSAGE_BYTES = 64 * 2**20
MAX_SIGHTINGS = 2**28  # agents × agents in sight × copies, on one tick
MAX_LOGGED_NAMES = 32
MAX_NAME_LENGTH = 100  # of a logged figure
MAX_EXPERIMENT_BYTES = 2**20
