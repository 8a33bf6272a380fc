"""The commands that set a project up."""

import re
import shlex
from pathlib import Path

import click

from ..components.planning import plan_stack
from ..config.json_schema import stack_file_schema
from ..operations import files, grafana_export, project
from . import output
from .arguments import stack_argument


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


@click.command()
@stack_argument
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def dashboards(stack: str, folder: Path) -> None:
    """Write the dashboards and the data source to FOLDER, for a Grafana outside the cluster."""
    written = grafana_export.files(plan_stack(stack).accepted())
    files.write_all(folder, written)
    for name in written:
        click.echo(f"wrote {folder / name}")
    click.echo(f"\nCopy its contents to {grafana_export.INSTALLED_AT} on Grafana's host.")
    source = next((text for name, text in written.items() if name.startswith("datasources/")), None)
    if source is None:
        click.echo("There is no data source, as the stack exposes nothing. Set monitoring.site for one.")
    elif variables := re.findall(r"\$(SITE_\w+)", source):
        click.echo(f"Set {' and '.join(variables)} in Grafana's environment.")
