"""What an agent makes of its observation in mpe2's simple_spread."""

import math

LEFT, RIGHT, DOWN, UP = range(4)
COASTING = 0.3  # about how many seconds an agent glides for once it stops pushing
RING = 0.25


def observe(observation):
    """Which way, and how far, the nearest of three landmarks is from where the agent would stop."""
    vx, vy, _, _, *offsets = observation[:10].tolist()
    x, y = min(offsets[0:2], offsets[2:4], offsets[4:6], key=lambda each: math.hypot(*each))
    x, y = x - COASTING * vx, y - COASTING * vy
    way = (RIGHT if x > 0 else LEFT) if abs(x) > abs(y) else (UP if y > 0 else DOWN)
    return way, min(int(math.hypot(x, y) / RING), 4)
