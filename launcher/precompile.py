"""Compiles every kernel ahead of time, for an image: python -m launcher.precompile"""

import importlib
import pkgutil

import agent
import environment_server
from nearsight.errors import BadInput

if __name__ == "__main__":
    for package in (agent, environment_server):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            try:
                importlib.import_module(module.name)
            except BadInput as needs_an_extra:
                print(f"Left out {module.name}. {needs_an_extra}")
