"""The `--figures` option that the papers' scripts share."""

from argparse import ArgumentParser
from pathlib import Path

from plotly.graph_objects import Figure


def add_figures_option(parser: ArgumentParser) -> None:
    parser.add_argument("--figures", type=Path, metavar="FOLDER", help="draw the paper's figures there, as HTML")


def save_figures(folder: Path, prefix: str, figures: dict[str, Figure]) -> None:
    """Write a page for each figure. They share one copy of Plotly, and need no network."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.for_each_annotation(lambda label: label.update(text=label.text.split("=")[-1]))  # a facet's title
        figure.update_layout(template="plotly_white").write_html(
            folder / f"{prefix}-{name}.html", include_plotlyjs="directory"
        )
