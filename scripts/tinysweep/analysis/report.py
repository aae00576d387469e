"""Writes report.html: one file that needs no network."""

import json
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from tinysweep import __version__
from tinysweep.analysis import printed, provenance
from tinysweep.analysis.captions import CAPTION, CAPTIONS
from tinysweep.analysis.results import DeviceResult, WorkloadResult, load_results
from tinysweep.analysis.templating import render
from tinysweep.core.files import write_atomically
from tinysweep.core.records import Entry, Sweep

MEDIA_TYPES = {".png": "image/png", ".svg": "image/svg+xml", ".pdf": "application/pdf"}  # the first that exists is used
SERIOUS = ("wrong", "crashed", "timeout", "compile_error")  # the other statuses are a search's daily business
MOST_EXAMPLES = 10  # of each serious status, for one strategy on one workload
MOST_HIGHLIGHTED = 200_000  # characters of source in all, since highlighting is slow


def _pictures(folder: Path) -> Iterator[tuple[str, str, str]]:
    """Each figure's file name, caption and data address."""
    for kind, caption in CAPTIONS.items():
        for table in sorted(folder.glob(f"{kind}*.csv"), key=lambda path: path.stem):
            path = next((path for suffix in MEDIA_TYPES if (path := table.with_suffix(suffix)).exists()), None)
            if path:
                data = b64encode(path.read_bytes()).decode()
                own = table.with_suffix(CAPTION)
                yield (
                    path.name,
                    own.read_text("utf-8") if own.exists() else caption,
                    f"data:{MEDIA_TYPES[path.suffix]};base64,{data}",
                )


@lru_cache(maxsize=64)
def _highlighted(source: str) -> Markup:
    return Markup(highlight(source, get_lexer_by_name("cpp"), HtmlFormatter(nowrap=True)))


def _sources(devices: tuple[DeviceResult, ...]) -> Iterator[tuple[str, Entry, str]]:
    length = 0
    for device in devices:
        for workload in device.workloads:
            for result in (*workload.distinct, *{each.kernel.same_as: each for each in workload.fused}.values()):
                for entry in filter(None, (result.winner, result.relaxed_winner)):
                    source = entry.program.source
                    length += len(source)
                    title = f"{device.name} / {workload.name} #{result.kernel.index} {result.kernel.name}"
                    yield title, entry, _highlighted(source) if length <= MOST_HIGHLIGHTED else source


def _outcomes(workload: WorkloadResult) -> Iterator[tuple[Sweep, Counter[str]]]:
    """Each sweep, cut down to examples of its failures, and how many of its candidates ended in each way."""
    for sweep in workload.sweeps():
        counts: Counter[str] = Counter()
        examples = []
        for row, _ in workload.published(sweep):
            counts[row.status] += 1
            if row.status in SERIOUS and counts[row.status] <= MOST_EXAMPLES:
                examples.append(row)
        yield sweep.model_copy(update={"measurements": examples, "finalists": ()}), counts


def write_report(results: Path, figures: Path, path: Path) -> None:
    loaded = load_results(results)
    devices = loaded.devices
    outcomes = [each for device in devices for workload in device.workloads for each in _outcomes(workload)]
    page = render(
        "report.html",
        version=__version__,
        summary=printed.summary_tables(devices),
        kernels=printed.best_tables(devices),
        pictures=list(_pictures(figures)),
        sources=list(_sources(devices)),
        outcomes=outcomes,
        statuses=[status for status, _ in sum((counts for _, counts in outcomes), Counter[str]()).most_common()],
        most_examples=MOST_EXAMPLES,
        provenance={each.name: provenance.setup(each.probe) | provenance.readings(each.probe) for each in devices},
        skipped=loaded.run.skipped,
        config=json.dumps(loaded.run.config, indent=2, ensure_ascii=False),
    )
    write_atomically(path, page.encode(errors="replace"))
