"""The moves of a `LATS` search: tried without changing anything, and made once they are chosen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Final

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from surefoot.definitions.context import Context, Reply
from surefoot.definitions.tool import Tool
from surefoot.errors import ToolError
from surefoot.records.base import JsonObject, call_text, canonical, to_json, to_text
from surefoot.records.excerpts import excerpt
from surefoot.records.messages import Message, ToolCall
from surefoot.records.searches import Action
from surefoot.records.transcript_text import transcript_text
from surefoot.workflows.strategies.settings import fitting
from surefoot.workflows.strategies.tool_loop import act_until_answer

_HELD: Final = "This call is put off until later. Go on as if it had succeeded."


def _dump_reply(reply: Reply[Any]) -> JsonObject:
    return {"message": to_json(reply.message), "output": to_json(reply.output)}


def _load_reply(stored: JsonObject) -> Reply[Any]:
    return Reply(Message.model_validate(stored["message"]), stored["output"])


def _reply_schema(*_: object) -> core_schema.CoreSchema:
    """A reply's tools have no JSON form, so pydantic must not look into it."""
    dump = core_schema.plain_serializer_function_ser_schema(_dump_reply)
    return core_schema.no_info_plain_validator_function(_load_reply, serialization=dump)


@dataclass
class Move:
    """One turn on a path: calls with what they observed, or an answer."""

    reply: Annotated[Reply[Any], GetPydanticSchema(_reply_schema)]
    results: list[Message] = field(default_factory=list)
    real: bool = True
    """Whether the results come from the world, and not from a copy of it or from an assumption."""
    feedback: str = ""
    looping: str | None = None
    """The call for which the loop gate ended the path here."""
    sampled: bool = False
    """Whether the move is the model's, and not a proposer's."""

    @property
    def final(self) -> bool:
        return not self.reply.calls

    @property
    def answer(self) -> Any:
        return self.reply.output

    @property
    def key(self) -> str:
        """Equal for moves that do the same, whatever words come with them."""
        return canonical([[[c.name, c.args] for c in self.reply.calls], to_json(self.answer)])

    @property
    def text(self) -> str:
        calls = ", ".join(call_text(call.name, call.args) for call in self.reply.calls)
        return calls or f"answer: {to_text(to_json(self.answer))}"


def as_reply(action: Action, call_id: str) -> Reply[Any]:
    if action.tool is None:
        return Reply(Message.assistant(to_text(action.output)), action.output)
    call = ToolCall(id=call_id, name=action.tool, args=action.args)
    return Reply(Message(role="assistant", tool_calls=(call,)), None)


def messages(path: Sequence[Move]) -> list[Message]:
    return [message for move in path for message in (move.reply.message, *move.results)]


def actions(path: Sequence[Move]) -> list[Action]:
    found: list[Action] = []
    for move in path:
        found += [
            Action(tool=call.name, args=call.args, observation=result.content)
            for call, result in zip(move.reply.calls, move.results, strict=False)
        ]
        if move.final:
            found.append(Action(output=to_json(move.answer)))
    return found


async def try_out(
    ctx: Context, task: str, path: Sequence[Move], simulate: Tool[..., Any] | None
) -> None:
    """Fill in the results of the path's last move. Only reads and simulations run."""
    move = path[-1]
    held = [tool.name for tool in ctx.agent.tools if simulate or tool.effect != "read"]

    def harmless(call: ToolCall) -> bool:
        return call.name not in held or call.problem is not None

    now = tuple(filter(harmless, move.reply.calls))
    reads = replace(move.reply, message=move.reply.message.model_copy(update={"tool_calls": now}))
    observed = iter(await ctx.act(reads) if now else ())
    for call in move.reply.calls:
        if harmless(call):
            move.results.append(next(observed))
            continue
        move.real = False
        if faults := await ctx.validate(call.name, call.args):
            seen = f"Error: {'; '.join(faults)}"
        elif simulate:
            tried = to_json([*actions(path), Action(tool=call.name, args=call.args)])
            try:
                result = await ctx.call(simulate, **fitting(simulate, task=task, actions=tried))
                seen = excerpt(to_text(to_json(result)), 20_000)
            except ToolError as error:
                seen = f"Error: {error}"
        else:
            seen = _HELD
        move.results.append(Message.result(call, seen))


async def carry_out(ctx: Context, path: Sequence[Move]) -> Any:
    """Make the chosen path's calls for real, for as long as they give what the search expected.

    All that follows a call was chosen in view of its result. So where that turns out otherwise,
    as it always does for a call that was put off, the model takes over from there.
    """
    changed = False
    for index, move in enumerate(path):
        if ctx.steered:
            return await _hand_over(ctx, path[index:])
        changed = changed or not move.real
        results = await ctx.act(_with_tools(ctx, move)) if changed else move.results
        ctx.transcript += [move.reply.message, *results]
        if [result.content for result in results] != [result.content for result in move.results]:
            return await _hand_over(ctx, path[index + 1 :])
    return path[-1].answer


def _with_tools(ctx: Context, move: Move) -> Reply[Any]:
    """A checkpoint does not store the tools that the model was offered."""
    if move.sampled and move.reply.offered is None:
        return replace(move.reply, offered=ctx.support.offered())
    return move.reply


async def _hand_over(ctx: Context, rest: Sequence[Move]) -> Any:
    planned = transcript_text([move.reply.message for move in rest], 20_000)
    advice = f"You had planned to go on as follows. Do so, as far as it still fits.\n{planned}"
    ctx.transcript.append(Message.custom("plan", content=advice))
    return await act_until_answer(ctx)
