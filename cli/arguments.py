"""Arguments that several commands take."""

import click

from ..config import stack_file


def complete_stack(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    return [name for name in stack_file.all_stacks() if name.startswith(start)]


stack_argument = click.argument("stack", shell_complete=complete_stack)
