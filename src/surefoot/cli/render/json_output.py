"""What `--json` prints."""

from __future__ import annotations

import json

import click


def json_text(value: object, *, indent: int | None = 2) -> str:
    """Records or plain data as JSON in which any script is readable and nothing is unseen."""
    from surefoot.records.base import to_json, visible

    text = json.dumps(to_json(value), ensure_ascii=False, indent=indent)
    unseen = {ord(each): json.dumps(each)[1:-1] for each in set(text) if visible(each) != each}
    return text.translate(unseen)


def print_json(value: object, *, indent: int | None = 2) -> None:
    click.echo(json_text(value, indent=indent))
