"""Bare pyzmq round trips in lock step, with no work done: the ceiling for one copy."""

import multiprocessing
import tempfile
import time

import zmq


def _echo(endpoint: str) -> None:
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.connect(endpoint)
        socket.send(b"hello")
        while message := socket.recv():
            socket.send(message)


def round_trips_per_second(agents: int, seconds: float = 2) -> float:
    with tempfile.TemporaryDirectory() as folder:
        endpoint, spawn = f"ipc://{folder}/socket", multiprocessing.get_context("spawn")
        children = [
            spawn.Process(target=_echo, args=[endpoint], daemon=True) for _ in range(agents)
        ]
        for child in children:
            child.start()
        with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
            socket.bind(endpoint)
            addresses = [socket.recv_multipart()[0] for _ in children]
            began, trips, message = time.perf_counter(), 0, bytes(100)
            while (elapsed := time.perf_counter() - began) < seconds:
                for address in addresses:
                    socket.send(address, zmq.SNDMORE.value)
                    socket.send(message)
                for _ in range(2 * agents):
                    socket.recv()
                trips += agents
            for address in addresses:
                socket.send_multipart([address, b""])
            for child in children:
                child.join()
                assert child.exitcode == 0
    return trips / elapsed
