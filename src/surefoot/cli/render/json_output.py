"""What `--json` prints."""

from __future__ import annotations

import click


def json_text(value: object, *, indent: int | None = 2) -> str:
    from surefoot.records.base import readable_json

    return readable_json(value, indent=indent)


def print_json(value: object, *, indent: int | None = 2) -> None:
    click.echo(json_text(value, indent=indent))
