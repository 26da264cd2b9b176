"""A small Dec-POMDP of our own, and shorthands for running on one."""

from pathlib import Path

from support.running import ROOT

CONTROLLERS = ROOT / "examples" / "controllers"
RELAY = CONTROLLERS / "relay.dpomdp"
ON_RELAY = f"world.name=dpomdp world.file={RELAY} evaluation.episodes=200"
RELAY_BY_HAND = CONTROLLERS / "relay.toml"


def with_east_always_reaching_right():
    """A flaw that one agent can mend alone."""
    text = RELAY_BY_HAND.read_text()
    entry = text[text.index("[[controller]]") :]
    east = entry.replace('go = "left"', 'go = "right"')
    own = [
        each.replace("start =", f'agents = "{name}"\nstart =')
        for name, each in [("west", entry), ("east", east)]
    ]
    return written("flawed.toml", "".join(own))


def written(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(name).resolve()
