"""The commands that set a project up."""

import shlex
from pathlib import Path

import click

from ..config.json_schema import stack_file_schema
from ..operations import project
from . import output


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--source", help="Where the project gets gpufleet from. Default: where this one was installed from.")
def init(folder: Path, source: str | None) -> None:
    """Write a small Pulumi project with one stack and the policy pack."""
    for name in project.create(folder, source):
        click.echo(f"wrote {folder / name}")
    click.echo(
        f"\nNext:\n  cd {shlex.quote(str(folder))}\n"
        "  # describe your cluster in stacks/Pulumi.dev.yaml\n"
        "  gpufleet plan dev\n"
        "  gpufleet rehearse dev\n"
        "  pulumi stack init dev && pulumi up --policy-pack policies"
    )


@click.command()
def schema() -> None:
    """Print the stack file's JSON Schema, for editors."""
    output.print_json(stack_file_schema())
