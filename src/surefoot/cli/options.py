"""Options that several commands take."""

from __future__ import annotations

import functools
import getpass
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from surefoot.cli import parsing
from surefoot.errors import UsageError

if TYPE_CHECKING:
    from surefoot.client.decisions import Key
    from surefoot.definitions.agent import Target
    from surefoot.records.limits import Limits
    from surefoot.records.messages import File, Image

Command = Callable[..., Any]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
id_option = click.option("--id", help="The run's id. The same id again takes that run up again.")
follows_option = click.option("--follows", metavar="ID", help="Go on from this ended run.")
caller_option = click.option(
    "--caller",
    multiple=True,
    metavar="JSON",
    callback=lambda _, __, given: parsing.object_of(given, "--caller") or None,
    help="Whom a run acts for: a JSON object, @FILE or NAME=VALUE.",
)
image_option = click.option(
    "--image", "images", multiple=True, metavar="FILE|URL", help="A picture for the task."
)
file_option = click.option(
    "--file", "files", multiple=True, metavar="FILE|URL", help="A PDF or a text file for the task."
)

_LIMITS = {
    "max_turns": (click.IntRange(1), "N", "The most model calls."),
    "max_repeats": (click.IntRange(2), "N", "Stop at the Nth same call."),
    "max_tokens": (click.IntRange(1), "N", "The most tokens."),
    "max_cost_usd": (click.FloatRange(0, min_open=True), "USD", "The most dollars."),
    "deadline": (str, "TIME", "Like 90s, 15m or 2d. Waits for people count."),
}


def limit_options(command: Command) -> Command:
    """Gives the command `limits`: a function that returns them, since that takes slow imports."""

    @functools.wraps(command)
    def with_limits(**options: Any) -> Any:
        given = {name: value for name in _LIMITS if (value := options.pop(name)) is not None}
        if "deadline" in given:
            given["deadline"] = parsing.duration_of(given["deadline"])
        return command(limits=functools.partial(_limits, given), **options)

    for name, (kind, metavar, said) in reversed(_LIMITS.items()):
        flag = f"--{name.replace('_', '-')}"
        click.option(flag, type=kind, metavar=metavar, help=said)(with_limits)
    return with_limits


def time_option(flag: str, said: str) -> Callable[[Command], Command]:
    return click.option(
        flag,
        metavar="TIME",
        callback=lambda _, __, given: None if given is None else parsing.time_of(given, flag),
        help=said,
    )


def filter_options(command: Command) -> Command:
    """Gives the command `name`, `since`, `until`, `reason` and `caller`, as `Client.runs` has."""
    for option in (
        caller_option,
        click.option(
            "--reason",
            multiple=True,
            metavar="REASON",
            help="A stop reason, like model_error. May be repeated.",
        ),
        time_option("--until", "Ended before this."),
        time_option("--since", "Ended since, like 12h (ago) or 2026-03-01T22:00."),
        click.option("--name", metavar="NAME", help="Of this agent or flow."),
    ):
        command = option(command)
    return command


def _limits(given: dict[str, Any]) -> Limits | None:
    from surefoot.records.limits import Limits

    return Limits(**given) if given else None


def task_for(
    target: Target | None, text: str | None, images: tuple[str, ...], files: tuple[str, ...] = ()
) -> object:
    """The task that the command line means. With no `target`, only the worker knows its type."""
    from surefoot.definitions.flow import Flow
    from surefoot.records.messages import File, Image

    if isinstance(target, Flow):
        if images or files:
            raise UsageError(
                f"--{'image' if images else 'file'} is for agents, and {target.name} is a flow."
            )
        takes = list(target.definition.signature.parameters.get("properties", {}).values())
        takes_text = len(takes) == 1 and takes[0].get("type") == "string"
        is_json = text and not takes_text and text.lstrip("\ufeff' \n").startswith(("{", "["))
        return parsing.json_of(text or "", "The task") if is_json else text
    attached = [
        *(_attachment(Image, it) for it in images),
        *(_attachment(File, it) for it in files),
    ]
    return [text or "", *attached] if attached else text


def _attachment(kind: type[Image | File], given: str) -> Image | File:
    if given.startswith(("https://", "http://", "data:")):
        return kind(url=given)
    try:
        return kind.from_file(given)
    except OSError as error:
        raise UsageError(f"Cannot read {given}: {error.strerror}.") from None


@dataclass(frozen=True)
class Decider:
    """The person at the command line."""

    by: str
    key: Key = None


def decider_options(command: Command) -> Command:
    """Gives the command `decider`."""

    @click.option("--by", metavar="NAME", help="Who decides.  [default: your user name]")
    @click.option("--key", metavar="FILE", help="Sign decisions with this private Ed25519 key.")
    @functools.wraps(command)
    def with_decider(by: str | None, key: str | None, **options: Any) -> Any:
        return command(decider=Decider(user() if by is None else by, _key(key)), **options)

    return with_decider


by_option = click.option(
    "--by",
    metavar="NAME",
    default=lambda: user(),
    help="Who does this.  [default: your user name]",
)


def user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container may run under a number that has no name.
        return "unknown"


def _key(path: str | None) -> Key:
    if path is None:
        return None
    from surefoot.approvals.signatures import PassphraseNeeded, private_key

    try:
        return private_key(path)
    except PassphraseNeeded:
        return private_key(path, click.prompt(f"Passphrase of {path}", hide_input=True, err=True))
