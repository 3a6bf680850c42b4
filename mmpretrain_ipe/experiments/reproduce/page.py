"""The results as Markdown tables, between the markers of a page."""

import re
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, median, stdev

from scipy.special import stdtrit

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.experiments.reproduce.records import Record, by_config
from mmpretrain_ipe.experiments.reproduce.tables import KNOWLEDGE, TABLES, Measured, Quoted, Table

_RUNS = "runs"
_MARKED = re.compile(r"<!-- table: (\S+) -->((?:(?!<!-- table:).)*?<!-- end -->)?", re.DOTALL)
_NONE = "–"


def summarise(values: Sequence[float]) -> str:
    """The mean ± half of its 95% interval by Student's t. One value has no interval."""
    if len(values) < 2:
        return f"{values[0]:.1f}" if values else _NONE
    half = stdtrit(len(values) - 1, 0.975) * stdev(values) / len(values) ** 0.5
    return f"{fmean(values):.1f} ± {half:.1f}"


def scores(runs: Iterable[Record], key: str) -> list[float]:
    """One score of each run that has it."""
    return [run.metrics[key] for run in runs if key in run.metrics]


def blank_page() -> str:
    """A page with the markers of every table."""
    titles = {name: table.title for name, table in TABLES.items()} | {_RUNS: "Runs"}
    sections = (f"## {t}\n\n<!-- table: {name} -->\n<!-- end -->\n" for name, t in titles.items())
    legend = (
        "Top-1 accuracy in percent: the mean over seeds ± its 95% interval. Rows in italics are\n"
        "quoted from the IPE paper, not measured here.\n"
    )
    return "\n".join(["# Results\n", legend, *sections])


def render_page(page: str, records: Iterable[Record]) -> str:
    """Replace what stands between each ``<!-- table: NAME -->`` and its ``<!-- end -->``."""
    runs = by_config(records)

    def fill(match: re.Match[str]) -> str:
        name = match[1]
        if name not in (*TABLES, _RUNS) or not match[2]:
            raise UserError(
                f"the page's marker for the table {name} is wrong. Name one of "
                f"{', '.join(TABLES)}, {_RUNS}, and close it with <!-- end -->."
            )
        table = render_runs(runs) if name == _RUNS else render_table(TABLES[name], runs)
        return f"<!-- table: {name} -->\n\n{table}\n\n<!-- end -->"

    return _MARKED.sub(fill, page)


def render_table(table: Table, runs: Mapping[str, Sequence[Record]]) -> str:
    """The measured rows, then the quoted ones in italics."""
    spread = f"sd ({table.columns[table.headline]})"
    return _markdown(
        ["Method", "Knew of the test set", *table.columns.values(), spread, "Seeds"],
        *(_measured(row, table, runs.get(row.config, ())) for row in table.measured),
        *(_quoted(row, table) for row in table.quoted),
    )


def render_runs(runs: Mapping[str, Sequence[Record]]) -> str:
    """Every config that was run, with its seeds, hardware and median wall time."""
    rows = []
    for config, group in runs.items():
        for hardware, jobs in dict.fromkeys((run.hardware, run.jobs) for run in group):
            alike = [run for run in group if (run.hardware, run.jobs) == (hardware, jobs)]
            times = [run.seconds for run in alike if not run.resumed]
            rows.append(
                [
                    "`{}`".format(config.replace("|", r"\|")),
                    hardware + (f", {jobs} runs at a time" if jobs > 1 else ""),
                    f"{median(times):.0f}" if times else _NONE,
                    summarise(scores(alike, "lt/top1")),
                    ", ".join(str(run.seed) for run in alike),
                ]
            )
    return _markdown(["Config", "Hardware", "Seconds a run", "Top-1", "Seeds"], *rows)


def _measured(row: Measured, table: Table, runs: Sequence[Record]) -> list[str]:
    headline = scores(runs, f"{row.prefix}/{table.headline}")
    cells = [summarise(scores(runs, f"{row.prefix}/{name}")) for name in table.columns]
    if not headline:
        cells = ["not measured" if name == table.headline else _NONE for name in table.columns]
    spread = f"{stdev(headline):.2f}" if len(headline) > 1 else _NONE
    return [row.label, KNOWLEDGE[row.prefix], *cells, spread, str(len(headline))]


def _quoted(row: Quoted, table: Table) -> list[str]:
    cells = [f"*{row.figures[c]:.1f}*" if c in row.figures else _NONE for c in table.columns]
    label = f"*{row.label}, quoted from Table {row.paper_table}*"
    return [label, f"*{KNOWLEDGE[row.prefix]}*", *cells, _NONE, _NONE]


def _markdown(header: Sequence[str], *rows: Sequence[str]) -> str:
    rule = ["---", "---", *["--:"] * (len(header) - 2)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))
