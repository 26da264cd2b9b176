"""PyTorch, set up so that runs repeat to the bit, and its objects as arrays to save."""

from nearsight.errors import BadInput
from nearsight.learner import Arrays

try:
    import torch
    from torch import Tensor, nn
except ModuleNotFoundError:
    raise BadInput("This learner needs PyTorch: pip install 'nearsight[torch]'") from None

__all__ = ["Tensor", "as_arrays", "load_arrays", "nn", "torch"]

# Each agent is a process already, and the order of a sum would depend on the number of threads.
torch.set_num_threads(1)


def as_arrays(network: nn.Module, optimiser: torch.optim.Optimizer) -> Arrays:
    tensors = {f"network/{name}": each for name, each in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": each for name, each in state.items()}
    return {name: each.numpy() for name, each in tensors.items()}


def load_arrays(saved: Arrays, network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
    weights, states = {}, optimiser.state_dict()
    for path, array in saved.items():
        match path.split("/"):
            case ["network", name]:
                weights[name] = torch.tensor(array)
            case ["optimiser", index, name]:
                states["state"].setdefault(int(index), {})[name] = torch.tensor(array)
    network.load_state_dict(weights)
    optimiser.load_state_dict(states)
