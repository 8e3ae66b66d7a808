"""`Context`, as a run provides it."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from temporalio import workflow

from surefoot.definitions.agent import Agent, as_model, as_tool, is_react
from surefoot.definitions.approval import check_duration
from surefoot.definitions.context import ChildRun, Context, Reply
from surefoot.definitions.flow import Flow, flow_arguments
from surefoot.definitions.hooks import Hooks
from surefoot.definitions.shapes import shape_of
from surefoot.definitions.strategy_settings import Unreplayable
from surefoot.definitions.target import BaseTarget
from surefoot.definitions.tool import Tool
from surefoot.definitions.toolsets import Toolset
from surefoot.errors import GaveUp, ModelError, ToolError, UsageError
from surefoot.records import events as ev
from surefoot.records.attachments import split_task
from surefoot.records.base import Json, JsonObject, checked_json, valid_text
from surefoot.records.limits import Limits
from surefoot.records.messages import Message, ToolCall
from surefoot.records.models import Model, Setup, Usage
from surefoot.records.notifications import check_name
from surefoot.records.plans import Plan, StepState
from surefoot.records.results import Result, Write
from surefoot.records.specs import GuardrailKind
from surefoot.records.transcripts import leading
from surefoot.records.wire import AgentChange, Manifest, Snapshot
from surefoot.workflows import strategies
from surefoot.workflows.approvals import requests
from surefoot.workflows.children.step import ChildrenStep
from surefoot.workflows.events.wait import EventWait
from surefoot.workflows.gates import guardrails
from surefoot.workflows.gates.loops import LoopGate
from surefoot.workflows.llm import turn as llm_turn
from surefoot.workflows.llm.compaction import Compactor
from surefoot.workflows.llm.outputs import Output
from surefoot.workflows.runtime.checkpoints import Checkpoints, Conversation, Frame
from surefoot.workflows.runtime.lifecycle import Halt
from surefoot.workflows.runtime.scope import Scope
from surefoot.workflows.runtime.strategy_support import RunSupport
from surefoot.workflows.runtime.tasks import spawn
from surefoot.workflows.runtime.undo_blocks import UndoBlock, blocks
from surefoot.workflows.strategies.tool_loop import act_until_answer
from surefoot.workflows.tools.call import Call, CallSite
from surefoot.workflows.tools.compensation import Compensation
from surefoot.workflows.tools.tool_turn import ToolTurn, with_pager


class _Handoff(Exception):
    """Ends the strategy of the agent that hands off."""

    def __init__(self, to: str) -> None:
        self.to = to


class RunContext(Context):
    agent: Agent[Any]

    def __init__(
        self,
        scope: Scope,
        agent: Agent[Any],
        path: tuple[str, ...] = (),
        transcript: Sequence[Message] = (),
        *,
        hears: bool = True,
        checkpoints: Checkpoints | None = None,
        handoffs: Sequence[str] = (),
    ) -> None:
        """`handoffs` are those that the conversation has been through in earlier runs."""
        self.agent = agent
        self.transcript = list(transcript)
        self.compactor = Compactor(scope, path, task_at=len(self.transcript))
        self.loop_gate = LoopGate()
        self.heard = 0
        """How many of the messages sent to the run are in this transcript."""
        self.last_act: ToolTurn | None = None
        self.scope, self._run, self._path = scope, scope.run, path
        self._hears = hears
        self.checkpoints = checkpoints
        self.support = RunSupport(self)
        self._first_agent = agent
        self._hooked = "before_tool" in scope.spec.hooks
        self.unchecked: GuardrailKind | None = "input"
        """What its guardrails have yet to pass: its input or its output."""
        self.handoffs: tuple[str, ...] = ()
        """The agents that it was handed to, each once. The last has it."""
        self._handoffs_to_make = handoffs
        self._has_task = False
        """Whether the task is in the transcript."""
        self._undoes_on_stop = agent.undo_on_stop

    async def work(self, args: JsonObject) -> Json:
        """Do what this context's agent or flow is for."""
        try:
            return await self._work(args)
        except (SystemExit, KeyboardInterrupt) as error:
            # From a task, asyncio would let these through to the worker, and end it.
            raise RuntimeError(f"{self.scope.spec.name} raised {error!r}") from error

    async def _work(self, args: JsonObject) -> Json:
        target = self.scope.today
        if isinstance(target, Flow):
            values = target.definition.signature.arguments.parse(args)
            task = values if len(values) > 1 else next(iter(values.values()), None)
            await self._check_input(self.scope.own_guards, task)
            assert target.definition.function
            return await self._checked_output(await target.definition.function(self, **values))
        for name in self._handoffs_to_make:
            self._take_over(name, await self.scope.prepare_for(name))
        async with AsyncExitStack() as stack:
            checked, undoes = 0, False
            while True:
                await self._check_input(self.scope.own_guards[checked:], args["task"])
                checked = len(self.scope.own_guards)
                if self._undoes_on_stop and not undoes:
                    await stack.enter_async_context(self.undoing())
                    undoes = True
                try:
                    return await self._checked_output(await self._solve(args["task"]))
                except _Handoff as handoff:
                    await self._hand_off(handoff.to)

    async def _solve(self, task: str) -> Any:
        strategy = self.agent.strategy
        assert strategy
        self.attach(self.checkpoints, strategy)
        if self.handoffs and self._has_task and is_react(strategy):
            return await act_until_answer(self)
        self._has_task = True
        return await strategy.solve(self, task)

    async def _hand_off(self, name: str) -> None:
        handoff = ev.HandedOff(path=self._path, source=self.scope.spec.name, target=name)
        self._take_over(name, await self.scope.prepare_for(name))
        self._run.note(handoff)
        self.unchecked = "input"
        if self.checkpoints:
            self.checkpoints.start_over()

    def _take_over(self, name: str, manifest: Manifest) -> None:
        """Go on as another agent, with the same transcript, loop gate and budget."""
        self.scope = self.scope.handed_to(name, manifest)
        try:
            self.agent = self._first_agent = self.scope.agent()
        except Unreplayable as error:
            self._run.lifecycle.stall_with(error)
        self.compactor = Compactor(self.scope, self._path, self.compactor.task_at)
        self.handoffs = (*(each for each in self.handoffs if each != name), name)
        self._hooked = "before_tool" in self.scope.spec.hooks
        self._undoes_on_stop |= self.agent.undo_on_stop

    async def _check_input(self, guards: Sequence[guardrails.Guard], task: Any) -> None:
        for guard in guards:
            if isinstance(task, str):
                guard.messages_checked = 0 if self.unchecked else self.heard
            if self.unchecked:
                await guard.enforce("input", "the task", task, self._for_a_guardrail)
        self.unchecked = None
        if guards and self.checkpoints:
            self.checkpoints.start_here()

    async def _checked_output(self, output: Any) -> Json:
        stored = checked_json(output, self.scope.spec.name)
        self.unchecked = "output"
        for guard in self.scope.own_guards:
            await guard.enforce("output", "the output", output, self._for_a_guardrail)
        self.unchecked = None
        return stored

    def _for_a_guardrail(self, scope: Scope) -> Context:
        agent = scope.agent()
        agent.instructions, agent.hooks = "", Hooks()
        context = RunContext(scope, agent, (*self._path, "guardrail"), self.transcript, hears=False)
        context._hooked = False
        return context

    @property
    def run_id(self) -> str:
        return self._run.id

    @property
    def caller(self) -> JsonObject | None:
        return copy.deepcopy(self._run.info.caller)

    @property
    def usage(self) -> Usage:
        return self._run.budget.spent

    async def call(self, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        tool = self.find_tool(tool) if isinstance(tool, str) else as_tool(tool)
        names = list(tool.parameters.get("properties", ()))[: len(args)]
        if len(names) < len(args) or kwargs.keys() & names:
            raise UsageError(f"Pass the arguments of {tool.name} by name, each once.")
        given = checked_json(dict(zip(names, args, strict=True)) | kwargs, f"A call of {tool.name}")
        return await self._call(tool, given)

    async def _call(
        self, tool: Tool[..., Any], given: JsonObject, opening: Sequence[Message] = ()
    ) -> Any:
        """`opening` begins a sub-agent's transcript: in `given`, files would be stored again."""
        self._run.lifecycle.check_open()
        asked = ToolCall(id="", name=tool.name)
        offered = any(each.name == tool.name for each in self.agent.tools)
        site = self._site(asked) if offered else self._plain_site(asked)
        if opening:
            site = replace(
                site, delegate=partial(self._delegate, hears=self._hears, opening=opening)
            )
        call = Call(site, tool, given)
        await call.start()
        result = await self._after(call, asked) if offered else call.result
        return tool.definition.signature.returns.restore(result)

    async def run(self, target: BaseTarget, task: Any = None) -> Any:
        if not isinstance(target, Agent | Flow):
            raise UsageError(f"ctx.run takes an agent or a flow. Use ctx.call for {target!r}.")
        given = checked_json(task, f"The task of {target.name}")
        if isinstance(target, Flow):
            return await self.call(as_tool(target), **flow_arguments(target, given))
        text, attached = split_task(given)
        if attached and not self._run.patches.applies("attachments"):
            text, attached = given, ()
        return await self._call(as_tool(target), {"task": text}, leading(attached))

    async def start(
        self,
        target: BaseTarget,
        task: object = None,
        *,
        id: str | None = None,
        limits: Limits | None = None,
    ) -> ChildRun[Any]:
        return await ChildrenStep(self.scope, self._path, target, limits).start(task, id)

    async def map(
        self,
        target: BaseTarget,
        items: Iterable[Any],
        *,
        concurrency: int = 10,
        id: Callable[[Any], str] | None = None,
        limits: Limits | None = None,
    ) -> list[Result[Any]]:
        return await ChildrenStep(self.scope, self._path, target, limits).map(
            items, concurrency, id
        )

    async def turn(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Tool[..., Any] | BaseTarget | Toolset] = (),
        instructions: str | None = None,
        output: Any = str,
        model: str | Model | None = None,
    ) -> Reply[Any]:
        self._run.lifecycle.check_open()
        if not all(isinstance(message, Message) for message in messages):
            raise UsageError("ctx.turn takes a list of Message, such as [Message.user('...')].")
        if self._hears:
            await guardrails.check_messages(self.scope.guards, self._for_a_guardrail)
        view = self._with_sent(messages)
        resolved = await self.scope.model(as_model(model) or self.agent.model)
        ask = partial(self._turn, self.scope.offer(tools), instructions, output, resolved)
        if messages is not self.transcript:
            return await ask(view)
        await self.compactor.compact(self.transcript, resolved, overflowed=False)
        try:
            return await ask(list(self.transcript))
        except ModelError as error:
            if error.kind != "context_length" or not await self.compactor.compact(
                self.transcript, resolved, overflowed=True
            ):
                raise
        return await ask(list(self.transcript))

    async def _turn(
        self,
        tools: Sequence[Tool[..., Any]],
        instructions: str | None,
        output: Any,
        model: Model,
        view: list[Message],
    ) -> Reply[Any]:
        offered = with_pager(tools, view)
        wanted = None if output is str else Output(output)
        setup = Setup(
            model=model,
            instructions=valid_text(
                self.agent.instructions if instructions is None else instructions
            ),
            tools=tuple(tool.definition.spec for tool in offered),
            output_schema=wanted.schema if wanted else None,
        )
        if transform := self.agent.hooks.transform_context:
            view = list(await self._hook(transform, view))
        message, value = await llm_turn.answer(self.scope, self._path, setup, view, wanted)
        return Reply(message, value, offered)

    async def act(self, reply: Reply[Any]) -> list[Message]:
        self.last_act = ToolTurn(
            reply.calls,
            self.agent.tools if reply.offered is None else reply.offered,
            self.scope.spec.handoff_tools,
        )
        site = partial(self._site, by_model=True)
        return await self.last_act.run(site, self._after, self.loop_gate, reply.text)

    async def end_turn(self) -> None:
        hooks = self.agent.hooks
        if hooks.prepare_next_turn and (
            change := await self._hook(hooks.prepare_next_turn, list(self.transcript))
        ):
            self.agent = self._changed(change.model, change.instructions, change.tools)
            lost = self.scope.spec.handoff_tools.keys() - {tool.name for tool in self.agent.tools}
            self.agent.tools += tuple(t for t in self._first_agent.tools if t.name in lost)
        if hooks.should_stop_after_turn and await self._hook(
            hooks.should_stop_after_turn, list(self.transcript)
        ):
            raise GaveUp(
                f"The should_stop_after_turn hook stopped {self.agent.name}.", reason="hook"
            )
        if self.last_act and (receiver := self.last_act.handed_to):
            self.last_act = None
            raise _Handoff(receiver)

    @property
    def steered(self) -> bool:
        return self._hears and self.heard < len(self._run.sent.texts)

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
        agent = self._changed(model, instructions, tools)
        agent.output = agent.output if output is None else output
        path = (*self._path, valid_text(label))
        derived = RunContext(self.scope, agent, path, transcript, hears=self._hears)
        derived._hooked = self._hooked
        return derived

    async def validate(
        self, tool: str, args: JsonObject, *, unknown: Collection[str] = ()
    ) -> list[str]:
        try:
            (problems,) = await self.support.validate_all([(tool, args, unknown)])
        except ToolError as error:
            return [str(error)]
        return list(problems)

    async def request(
        self, title: str, details: str = "", *, output: Any = bool, timeout: timedelta | None = None
    ) -> Any:
        check_duration(timeout, "ctx.request(timeout=)")
        texts = (valid_text(str(title)), valid_text(str(details)))
        step = self._run.steps.next()
        ask = partial(requests.question, self._plain_site(), step, *texts, output, timeout)
        return await self._run.lifecycle.launch(
            ask, lambda: f"step {step}, waiting for an answer: {texts[0]}"
        )

    async def wait_for(
        self, name: str, *, output: Any = Any, timeout: timedelta | None = None
    ) -> Any:
        check_duration(timeout, "ctx.wait_for(timeout=)")
        wait = EventWait(self._run, self._path, check_name(name), shape_of(output))
        return await self._run.lifecycle.launch(partial(wait.result, timeout), wait.describe)

    def status(self, text: str) -> None:
        self._run.note(ev.StatusSet(path=self._path, text=valid_text(str(text))))

    def note(self, kind: str, data: object = None) -> None:
        self._run.note(ev.Note(path=self._path, kind=kind, data=checked_json(data, "A note")))

    def show_plan(self, plan: Plan) -> None:
        self._run.note(ev.PlanMade(path=self._path, plan=plan))

    def show_step(self, id: str, state: StepState) -> None:
        self._run.note(ev.PlanProgress(path=self._path, id=id, state=state))

    def undoing(self) -> AbstractAsyncContextManager[list[Write]]:
        return Compensation(
            self._run, self.checkpoints.block() if self.checkpoints else UndoBlock()
        )

    def commit(self, *, after: Tool[..., Any] | None = None) -> None:
        pivot = None if after is None else as_tool(after)
        if pivot and pivot.definition.spec.delegated:
            raise UsageError(
                f"ctx.commit(after=) takes a tool. Name the one that {pivot.name} calls."
            )
        for block in blocks.get():
            if pivot:
                block.pivots.add(pivot.name)
            else:
                block.commit()

    def restore(self, kind: Any) -> Any:
        return self.checkpoints.restore(kind) if self.checkpoints else None

    async def checkpoint(self, state: object) -> None:
        if self.checkpoints:
            await self.checkpoints.take(state)

    def attach(self, checkpoints: Checkpoints | None, strategy: object) -> None:
        """Take part in these checkpoints, and go on from the last one."""
        self.checkpoints = checkpoints
        if not checkpoints:
            return
        # Going by `solve` leaves out a subclass that does work of its own around the built-in's.
        module = getattr(getattr(strategy, "solve", None), "__module__", "")
        built_in = strategy is None or module.startswith(f"{strategies.__name__}.")
        saved = checkpoints.attach(self._snapshot, built_in=built_in)
        if saved and saved.agent:
            self._change_agent(saved.agent)
        if saved and (was := saved.conversation):
            self.transcript, self.loop_gate, self.heard = list(was.transcript), was.loop, was.heard
            self.compactor.task_at = was.task_at

    def restore_root(self, carry: Snapshot) -> None:
        for name in self._handoffs_to_make:
            self._take_over(name, self.scope.manifest)
        self._handoffs_to_make, self._has_task, self.unchecked = (), True, None
        self.transcript, self.heard = list(carry.transcript), carry.heard
        self.loop_gate = LoopGate.model_validate(carry.loop)
        self.compactor.task_at, self.scope.turns.taken = carry.task_at, carry.turns
        if carry.agent:
            self._change_agent(carry.agent)

    def snapshot_root(self) -> dict[str, Any]:
        """The fields of `Snapshot` that the root's context owns."""
        return {
            "transcript": tuple(self.transcript),
            "heard": self.heard,
            "loop": self.loop_gate.model_dump(),
            "task_at": self.compactor.task_at,
            "turns": self.scope.turns.taken,
            "agent": self._agent_change(),
        }

    def _agent_change(self) -> AgentChange | None:
        if (agent := self.agent) is self._first_agent:
            return None
        names = tuple(tool.name for tool in agent.tools)
        return AgentChange(model=agent.model, instructions=agent.instructions, tools=names)

    def _change_agent(self, change: AgentChange) -> None:
        found = (
            self.scope.tools.get(n) or self._run.app.tool("", n, loose=True) for n in change.tools
        )
        self.agent = self._changed(change.model, change.instructions, list(filter(None, found)))

    def _snapshot(self) -> Frame | None:
        """`None` while a hook offers a tool that a restart could not find by its name."""
        change, conversation = self._agent_change(), None
        if change and not self.scope.tools.keys() >= set(change.tools):
            return None
        if self._path:
            conversation = Conversation(
                transcript=tuple(self.transcript),
                loop=self.loop_gate,
                heard=self.heard,
                task_at=self.compactor.task_at,
            )
        return Frame(conversation=conversation, agent=change)

    def now(self) -> datetime:
        return workflow.now()

    def uuid(self) -> UUID:
        return workflow.uuid4()

    async def sleep(self, duration: timedelta) -> None:
        if not isinstance(duration, timedelta):
            raise UsageError("ctx.sleep takes a timedelta, such as timedelta(seconds=30).")
        if duration > timedelta() and not self._run.fork.slept(duration):
            await self._run.lifecycle.launch(
                partial(workflow.sleep, duration), lambda: f"sleeping {duration}"
            )

    def patched(self, name: str) -> bool:
        return workflow.patched(name)

    def _changed(
        self,
        model: str | Model | None,
        instructions: str | None,
        tools: Sequence[Tool[..., Any] | BaseTarget | Toolset] | None,
    ) -> Agent[Any]:
        changed = copy.copy(self.agent)
        changed.model = as_model(model) or changed.model
        changed.instructions = changed.instructions if instructions is None else instructions
        changed.tools = changed.tools if tools is None else self.scope.offer(tools)
        return changed

    def find_tool(self, name: str) -> Tool[..., Any]:
        for tool in self.agent.tools:
            if tool.name == name:
                return tool
        if name in self.scope.tools and self.scope.spec.kind == "flow":
            return self.scope.tools[name]
        known = ", ".join(tool.name for tool in self.agent.tools) or "none"
        raise ToolError(f"There is no tool {name}. The tools are: {known}.")

    def _with_sent(self, messages: Sequence[Message]) -> list[Message]:
        sent = (
            [Message.user(text) for text in self._run.sent.texts[self.heard :]]
            if self._hears
            else []
        )
        if messages is not self.transcript:
            return [*messages, *sent]
        self.transcript += sent
        self.heard += len(sent)
        return list(self.transcript)

    def _plain_site(self, asked: ToolCall | None = None) -> CallSite:
        """With the guardrails that see this call, and no hook."""
        guards = [guard for guard in self.scope.guards if guard.has("tool")]

        async def guard(call: Call) -> str | None:
            assert asked
            made = partial(_as_made, asked, call)
            return await guardrails.objection_to(made, guards, self._for_a_guardrail)

        delegate = partial(self._delegate, hears=self._hears)
        return CallSite(self.scope, self._path, delegate, guard=guard if asked and guards else None)

    def _site(self, asked: ToolCall, *, by_model: bool = False) -> CallSite:
        async def before(call: Call) -> str | None:
            hook = self.agent.hooks.before_tool
            return await self._hook(hook, _as_made(asked, call)) if hook else None

        # What people send is meant for the agent that they talk to, not for its model's helpers.
        delegate = partial(self._delegate, hears=self._hears and not by_model)
        site = self._plain_site(asked)
        return replace(site, delegate=delegate, before=before, hooked=self._hooked)

    async def _after(self, call: Call, asked: ToolCall) -> Json:
        hook, today = self.agent.hooks.after_tool, call.found.today
        if hook is None:
            return call.result
        value = today.signature.returns.restore(call.result) if today else call.result
        replaced = await self._hook(hook, _as_made(asked, call), value)
        return call.result if replaced is None else checked_json(replaced, "after_tool")

    async def _hook(self, hook: Callable[..., Any], *args: Any) -> Any:
        unhooked = copy.copy(self)
        unhooked.agent, unhooked._hooked, unhooked.checkpoints = copy.copy(self.agent), False, None
        unhooked.agent.hooks, unhooked.support = Hooks(), RunSupport(unhooked)
        result = hook(unhooked, *args)
        return await result if inspect.isawaitable(result) else result

    async def _delegate(
        self, scope: Scope, args: JsonObject, *, hears: bool, opening: Sequence[Message] = ()
    ) -> Json:
        name, deadline = scope.spec.name, scope.limits.deadline
        timer = spawn(self._halt_after(deadline, name)) if deadline else None
        try:
            context = RunContext(scope, scope.agent(), (*self._path, name), opening, hears=hears)
            return await context.work(args)
        except Unreplayable as error:
            self._run.lifecycle.stall_with(error)
        finally:
            if timer:
                timer.cancel()

    async def _halt_after(self, deadline: timedelta, name: str) -> None:
        await workflow.sleep(deadline, summary=f"Deadline of {name}")
        self._run.lifecycle.halt(
            Halt("stopped", "deadline", f"{name} did not finish within {deadline}.")
        )


def _as_made(asked: ToolCall, call: Call) -> ToolCall:
    return ToolCall(
        id=asked.id or f"step-{call.step}", name=asked.name, args=copy.deepcopy(call.args)
    )
