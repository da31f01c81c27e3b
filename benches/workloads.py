"""The inputs of `everything.py`: for each feature, a small one and one of ten times the usual size.

None is among the examples or the reference data.
"""

import importlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Node = dict[str, Any]


@dataclass
class Job:
    """One command. Its fields are read by the command line, by `examples/timed.rs` and by Python."""

    feature: str
    size: str
    command: str
    experiment: str = ""
    set: dict[str, Any] = field(default_factory=dict)
    policy: str | None = None
    teacher: str | None = None
    # Episodes, steps, cells or seeds, as the command takes.
    count: int = 0
    # Whether `verify` writes its report too.
    report: bool = False
    peer: str | None = None


def staircase(steps: int, low: float, high: float, features: list[str], names: list[str]) -> Node:
    """A tree of `4 * steps - 1` nodes that follows a curve, so that none of it can be simplified."""

    def part(first: int, last: int) -> Node:
        middle = (first + last) // 2
        x = low + (high - low) * middle / steps
        if last - first > 1:
            return {
                "feature": 0,
                "threshold": x,
                "le": part(first, middle),
                "gt": part(middle, last),
            }
        level = -0.0004 - 0.0003 * math.sin(3 * x)
        sides = {"le": {"action": 0}, "gt": {"action": len(names) - 1}}
        return {"feature": 1, "threshold": level, **sides}

    return {"format": 1, "features": features, "actions": names, "root": part(0, steps)}


def rod(size: int) -> str:
    """A rod that radiates, in `size` parts, with a heater at one end."""
    names = [f"t{i}" for i in range(size)]
    flows = [
        f'{name} = "2 * ({names[max(i - 1, 0)]} + {names[min(i + 1, size - 1)]} - 2 * {name})'
        f' - 0.1 * {name} - 0.05 * {name}^3{" + heat" * (i == 0)}"'
        for i, name in enumerate(names)
    ]
    return f"""[system]
state = {json.dumps(names)}
period = 0.1
actions = [{{ name = "off", heat = 0 }}, {{ name = "on", heat = 2 }}]
flow = {{ {", ".join(flows)} }}
reset = {{ {", ".join(f"{name} = [0.2, 0.22]" for name in names)} }}
reward = "1 - abs(t0 - 0.7)"
max_steps = 50
[[property]]
always = "t0 <= 1.1 and {names[-1]} >= 0.1"
within = 30
"""


def tanks(size: int) -> str:
    """Tanks that each drain into the next, with a pump at the first."""
    names = [f"h{i}" for i in range(size)]
    inflows = ["pump", *(f"sqrt({name})" for name in names)]
    flows = (f'{name} = "{inflow} - sqrt({name})"' for name, inflow in zip(names, inflows))
    return f"""[system]
state = {json.dumps(names)}
period = 0.25
actions = [{{ name = "slow", pump = 0.6 }}, {{ name = "fast", pump = 1.5 }}]
flow = {{ {", ".join(flows)} }}
reset = {{ {", ".join(f"{name} = [0.95, 1.05]" for name in names)} }}
[[property]]
always = "{names[-1]} <= 2"
"""


def duffing(claim: str) -> str:
    """A damped spring that hardens, under a periodic force."""
    return f"""[system]
state = ["x", "v"]
period = 0.2
flow = {{ x = "v", v = "-0.6 * v - x - 0.5 * x^3 + 0.2 * cos(1.7 * t)" }}
reset = {{ x = [0.4, 0.5], v = [-0.05, 0.05] }}
[[property]]
{claim}
"""


def boxes(count: int) -> str:
    """Boxes on a spiral, as a property's `initial`."""
    turns = ((0.3 + 0.5 * i / count, 2.4 * i) for i in range(count))
    centres = ((r * math.cos(angle), r * math.sin(angle)) for r, angle in turns)
    sides = (
        f"{{ x = [{x:.3f}, {x + 0.05:.3f}], v = [{v:.3f}, {v + 0.05:.3f}] }}" for x, v in centres
    )
    return f"initial = [{', '.join(sides)}]"


def steered(horizon: int) -> str:
    """A spring that softens, under a force that the policy sets."""
    return f"""[system]
state = ["x", "v"]
period = 0.1
controls = {{ force = [-3, 3] }}
flow = {{ x = "v", v = "-0.1 * v - x + 0.4 * x^3 + force" }}
reset = {{ x = [0.7, 0.8], v = [-0.05, 0.05] }}
[[property]]
always = "abs(x) <= 0.9"
at_end = "abs(x) <= 0.1"
within = {horizon}
"""


def schedule(first: int, last: int, leaves: int) -> Node:
    """Affine laws whose gain grows with the first feature, from -1 to 1."""
    middle = (first + last) // 2
    x = 2 * middle / leaves - 1
    if last - first == 1:
        return {"gain": [[-1.5 - 0.5 * x, -2]], "offset": [0]}
    sides = {"le": schedule(first, middle, leaves), "gt": schedule(middle, last, leaves)}
    return {"feature": 0, "threshold": x, **sides}


def network(width: int, path: Path) -> str:
    """Two random layers of tanh neurons, and a third that is fitted to a linear law, as ONNX."""
    numpy, onnx = map(importlib.import_module, ["numpy", "onnx"])
    random, make = numpy.random.default_rng(0), onnx.helper
    weights = [random.normal(0, 0.5 / rows**0.5, (rows, width)) for rows in (2, width)]
    states = random.uniform(-1.5, 1.5, (2000, 2))
    hidden = numpy.tanh(numpy.tanh(states @ weights[0]) @ weights[1])
    ridge = hidden.T @ hidden + numpy.eye(width)
    weights.append(numpy.linalg.solve(ridge, hidden.T @ states @ [[-1.5], [-2]]))
    nodes = [make.make_node("MatMul", [f"in{i}", f"w{i}"], [f"out{i}"]) for i in range(3)]
    for i in 1, 2:
        nodes.insert(2 * i - 1, make.make_node("Tanh", [f"out{i - 1}"], [f"in{i}"]))
    ends = [[make.make_tensor_value_info(name, 1, [1, n])] for name, n in [("in0", 2), ("out2", 1)]]
    stored = [onnx.numpy_helper.from_array(w.astype("f"), f"w{i}") for i, w in enumerate(weights)]
    onnx.save(make.make_model(make.make_graph(nodes, "policy", *ends, stored)), path)
    return str(path)


def queues(capacity: int) -> str:
    """Three queues in a row, as a PRISM chain."""
    return f"""dtmc
module line
  a : [0..{capacity}];
  b : [0..{capacity}];
  c : [0..{capacity}];
  [] true -> 0.4 : (a' = min(a + 1, {capacity}))
    + 0.3 : (a' = max(a - 1, 0)) & (b' = min(b + min(a, 1), {capacity}))
    + 0.2 : (b' = max(b - 1, 0)) & (c' = min(c + min(b, 1), {capacity}))
    + 0.1 : (c' = max(c - 1, 0));
endmodule
"""


def arbiter(clients: int) -> str:
    """A token that goes round, and waits for each client that has asked, as an SMV model."""
    every = range(clients)
    lines = ["MODULE main", "VAR", f"token : 0..{clients - 1};"]
    lines += [f"c{i} : {{idle, waiting, busy}};" for i in every]
    lines += ["ASSIGN", "init(token) := 0;", "next(token) := case"]
    lines += [f"token = {i} & c{i} = idle : {(i + 1) % clients};" for i in every]
    lines += ["TRUE : token; esac;"]
    for i in every:
        lines += [
            f"init(c{i}) := idle;",
            f"next(c{i}) := case c{i} = idle : {{idle, waiting}};",
            f"c{i} = waiting & token = {i} : busy; c{i} = busy : idle; TRUE : c{i}; esac;",
        ]
    return "\n".join(lines) + "\n"


def jobs(folder: Path) -> Iterator[Job]:
    """Writes each job's files before it is yielded. Later jobs may read what earlier ones wrote."""

    def file(name: str, text: str) -> str:
        (folder / name).write_text(text)
        return str(folder / name)

    car = "MountainCar-v0"
    for width, steps in (64, 20_000), (1024, 3000):
        sizes = {"train.net_arch": [width, width], "train.steps": steps}
        sizes |= {"train.early_stop": False, "train.eval_freq": 0}
        size = f"{width} wide"
        trained = f"{size}, {steps:,} steps"
        yield Job("Train", trained, "train", "CartPole-v1", sizes, peer="sbx")
        teacher = str(folder / "Train" / "teacher.safetensors")
        yield Job("Distil", size, "distill", "CartPole-v1", teacher=teacher, peer="viper")
        yield Job("Train controls", trained, "train", "Pendulum-v1", sizes, peer="sbx")
        teacher = str(folder / "Train controls" / "teacher.safetensors")
        yield Job("Distil controls", size, "distill", "Pendulum-v1", teacher=teacher)

    for steps, episodes in (3, 100), (25_001, 100_000):
        shape = staircase(steps, -1.2, 0.6, ["position", "velocity"], ["left", "none", "right"])
        tree, size = file("car.tree.json", json.dumps(shape)), f"{4 * steps - 1:,} nodes"
        yield Job("Prove a tree", size, "verify", car, policy=tree)
        yield Job("Prove and report", size, "verify", car, policy=tree, report=True)
        yield Job("Check", size, "check", str(folder / "Prove and report"))
        early = {"property.task.within": 110}
        yield Job("Refute a tree", size, "verify", car, early, policy=tree)
        sampled = f"{size}, {episodes:,} episodes"
        yield Job("Evaluate", sampled, "eval", car, policy=tree, count=episodes, peer="gymnasium")
        yield Job("Export as C", size, "export", policy=tree)

    switch = {"feature": 0, "threshold": 0.7, "le": {"action": 1}, "gt": {"action": 0}}
    heater = {"format": 1, "features": ["t0"], "actions": ["off", "on"], "root": switch}
    tree = file("heater.tree.json", json.dumps(heater))
    for count in 2, 20:
        system, size = file("rod.toml", rod(count)), f"{count} variables"
        yield Job("Prove a system", size, "verify", system, policy=tree)
        yield Job("Largest starts", size, "largest", system, {"verify.timeout": 5}, policy=tree)
        names, weights = [f"t{i}" for i in range(count)], [0.5**i for i in range(count)]
        slant = {"weights": weights, "threshold": 0.9, "le": {"action": 1}, "gt": {"action": 0}}
        slanted = heater | {"format": 2, "features": names, "root": slant}
        oblique = file("oblique.tree.json", json.dumps(slanted))
        yield Job("Prove an oblique tree", size, "verify", system, policy=oblique)
        yield Job("Train, distil and prove", size, "run", system, {"train.steps": 20_000})

    system = file("steered.toml", steered(60))
    for leaves, width in (2, 16), (1000, 512):
        root = schedule(0, leaves, leaves)
        laws = {"format": 2, "features": ["x", "v"], "controls": ["force"], "root": root}
        tree = file("laws.tree.json", json.dumps(laws))
        yield Job("Prove affine leaves", f"{leaves:,} leaves", "verify", system, policy=tree)
        given, size = network(width, folder / "policy.onnx"), f"{width} wide"
        yield Job("Prove a network", size, "verify", system, policy=given)
        yield Job("From a network to a proved tree", size, "run", system, teacher=given)

    for count in 10, 1000:
        system = file("boxes.toml", duffing(f'{boxes(count)}\nalways = "abs(x) <= 1"\nwithin = 50'))
        yield Job("Prove from many boxes", f"{count:,} boxes", "verify", system)
    for count in 100, 100_000:
        claim = f'always = "abs(x) <= 0.6"\nat_end = "abs(x) <= 0.15"\nwithin = {count}'
        system, size = file("long.toml", duffing(claim)), f"{count:,} periods"
        yield Job("Prove a long horizon", size, "verify", system)
        yield Job("Simulate", size, "simulate", system, count=count)
    switch = {"feature": 0, "threshold": 1, "le": {"action": 1}, "gt": {"action": 0}}
    pump = {"format": 1, "features": ["h0"], "actions": ["slow", "fast"], "root": switch}
    tree = file("pump.tree.json", json.dumps(pump))
    for count in 2, 20:
        system = file("tanks.toml", tanks(count))
        yield Job("Prove forever", f"{count} variables", "verify", system, policy=tree)

    quick = {"train.steps": 10_000, "train.early_stop": False}
    for every in 2000, 200:
        checked = quick | {"train.verify_every": every}
        yield Job("Checkpoints", f"{10_000 // every} checkpoints", "train", car, checked)
    for system in "docking", "following":
        place = str(Path(__file__).with_name("systems") / f"{system}.toml")
        yield Job("Train, repair and prove", system, "run", place, {"seed": 101})
    for seeds in 1, 125:
        yield Job("Sweep", f"{8 * seeds:,} cells", "sweep", car, count=seeds)

    for capacity in 9, 99:
        model = file("queues.prism", queues(capacity))
        claim = (
            f"[env]\nfile = {json.dumps(model)}\n[[property]]\npctl = 'T=? [F c = {capacity}]'\n"
        )
        size = f"up to {(capacity + 1) ** 3:,} states"
        yield Job("PRISM", size, "verify", file("queues.toml", claim), peer="storm")
    for clients in 4, 40:
        model = file("arbiter.smv", arbiter(clients))
        ltl = "G (c0 = waiting -> F c0 = busy)"
        claim = f"[env]\nfile = {json.dumps(model)}\n[[property]]\nltl = '{ltl}'\n"
        yield Job("LTL", f"{clients} clients", "verify", file("arbiter.toml", claim), peer="nusmv")
    for side in 40, 320:
        system = file("plane.toml", duffing('always = "true"'))
        frame = {
            "system.reset.x": [-2, 2],
            "system.reset.v": [-2, 2],
            "system.flow.v": "-0.6*v-x-x^3",
        }
        size = f"{side * side:,} cells"
        yield Job("Hybridize", size, "hybridize", system, frame, count=side)
        middle, graph = side // 2, json.dumps(str(folder / "Hybridize" / "plane.graph"))
        edges = [[f"{i}_{middle}", f"{i + 1}_{middle}"] for i in (side * 3 // 4, side - 1)]
        claim = "from.edge = {}\nto.edge = {}\n".format(*map(json.dumps, edges))
        text = f"[env]\nfile = {graph}\n[[property]]\n{claim}"
        yield Job("Planar", size, "verify", file("graph.toml", text))
