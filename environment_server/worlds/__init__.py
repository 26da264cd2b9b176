"""The built-in worlds. To add one, write its file and name it here."""

from nearsight.plugins import find
from nearsight.world import World

WORLDS = {
    "sysadmin": "environment_server.worlds.sysadmin:SysAdmin",
    "lookout": "environment_server.worlds.lookout:Lookout",
    "highway": "environment_server.worlds.highway:Highway",
    "wireless": "environment_server.worlds.wireless:Wireless",
    "rescue": "environment_server.worlds.rescue:Rescue",
    "platoon": "environment_server.worlds.platoon:Platoon",
    "dpomdp": "environment_server.worlds.dpomdp.world:Dpomdp",
    "pettingzoo": "environment_server.worlds.petting_zoo.world:PettingZoo",
}


def find_world(name: str) -> type[World]:
    world: type[World] = find(name, WORLDS, World)
    return world
