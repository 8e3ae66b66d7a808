"""The prompts with which the person at the terminal decides a request."""

from __future__ import annotations

import json
from typing import Any

from surefoot.approvals.decisions import is_yes_or_no
from surefoot.cli import parsing
from surefoot.cli.keyboard import discard_typeahead, read_line
from surefoot.cli.options import Decider
from surefoot.cli.render.terminal import Screen, brief
from surefoot.client.run import Run
from surefoot.errors import DecisionError, UsageError
from surefoot.records.base import JsonObject, visible
from surefoot.records.requests import Request


def may_decide(decider: Decider, request: Request) -> bool:
    listed = request.approvers is None or decider.by in request.approvers
    can_sign = decider.key is not None or not request.signed
    return listed and can_sign and decider.by not in request.approved_by


async def ask(screen: Screen, decider: Decider, run: Run[Any], request: Request) -> None:
    """Ask until a decision is taken. Raises `EOFError` if the person leaves it to others."""
    dialogue = {"approval": _approve, "in_doubt": _resolve, "question": _answer}[request.kind]
    discard_typeahead()
    while True:
        try:
            return await dialogue(decider, run, request)
        except (DecisionError, UsageError) as error:
            screen.say((str(error), "red"))


async def _approve(decider: Decider, run: Run[Any], request: Request) -> None:
    editable = {name: value for name, value in request.args.items() if request.may_edit(name)}
    choices = ["yes", "no", *(["edit"] if editable else [])]
    choice = await _choose("Approve?", choices)
    if choice == "no":
        reason = await read_line("Why not? The agent is told: ")
        await run.reject(request.id, by=decider.by, reason=reason.strip(), key=decider.key)
        return
    edit = await _edit(editable) if choice == "edit" else None
    if edit is not None and await _choose(_confirmation(edit), ["yes", "no"]) == "no":
        await _approve(decider, run, request)
        return
    await run.approve(
        request.id, by=decider.by, args=edit or None, key=decider.key, revision=request.revision
    )


async def _edit(args: JsonObject) -> JsonObject:
    edit = {}
    for name, old in args.items():
        is_plain = isinstance(old, str) and visible(old) == old
        shown = old if is_plain else visible(json.dumps(old, ensure_ascii=False))
        if (typed := await read_line(f"  {brief(name)}: ", default=shown)) != shown:
            edit[name] = parsing.value_like(old if is_plain else _not_text(old), typed, name)
    return edit


def _not_text(old: object) -> object:
    """Text with unseen characters is edited as JSON, in which they are spelt out."""
    return [] if isinstance(old, str) else old


def _confirmation(edit: JsonObject) -> str:
    changes = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in edit.items())
    return f"Approve with {brief(', '.join(changes)) or 'no change'}?"


async def _resolve(decider: Decider, run: Run[Any], request: Request) -> None:
    happened = await _choose("Did it happen?", ["yes", "no"]) == "yes"
    typed = await read_line("Its result, if you know it: ") if happened else ""
    result = parsing.value_for(request.form, typed, "The result") if typed.strip() else None
    await run.resolve(request.id, by=decider.by, happened=happened, result=result, key=decider.key)


async def _answer(decider: Decider, run: Run[Any], request: Request) -> None:
    if is_yes_or_no(request):
        answer = await _choose("Answer:", ["yes", "no"]) == "yes"
    else:
        while not (typed := await read_line("Answer: ")).strip():
            pass
        answer = parsing.value_for(request.form, typed, "The answer")
    await run.answer(request.id, answer, by=decider.by)


async def _choose(question: str, choices: list[str]) -> str:
    """There is no default: Enter alone decides nothing."""
    menu = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
    while True:
        typed = (await read_line(f"{question} {menu}: ")).strip().lower()
        for choice in choices:
            if typed in (choice, choice[0]):
                return choice
