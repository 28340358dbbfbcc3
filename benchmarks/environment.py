"""Speed and memory of the decoding environment. Exits 1 if a target is missed.

python benchmarks/environment.py [local] [served] [load] [blind]
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from contextlib import AsyncExitStack, contextmanager
from statistics import median

import httpx
import numpy as np
import psutil

from qecwitness.gym import NAMED_LEVELS, DecoderClient, load_level

# Episodes a second of the original Qubit-Medic in process, measured earlier on two such cores.
ORIGINAL = {"L2_target": 2100, "L3_stretch": 550}
REPEATS = 7


def rate(play, seconds=0.5):
    """Episodes a second; `play` returns how many it played."""
    started, episodes = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        episodes += play()
    return episodes / elapsed


def local():
    """Default distribution, geometry prompt, and PyMatching's answers as text, all timed."""
    client, met = DecoderClient(), True
    for level, original in ORIGINAL.items():

        def single(level=level):
            seen = client.reset(level)
            client.step(seen.episode_id, client.decode(level, seen.syndrome))
            return 1

        def batch(level=level):
            seen = client.reset_batch(1024, level)
            texts = client.decode_batch(level, [each.syndrome for each in seen])
            return len(client.step_batch([each.episode_id for each in seen], texts))

        for play, target in [(single, 10), (batch, 50)]:
            speed = median(rate(play) for _ in range(REPEATS))
            met &= speed >= target * original
            ratio = f"{speed / original:.0f} times the original (target {target})"
            print(f"{level} {play.__name__}: {speed:,.0f} episodes/s, {ratio}")
    return met


def serve_nothing(kind):
    """An OpenEnv environment that does nothing, under the same uvicorn settings as ours."""
    from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app

    from qecwitness.gym.server import serve

    class Answer(Action):
        text: str

    class Plain(Environment):
        state = State()

        def reset(self, **_):
            return Observation()

        def step(self, action):
            return Observation(done=True, reward=0.0)

    class Async(Plain):
        async def reset_async(self, **_):
            return self.reset()

        async def step_async(self, action):
            return self.step(action)

    serve(create_fastapi_app({"plain": Plain, "async": Async}[kind], Answer, Observation), port=0)


@contextmanager
def server(*arguments):
    arguments = arguments or ("-m", "qecwitness", "serve", "--port", "0")
    with psutil.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stderr.readline())[0], process
        finally:
            process.terminate()


def served():
    """One episode at a time, in turns, so that all servers meet the same load on the machine."""
    from openenv.core.generic_client import GenericEnvClient

    baseline = DecoderClient()

    def answer(seen):
        return baseline.decode(seen["level"], seen["syndrome"]) if "level" in seen else "none"

    async def over_websocket(url, stack):
        session = await stack.enter_async_context(GenericEnvClient(base_url=url))

        async def play(level):
            await session.step({"text": answer((await session.reset(level=level)).observation)})

        return play

    async def over_http(url, stack):
        http = stack.enter_context(httpx.Client(base_url=url))

        async def play(level):
            seen = http.post("/reset", json={"level": level}).json()["observation"]
            action = {"episode_id": seen["episode_id"]} if "level" in seen else {}
            http.post("/step", json={"action": action | {"text": answer(seen)}}).raise_for_status()

        return play

    async def take_turns(connect, urls, level, episodes, turns=40):
        """Seconds per episode, of shape (turns, servers)."""
        seconds = []
        async with AsyncExitStack() as stack:
            for play in [await connect(url, stack) for url in urls] * turns:
                started = time.perf_counter()
                for _ in range(episodes):
                    await play(level)
                seconds.append((time.perf_counter() - started) / episodes)
        return np.reshape(seconds, (turns, -1))

    met = True
    with (
        server() as (ours, _),
        server(__file__, "--nothing", "plain") as (plain, _),
        server(__file__, "--nothing", "async") as (quick, _),
    ):
        for name, connect, episodes in [
            ("WebSocket", over_websocket, 100),
            ("HTTP", over_http, 25),
        ]:
            for level in ORIGINAL:
                seconds = asyncio.run(take_turns(connect, [ours, plain, quick], level, episodes))
                speeds = 1 / seconds.mean(axis=0)
                ratios = speeds[0] / speeds
                met &= ratios[1] >= 0.8
                print(
                    f"{name} {level}: {speeds[0]:,.0f} episodes/s; {ratios[1]:.0%} of do-nothing "
                    f"({speeds[1]:,.0f}; target 80%), {ratios[2]:.0%} of async do-nothing "
                    f"({speeds[2]:,.0f})"
                )
    return met


def load(clients=32, episodes=100_000):
    """Every other episode is abandoned. A reply that belongs to another episode is cross-talk."""
    from websockets.asyncio.client import connect

    baseline, ids, memory, faults = DecoderClient(), set(), [], []

    async def client(url, process, number):
        level = list(NAMED_LEVELS)[number % 3]
        async with connect(url.replace("http", "ws") + "/ws") as socket:

            async def call(kind, **data):
                await socket.send(json.dumps({"type": kind} | ({"data": data} if data else {})))
                reply = json.loads(await socket.recv())
                if reply["type"] == "error":
                    raise RuntimeError(reply)
                return reply["data"]

            answered = 0
            for turn in range(episodes // clients):
                seen = (await call("reset", level=level))["observation"]
                if seen["level"] != level or seen["episode_id"] in ids:
                    faults.append(seen)
                ids.add(seen["episode_id"])
                if len(ids) % (episodes // 10) == 0:
                    memory.append(process.memory_info().rss / 1e6)
                if (turn + number) % 2:
                    text = baseline.decode(level, seen["syndrome"])
                    scored = (await call("step", text=text))["observation"]
                    answered += 1
                    if (scored["episode_id"], scored["reference"]) != (seen["episode_id"], text):
                        faults.append(scored)
            if (state := await call("state"))["step_count"] != answered:
                faults.append(state)
            await finished.wait()  # leaving early would free this client's episodes

    async def everyone(url, process):
        await asyncio.gather(*(client(url, process, number) for number in range(clients)))

    finished = asyncio.Barrier(clients)
    with server() as (url, process):
        started = time.perf_counter()
        asyncio.run(everyone(url, process))
        elapsed = time.perf_counter() - started
    print(f"{clients} clients, {len(ids):,} episodes in {elapsed:.0f} s, {len(faults)} mixed up")
    print("server MB at each tenth:", *(f"{each:.0f}" for each in memory))
    return not faults and len(ids) == episodes and memory[-1] <= 1.1 * memory[0]


def blind():
    """The best constant answer, by hill climbing from every answer of at most one pair."""
    from qecwitness.gym import Frame, Sampler, score_shots

    met = True
    for level in map(load_level, NAMED_LEVELS):
        sampler = Sampler(level, seed=1)
        search, fresh = sampler.take(10_000), sampler.take(200_000)

        def reward(shots, texts, level=level):
            return np.mean([score.reward for score in score_shots(level, shots, texts)])

        known = {}

        def value(x, known=known, search=search):
            if x not in known:
                known[x] = reward(search, [str(Frame(x))] * len(search.events))
            return known[x]

        steps = [0, *(1 << qubit for qubit in range(level.num_qubits))]
        for x in steps:
            while (better := max((x ^ step for step in steps), key=value)) != x:
                x = better
        text = str(Frame(max(known, key=value)))
        full = reward(fresh, level.answers(fresh.events, fresh.matched))
        share = reward(fresh, [text] * len(fresh.events)) / full
        met &= share <= 0.6
        print(f"{level.name}: {text!r} earns {share:.1%} of PyMatching's {full:.3f} (limit 60%)")
    return met


if __name__ == "__main__":
    if sys.argv[1:2] == ["--nothing"]:
        serve_nothing(sys.argv[2])
    else:
        parts = {part.__name__: part for part in (local, served, load, blind)}
        results = [parts[name]() for name in sys.argv[1:] or parts]
        sys.exit(not all(results))
