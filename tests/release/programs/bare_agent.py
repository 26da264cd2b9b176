"""A Q-learner that needs no Nearsight, only docs/protocol.md. Usage: KEY_FILE HOST:PORT"""

import json
import random
import secrets
import sys
from pathlib import Path

import msgpack
import zmq


def digits(data, size, n):
    """Rows of n numbers below `size`. Where m >= n, the general rule gives a byte for each."""
    bits = next(bits for bits in (1, 2, 4, 8, 16) if size <= 2**bits)
    data, m = memoryview(data).cast("H" if bits == 16 else "B"), min(8 * -(-n * bits // 64), n)
    rows = (data[start : start + m] for start in range(0, len(data), m))
    return [[row[i % m] >> bits * (i // m) & 2**bits - 1 for i in range(n)] for row in rows]


def pack(numbers, size):
    bits, n = next(bits for bits in (1, 2, 4, 8) if size <= 2**bits), len(numbers)
    row = bytearray(m := min(8 * -(-n * bits // 64), n))
    for i, number in enumerate(numbers):
        row[i % m] |= number << bits * (i // m)
    return row


def play(body):
    """Learn from the last step of a batch, and choose the next. A state is the values in view."""
    batch = batches[body["batch"]]
    n, view, count = batch["copies"], body["view"], len(brief["actions"])
    rows = digits(view["states"], max(each["size"] for each in brief["variables"]), n)
    values = [table.setdefault(str(state), [0.0] * count) for state in zip(*rows, strict=True)]
    allowed = view.get("allowed") or [1] * count * n
    options = [[a for a in range(count) if allowed[a * n + i]] or [0] for i in range(n)]
    best = [max(options[i], key=values[i].__getitem__) for i in range(n)]
    if reward := body.get("reward"):
        sums = isinstance(reward, dict) and digits(reward["sums"], reward["size"], n)[0]
        rewards = [s / reward["divisor"] for s in sums] if sums else memoryview(reward).cast("f")
        for i, (old, action, chose) in enumerate(batch["last"]):
            ended = body.get("terminated") and body["terminated"][i]
            target = rewards[i] + (0 if ended else brief["discount"] * values[i][best[i]])
            old[action] += 0.05 * chose * (target - old[action])
    if body["over"]:
        return "done", {"exhausted": False}
    rng, chance = batch["rng"], 0.2 if batch["learning"] else 0
    actions = [rng.choice(options[i]) if rng.random() < chance else best[i] for i in range(n)]
    batch["last"] = list(zip(values, actions, view.get("deciding") or [1] * n, strict=True))
    return "act", {"actions": pack(actions, brief["most_actions"])}


def answer(kind, body):
    if kind == "begin":
        batches[body["batch"]] = {**body, "rng": random.Random(body["seed"])}
    elif kind == "save":
        saved = msgpack.packb({state: q for state, q in sorted(table.items()) if any(q)})
        rest = saved[body["chunk"] * 10**6 :]
        return "chunk", {"data": rest[: 10**6], "last": len(rest) <= 10**6}
    elif kind == "load":
        loaded.extend(body["data"])
        if body["last"]:
            table.clear()
            table.update(msgpack.unpackb(loaded))
            loaded.clear()
    return play(body) if kind in ("begin", "tick") else ("ready", {})


key = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
socket = zmq.Context().socket(zmq.DEALER)
socket.linger, socket.routing_id = 0, secrets.token_hex(16).encode()
for part in ("public", "secret", "server"):
    setattr(socket, f"curve_{part}key", key[f"{part}_key"].encode())
socket.connect(f"tcp://{sys.argv[2]}")
hello = ["hello", 0, 0, {"protocol": 1, "name": key["name"], "life": secrets.token_hex(8)}]
socket.send(msgpack.packb(hello))
run, epoch, expected, replies = None, -1, 0, {}
while True:
    while not socket.poll(1500):
        socket.send(msgpack.packb(hello))
    kind, its_epoch, number, body = msgpack.unpackb(socket.recv())
    if kind in ("bye", "refused"):
        sys.exit(body.get("error") or body.get("reason"))
    if kind == "welcome" and (its_epoch > epoch or body["run"] != run):
        run, epoch, expected, replies, brief = body["run"], its_epoch, 0, {}, body["brief"]
        table, batches, loaded = {}, {}, bytearray()
    if kind != "wait" and its_epoch == epoch and number == expected:
        reply, content = answer(kind, body)
        replies[number], expected = msgpack.packb([reply, epoch, number, content]), expected + 1
        replies.pop(number - 2, None)
    if kind != "wait" and its_epoch == epoch and number in replies:
        socket.send(replies[number])
