"""One value as TOML on one line. tomli-w writes only whole documents, and breaks long lines."""

from typing import Any

import tomli_w


def inline(value: Any) -> str:
    """Raise TypeError for what TOML cannot hold."""
    if isinstance(value, dict):
        pairs = (f"{key(name)} = {inline(each)}" for name, each in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").removesuffix("\n")


def key(name: str) -> str:
    return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")
