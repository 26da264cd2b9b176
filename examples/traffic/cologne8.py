"""sumo-rl's cologne8: eight traffic signals in Cologne, through an hour of morning traffic.

It needs: pip install 'nearsight[torch,pettingzoo]' sumo-rl libsumo
The map is part of the RESCO benchmark, and is read from the installed sumo-rl.
"""

import os

import networkx as nx
import pettingzoo.utils
from pettingzoo.utils.wrappers import BaseParallelWrapper

from nearsight import BadInput

os.environ["LIBSUMO_AS_TRACI"] = "1"  # SUMO in this process, which is many times faster
import sumolib
import traci  # This loads libsumo, which sets the SUMO_HOME that sumo-rl needs.

pettingzoo.utils.agent_selector = pettingzoo.utils.AgentSelector  # the name that sumo-rl knows
import sumo_rl  # noqa: E402


class Cologne8(BaseParallelWrapper):
    """The infos of the last tick have the mean delay of a trip, in seconds.

    `control` is "agents", or a baseline that ignores their actions: "fixed" for the map's own
    timing, or "greedy" for the phase that lets the most vehicles go.
    """

    def __init__(self, control="agents"):
        if control not in ("agents", "fixed", "greedy"):
            raise BadInput(f'control is "agents", "fixed" or "greedy", not {control!r}.')
        self.greedy = control == "greedy"
        super().__init__(
            sumo_rl.cologne8(
                fixed_ts=control == "fixed",
                reward_fn="queue",
                add_system_info=False,
                add_per_agent_info=False,
                sumo_warnings=False,
                additional_sumo_cmd="--device.tripinfo.probability 1",
            )
        )

    def step(self, actions):
        if self.greedy:
            signals = self.unwrapped.env.traffic_signals
            actions = {name: busiest_phase(signals[name]) for name in actions}
        *outcome, infos = self.env.step(actions)
        if not self.env.agents:
            infos = {signal: {"delay": mean_delay()} for signal in infos}
        return *outcome, infos


def busiest_phase(signal):
    lanes = traci.trafficlight.getControlledLanes(signal.id)
    served = [
        {lane for lane, light in zip(lanes, phase.state, strict=True) if light in "Gg"}
        for phase in signal.green_phases
    ]
    vehicles = [sum(map(traci.lane.getLastStepVehicleNumber, green)) for green in served]
    return vehicles.index(max(vehicles))


def mean_delay():
    """Time lost on the road and before entering it. Unfinished trips count, so a jam cannot pay."""
    count, lost, waited = (
        float(traci.simulation.getParameter("", f"device.tripinfo.{name}"))
        for name in ("count", "timeLoss", "departDelay")
    )
    vehicles = traci.vehicle
    unfinished = [
        vehicles.getTimeLoss(v) + vehicles.getDepartDelay(v) for v in vehicles.getIDList()
    ]
    unfinished += map(vehicles.getDepartDelay, traci.simulation.getPendingVehicles())
    return (count * (lost + waited) + sum(unfinished)) / (count + len(unfinished))


def links(env):
    """Two signals are neighbours if the shortest way from one to the other passes no third."""
    net = sumolib.net.readNet(env.env._net)
    roads = nx.DiGraph()
    for edge in net.getEdges():
        roads.add_edge(edge.getFromNode(), edge.getToNode(), length=edge.getLength())
    signals = {
        lane.getEdge().getToNode(): signal.getID()
        for signal in net.getTrafficLights()
        for lane, _, _ in signal.getConnections()
    }
    for start in signals:
        for end, way in nx.shortest_path(roads, start, weight="length").items():
            if end in signals and not signals.keys() & way[1:-1]:
                yield signals[start], signals[end]
