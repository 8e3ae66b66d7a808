"""The one door through which flows, strategies and hooks reach models, tools and people."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, NoReturn, ParamSpec, TypeVar, overload
from uuid import UUID

from surefoot.definitions.target import BaseTarget
from surefoot.definitions.tool import Tool
from surefoot.definitions.toolsets import Toolset
from surefoot.records.base import JsonObject
from surefoot.records.limits import Limits
from surefoot.records.messages import File, Image, Message, ToolCall
from surefoot.records.models import Model, Usage
from surefoot.records.plans import Plan, StepState
from surefoot.records.results import Result, Write

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
T_co = TypeVar("T_co", covariant=True)


class BaseAgent(BaseTarget, Generic[T_co]):
    """An `Agent`. Its strategy and its hooks take a `Context`, so their types come after that."""

    model: Model | None
    instructions: str
    tools: tuple[Tool[..., Any], ...]
    output: Any
    strategy: Any
    hooks: Any
    undo_on_stop: bool
    description: str
    on_request: Tool[..., Any] | None
    on_finish: Tool[..., Any] | None


class BaseFlow(BaseTarget, Generic[P, T_co]):
    """A `Flow`, with the types of its arguments and its result."""


@dataclass(frozen=True)
class Reply(Generic[T]):
    """What one turn brought: calls to make, or else the output."""

    message: Message
    output: T
    """The validated answer. `None` while there are calls."""
    offered: tuple[Tool[..., Any], ...] | None = None
    """The tools that the calls may name. `None` stands for the agent's."""

    @property
    def text(self) -> str:
        return self.message.content

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return self.message.tool_calls


class ChildRun(ABC, Generic[T_co]):
    """What `ctx.start` returns."""

    id: str

    @abstractmethod
    async def result(self) -> Result[T_co]:
        """Wait for the run to end, in whatever way. Giving up this wait leaves the run open."""

    @abstractmethod
    async def cancel(self) -> None:
        """Cancel the run, and wait for its writes and its undo."""


class Context(ABC):
    """Gates, approvals, effects and the trajectory are behind these methods.

    They raise `ToolError`, `Rejected`, `InDoubt` or `ModelError`, and code that catches one goes
    on. A gate's stop and a cancel arrive as `asyncio.CancelledError`, and cannot be undone by
    catching them.
    """

    agent: BaseAgent[Any]
    """The agent as this run recorded it. In a flow, an agent with no tools and no instructions."""
    support: StrategySupport
    """For the built-in strategies. It is no part of the public API."""
    transcript: list[Message]
    """The conversation: earlier runs' messages, the task's files, and what a strategy appends.

    A root run ends with it as `run.messages()`. If nothing was appended, the task and the output
    are.
    """

    @property
    @abstractmethod
    def run_id(self) -> str: ...

    @property
    @abstractmethod
    def caller(self) -> JsonObject | None:
        """Whom the run acts for."""

    @property
    @abstractmethod
    def usage(self) -> Usage:
        """What the whole run has consumed so far."""

    @overload
    async def call(
        self, tool: Tool[P, T] | BaseFlow[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def call(self, tool: BaseAgent[T], /, *, task: str) -> T: ...
    @overload
    async def call(self, tool: str, /, **kwargs: Any) -> Any: ...
    @abstractmethod
    async def call(self, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a tool, waiting for approval if it needs that. A string names one of the agent's."""

    @overload
    async def turn(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Tool[..., Any] | BaseTarget | Toolset] = (),
        instructions: str | None = None,
        output: type[T],
        model: str | Model | None = None,
    ) -> Reply[T]: ...
    @overload
    async def turn(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Tool[..., Any] | BaseTarget | Toolset] = (),
        instructions: str | None = None,
        output: Any = str,
        model: str | Model | None = None,
    ) -> Reply[Any]: ...
    @abstractmethod
    async def turn(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Tool[..., Any] | BaseTarget | Toolset] = (),
        instructions: str | None = None,
        output: Any = str,
        model: str | Model | None = None,
    ) -> Reply[Any]:
        """Call the model once; up to twice more if its output is not valid.

        `instructions` and `model` are the agent's unless given. Pass `ctx.transcript` itself as
        `messages`, and what people send joins it, and it is compacted when it grows long.
        """

    @overload
    async def ask(
        self, prompt: str, *, instructions: str | None = None, model: str | Model | None = None
    ) -> str: ...
    @overload
    async def ask(
        self,
        prompt: str,
        *,
        instructions: str | None = None,
        output: type[T],
        model: str | Model | None = None,
    ) -> T: ...
    @overload
    async def ask(
        self,
        prompt: str,
        *,
        instructions: str | None = None,
        output: Any,
        model: str | Model | None = None,
    ) -> Any: ...
    async def ask(
        self,
        prompt: str,
        *,
        instructions: str | None = None,
        output: Any = str,
        model: str | Model | None = None,
    ) -> Any:
        """One turn on one prompt, for its output."""
        messages = [Message.user(prompt)]
        reply = await self.turn(messages, instructions=instructions, output=output, model=model)
        return reply.output

    @abstractmethod
    async def act(self, reply: Reply[Any]) -> list[Message]:
        """Make a reply's calls, all at once and under the loop gate.

        Returns a message for each, in call order. A call that fails has the error as its message.
        """

    @abstractmethod
    async def end_turn(self) -> None:
        """Run the hooks that come between two turns. They may change `ctx.agent`."""

    @property
    @abstractmethod
    def steered(self) -> bool:
        """Whether someone has sent a message that no turn here has seen yet."""

    @overload
    async def run(self, target: BaseAgent[T], task: str | Sequence[str | Image | File]) -> T: ...
    @overload
    async def run(self, target: BaseFlow[..., T], task: object = None) -> T: ...
    @abstractmethod
    async def run(self, target: BaseTarget, task: Any = None) -> Any:
        """Run another agent or flow inside this run, under its gates and with its inbox."""

    async def start(
        self,
        target: BaseAgent[T] | BaseFlow[..., T],
        task: object = None,
        *,
        id: str | None = None,
        limits: Limits | None = None,
    ) -> ChildRun[T]:
        """Start a child run, with a history, an id, requests and a report of its own.

        It acts for this run's caller, draws on its budget and is cancelled with it. This run
        completes only when its children have ended.

        Args:
            target: An agent or a flow.
            task: As for `Client.start`.
            id: If a run has this id, none is started, and the result is that run's.
            limits: Overrides the fields that it sets.
        """
        raise NotImplementedError(f"Add a start method to {type(self).__name__}.")

    async def map(
        self,
        target: BaseAgent[T] | BaseFlow[..., T],
        items: Iterable[Item],
        *,
        concurrency: int = 10,
        id: Callable[[Item], str] | None = None,
        limits: Limits | None = None,
    ) -> list[Result[T]]:
        """Give each item a child run, as `start` does, and return the results in the items' order.

        Args:
            target: An agent or a flow.
            items: Their tasks.
            concurrency: How many of the runs may be open at once.
            id: Gives the id of an item's run.
            limits: Those of each run.
        """
        raise NotImplementedError(f"Add a map method to {type(self).__name__}.")

    @abstractmethod
    def derive(
        self,
        label: str,
        *,
        model: str | Model | None = None,
        instructions: str | None = None,
        tools: Sequence[Tool[..., Any] | BaseTarget | Toolset] | None = None,
        output: Any = None,
        transcript: Sequence[Message] = (),
    ) -> Context:
        """A context for one part of the work, such as a plan's step or a trial.

        It has its own transcript, its turns count against this agent's, and its records carry
        `label` at the end of their path.
        """

    @abstractmethod
    async def validate(
        self, tool: str, args: JsonObject, *, unknown: Collection[str] = ()
    ) -> list[str]:
        """What is wrong with a call of one of the agent's tools, without making it.

        The values of the arguments named in `unknown` are not judged.
        """

    @overload
    async def request(
        self, title: str, details: str = "", *, timeout: timedelta | None = None
    ) -> bool: ...
    @overload
    async def request(
        self, title: str, details: str = "", *, output: type[T], timeout: timedelta | None = None
    ) -> T: ...
    @overload
    async def request(
        self, title: str, details: str = "", *, output: Any, timeout: timedelta | None = None
    ) -> Any: ...
    @abstractmethod
    async def request(
        self, title: str, details: str = "", *, output: Any = bool, timeout: timedelta | None = None
    ) -> Any:
        """Wait for a person's answer. Raises `Rejected` if they decline or the time runs out."""

    @overload
    async def wait_for(
        self, name: str, *, output: type[T], timeout: timedelta | None = None
    ) -> T: ...
    @overload
    async def wait_for(
        self, name: str, *, output: Any = Any, timeout: timedelta | None = None
    ) -> Any: ...
    # Not abstract, so that a subclass that was written without it can still be instantiated.
    async def wait_for(
        self, name: str, *, output: Any = Any, timeout: timedelta | None = None
    ) -> Any:
        """Wait durably for an event that `notify` sends or has sent, and return its data.

        Args:
            name: The event's name. Each event goes to one wait, oldest first.
            output: A type or a JSON Schema. An event that does not fit is recorded as ignored.
            timeout: Raise `TimeoutError` if Temporal has accepted no such event by then.
        """
        raise NotImplementedError(f"Add a wait_for method to {type(self).__name__}.")

    @abstractmethod
    def status(self, text: str) -> None:
        """Say what the run is doing, in its events and in the Temporal UI."""

    @abstractmethod
    def note(self, kind: str, data: object = None) -> None:
        """Put a draft, a lesson, a score or the like into the events and the trajectory."""

    @abstractmethod
    def show_plan(self, plan: Plan) -> None:
        """Record a plan, so that people can follow it."""

    @abstractmethod
    def show_step(self, id: str, state: StepState) -> None:
        """Record how far a step of that plan has got."""

    @abstractmethod
    def undoing(self) -> AbstractAsyncContextManager[list[Write]]:
        """If the block ends abnormally, undo the calls made in it, newest first.

        Once the block has ended, the list that `as` gives says what became of each write in it.
        """

    @abstractmethod
    def commit(self, *, after: Tool[..., Any] | None = None) -> None:
        """Keep the calls made so far in the `undoing` blocks around this code: undo none of them.

        Args:
            after: Commit not now, but at the moment when a call of this tool has taken effect or
                may have. No cancel or deadline can then come between that call and the commit.
        """

    @abstractmethod
    def restore(self, kind: type[T]) -> T | None:
        """The state of the last `checkpoint` if the run was restarted there, else `None`.

        Call it once, before any other work.
        """

    @abstractmethod
    async def checkpoint(self, state: object) -> None:
        """Let a run with a long history go on with a fresh one.

        If it does, the root flow or strategy starts again from the top, where `restore` gives it
        `state`. The transcript, the budget and what there is to undo carry over by themselves.
        It first waits for the flow's other tasks. Nothing happens while the history is short,
        below the root (a root `Reflexion`'s trial aside), or while another task waits for a
        person, a timer or the flow itself.
        """

    @abstractmethod
    def now(self) -> datetime:
        """The time, the same on replay."""

    @abstractmethod
    def uuid(self) -> UUID:
        """A random UUID, the same on replay."""

    @abstractmethod
    async def sleep(self, duration: timedelta) -> None:
        """Wait durably, with no worker held."""

    @abstractmethod
    def patched(self, name: str) -> bool:
        """False in runs that passed this point before the change called `name` was deployed."""


class StrategySupport(ABC):
    """What the built-in strategies need of a context, beyond what it offers to all."""

    @abstractmethod
    def offered(self) -> tuple[Tool[..., Any], ...]:
        """What a turn on the transcript offers: the agent's tools, and perhaps the pager."""

    @abstractmethod
    async def gate_setbacks(self, setbacks: Mapping[str, str]) -> None:
        """Put what went wrong in one attempt before the loop gate, ahead of the next attempt.

        Args:
            setbacks: Under a key that is equal for equal setbacks, how a report names each.
        """

    @abstractmethod
    def looping_call(self, path: Sequence[tuple[Reply[Any], Sequence[Message]]]) -> str | None:
        """The call of a search path's last turn at which the loop gate would stop a transcript.

        Each turn comes with its results. The last has none if its calls are yet to be made.
        """

    @abstractmethod
    def stop_loop(self, why: str, stuck_at: str) -> NoReturn:
        """Stop the run as the loop gate does."""

    @abstractmethod
    async def validate_all(
        self, calls: Sequence[tuple[str, JsonObject, Collection[str]]]
    ) -> list[tuple[str, ...]]:
        """`Context.validate` for many calls of tools that the agent has, at the cost of one."""

    @property
    @abstractmethod
    def resumed(self) -> bool:
        """Whether this built-in strategy goes on from a `checkpoint`, with its transcript."""

    @abstractmethod
    def progress(self, fresh: T) -> T:
        """The dataclass that `checkpoint` saves: as it was at the last one, or else `fresh`."""

    @abstractmethod
    def nest(self, part: Context, strategy: object = None) -> Context:
        """Let a derived context, and the strategy that is to run in it, take checkpoints.

        After a restart, the first part is taken for the one in which the checkpoint was.
        """

    @abstractmethod
    def checkpoint_due(self) -> bool:
        """Whether the history is long enough that it pays to stop for a `checkpoint`."""

    @abstractmethod
    async def checkpoint(self) -> None:
        """`Context.checkpoint` for built-in strategies, with the `progress` of each one at work.

        Nothing happens in a strategy that users' code called, since a restart would repeat that.
        """
