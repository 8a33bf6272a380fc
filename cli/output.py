"""How commands print: JSON for scripts, tables and findings for people."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import click

from ..config.findings import Finding

json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], widths: Sequence[int | None] | None = None
) -> None:
    from tabulate import tabulate

    if listed := list(rows):
        click.echo(tabulate(listed, headers, disable_numparse=True, maxcolwidths=widths and list(widths)) + "\n")


def print_wrapped(text: str, first: str = "  - ") -> None:
    width = max(shutil.get_terminal_size((120, 24)).columns, 60)
    indent = " " * len(first)
    click.echo(
        textwrap.fill(
            text, width, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
        )
    )


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        severity = click.style(finding.severity, fg="red" if finding.severity == "error" else "yellow")
        click.echo(f"{severity} {finding.tag} {finding.message}", err=True)


def progress(message: str) -> None:
    click.echo(message, err=True)


def finish(ok: bool) -> NoReturn:
    sys.exit(0 if ok else 1)
