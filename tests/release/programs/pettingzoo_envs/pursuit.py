"""What a pursuer makes of its observation in PettingZoo's pursuit, and where it stands."""

import numpy as np

EVADERS = 2  # the observation's layer that counts them


def observe(observation):
    """Which way the nearest evader in the window lies along each axis, or 3 if there is none."""
    columns, rows = np.nonzero(observation[:, :, EVADERS])
    middle = len(observation) // 2
    offsets = [
        (x - middle, y - middle) for x, y in zip(columns.tolist(), rows.tolist(), strict=True)
    ]
    if not offsets:
        return 3, 3
    nearest = min(offsets, key=lambda offset: abs(offset[0]) + abs(offset[1]))
    return [(offset >= 0) + (offset > 0) for offset in nearest]


def position(env, agent):
    return env.env.pursuer_layer.get_position(env.agent_name_mapping[agent]).tolist()
