"""`gpufleet charts`."""

from pathlib import Path

import click

from ..config.findings import Finding, Refused


@click.group()
def charts() -> None:
    """Work with chart archives."""


@charts.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def index(folder: Path) -> None:
    """Record the keys and CRDs of the charts in FOLDER, so that overrides of those versions are checked."""
    from ..operations.chart_indexing import index_folder

    written = index_folder(folder)
    if not written:
        raise Refused(
            [
                Finding(
                    "chart-archive", f"{folder} has no .tgz of a chart in the catalog. Put them there with `helm pull`."
                )
            ]
        )
    for path in written:
        click.echo(f"wrote {path}")
