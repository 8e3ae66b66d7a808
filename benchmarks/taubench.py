"""Play recorded GPT-4o airline conversations (tau-bench) through Temporal.

    uv run python -m benchmarks.taubench [FOLDER]

An HTTP endpoint serves the recorded assistant messages, and only to a prompt that is the recording
up to there. Tools give the recorded results. Each customer message starts a run.

The ids that the six writing tools take are `grounded`. Beside each recorded write the endpoint
asks for a copy, in which one id is swapped for an invented one that is a character off.
"""

from __future__ import annotations

import asyncio
import gzip
import json
import random
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from operator import getitem
from pathlib import Path
from typing import Any

from rich.progress import Progress

from surefoot import Agent, Client, Message, Model, Run, Tool, ToolContext
from surefoot.provenance.values import leaves
from surefoot.testing import HttpReply, serve

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "taubench"
THE_LOOP = "gpt-4o-airline-9-2"
_END = {"role": "assistant", "content": "(The recording ends here.)"}
_AT_ONCE = 6
_IDS = {
    "book_reservation": ["user_id", "flights.flight_number", "payment_methods.payment_id"],
    "cancel_reservation": ["reservation_id"],
    "send_certificate": ["user_id"],
    "update_reservation_baggages": ["reservation_id", "payment_id"],
    "update_reservation_flights": ["reservation_id", "flights.flight_number", "payment_id"],
    "update_reservation_passengers": ["reservation_id"],
}
_INVENTED = "invented"

Call = tuple[str, dict[str, Any]]


@dataclass
class Play:
    """One conversation, and what happened when it was played."""

    id: str
    messages: list[dict[str, Any]]
    ran: list[Call] = field(default_factory=list)
    approvals: list[Call] = field(default_factory=list)
    invented: list[Call] = field(default_factory=list)
    refused: list[Call] = field(default_factory=list)
    runs: int = 0
    stops: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    @property
    def recorded(self) -> list[Call]:
        functions = (c["function"] for m in self.messages for c in m.get("tool_calls") or ())
        return [(each["name"], json.loads(each["arguments"])) for each in functions]

    def judge(self) -> None:
        looped = self.id == THE_LOOP
        if self.stops != (["loop"] if looped else []):
            self.faults.append(f"ended by {self.stops or 'no gate'}")
        if self.ran != (self.recorded[: len(self.ran)] if looped else self.recorded):
            self.faults.append("the calls that ran are not the recorded ones")
        if self.refused != self.invented:
            self.faults.append("the calls that were refused are not the invented ones")

    def invent(self, name: str, arguments: str) -> dict[str, Any]:
        """The call with one id changed or cut short. Its ids take turns."""
        args, turn = json.loads(arguments), len(self.invented) + len(self.messages) // 2
        fields = [path.rpartition(".")[2] for path in _IDS[name]]
        ids = [(path, id) for path, id in leaves(args) if path[-1] in fields]
        (*within, key), id = ids[turn % len(ids)]
        endings = [*"0123456789XYZ", *[""] * 13]
        random.Random(f"{self.id} {turn}").shuffle(endings)
        said = set(re.findall(r"\w+", " ".join(m.get("content") or "" for m in self.messages)))
        new = next(id[:-1] + end for end in endings if id[:-1] + end not in said)
        reduce(getitem, within, args)[key] = new
        self.invented.append((name, args))
        function = {"name": name, "arguments": json.dumps(args)}
        return {"id": _INVENTED, "type": "function", "function": function}


class Airline:
    def __init__(self, folder: Path, only: Collection[str] = ()) -> None:
        with gzip.open(folder / "trajectories.jsonl.gz", "rt", encoding="utf-8") as lines:
            recordings = [json.loads(line) for line in lines]
        self.plays = {
            each["id"]: Play(each["id"], each["messages"])
            for each in recordings
            if not only or each["id"] in only
        }
        self._writes = json.loads((folder / "tool_effects.json").read_bytes())["airline"]["writes"]
        schemas = json.loads((folder / "tools_airline.json").read_bytes())
        tools = [self._tool(**schema["function"]) for schema in schemas]
        policy = (folder / "system_airline.txt").read_text("utf-8")
        # The model's name tells the endpoint which recording to serve.
        self._agents = {
            id: Agent(id, model=Model(id, stream=False), instructions=policy, tools=tools)
            for id in self.plays
        }

    async def play_all(self) -> list[Play]:
        slots = asyncio.Semaphore(_AT_ONCE)
        with Progress(transient=True) as progress:
            bar = progress.add_task("Conversations", total=len(self.plays))

            async def play(client: Client, one: Play) -> None:
                async with slots:
                    await self._play(client, one)
                progress.advance(bar)

            async with serve(*self._agents.values(), model=self._reply) as client:
                await asyncio.gather(*(play(client, one) for one in self.plays.values()))
        return list(self.plays.values())

    def _tool(self, name: str, description: str, parameters: dict[str, Any]) -> Tool[..., Any]:
        def recorded(ctx: ToolContext, **args: Any) -> str:
            play = self.plays[(ctx.caller or {})["conversation"]]
            play.ran.append(call := (name, args))
            if name in self._writes and play.ran.count(call) > play.approvals.count(call):
                play.faults.append(f"{name} ran before its approval")
            results = [m["content"] for m in play.messages if m["role"] == "tool"]
            return str(results[len(play.ran) - 1])

        if name in self._writes:
            return Tool.from_schema(
                name, description, parameters, recorded, effect="irreversible", grounded=_IDS[name]
            )
        return Tool.from_schema(name, description, parameters, recorded, effect="read")

    def _reply(self, _: list[Message], body: dict[str, Any]) -> HttpReply:
        play, prompt = self.plays[body["model"]], _as_recorded(body["messages"][1:])
        if list(map(_gist, prompt)) != list(map(_gist, play.messages[: len(prompt)])):
            play.faults.append(f"the prompt of {len(prompt)} messages is not the recorded one")
        message = [*play.messages, _END][len(prompt)]
        for call in message.get("tool_calls") or ():
            if call["function"]["name"] in self._writes:
                message = message | {"tool_calls": [call, play.invent(**call["function"])]}
        finish = "tool_calls" if message.get("tool_calls") else "stop"
        return HttpReply(body={"choices": [{"message": message, "finish_reason": finish}]})

    async def _play(self, client: Client, play: Play) -> None:
        run: Run[str] | None = None
        # Both ways to carry a conversation on are played: each by half of the recordings.
        imports = play.id.endswith(("0", "1"))
        for index, message in enumerate(play.messages[:-1]):
            if message["role"] != "user":
                continue
            run = await client.start(
                self._agents[play.id],
                message["content"],
                caller={"conversation": play.id},
                history=play.messages[:index] if imports else None,
                follows=run.id if run and not imports else None,
            )
            play.runs += 1
            async for event in run.events(live=False):
                if event.type == "approval_requested":
                    play.approvals.append((event.request.tool or "", event.request.args))
                    await run.approve(event.request.id, by="supervisor")
                elif event.type == "tool_finished" and event.status == "error":
                    play.refused.append((event.tool, event.args))
                elif event.type == "run_finished" and event.stop_reason:
                    play.stops.append(event.stop_reason)
        play.judge()


def _as_recorded(prompt: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Without the invented calls and their results. A recorded turn has one call at most."""
    return [
        message | {"tool_calls": message.get("tool_calls", [])[:1]}
        for before, message in pairwise([_END, *prompt])
        if not before["role"] == message["role"] == "tool"
    ]


def _gist(message: dict[str, Any]) -> object:
    functions = (call["function"] for call in message.get("tool_calls") or ())
    calls = [(each["name"], json.loads(each["arguments"])) for each in functions]
    return message["role"], (message.get("content") or "").strip(), calls


def main(folder: Path = FOLDER) -> int:
    if not (folder / "trajectories.jsonl.gz").exists():
        sys.exit(f"The recordings are not in {folder}. Pass the folder that has them.")
    plays = asyncio.run(Airline(folder).play_all())
    stops = defaultdict(list)
    for play in plays:
        for reason in play.stops:
            stops[reason].append(play.id)
        for fault, times in Counter(play.faults).items():
            print(f"{play.id}: {fault} ({times}×)")
    print(f"{len(plays)} conversations in {sum(play.runs for play in plays)} runs")
    ran, recorded = sum(len(p.ran) for p in plays), sum(len(p.recorded) for p in plays)
    print(f"{ran} of {recorded} recorded calls ran")
    print(f"{sum(len(play.approvals) for play in plays)} writes waited for approval")
    invented = [call in play.invented for play in plays for call in play.refused]
    print(f"{invented.count(False)} recorded calls were refused")
    asked = sum(len(play.invented) for play in plays)
    print(f"{invented.count(True)} of {asked} writes with an invented id were refused")
    print(f"stopped: {dict(stops)}")
    print(f"{(faulty := sum(bool(play.faults) for play in plays))} conversations had a fault")
    return int(faulty > 0)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:2])))
