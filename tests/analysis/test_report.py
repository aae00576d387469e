import re
import shutil
import subprocess
from html import unescape

import pytest
from PIL import Image

from analysis.factories import Workload, awkward, simple, timed, write_results
from tinysweep.analysis.report import write_report

SORT_TWICE = """<script>
const table = document.querySelector("table.sortable"), seen = [];
const peer = [...table.tHead.rows[0].cells].find((cell) => cell.textContent === "Peer");
for (const _ of [0, 1]) { peer.click(); seen.push([...table.tBodies[0].rows].map((row) => row.cells[0].textContent)); }
document.title = seen.join(" ");
</script>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = awkward(tmp_path_factory.mktemp("report"), kernels=2)
    (folder / "figures").mkdir()
    (folder / "figures/headline.csv").touch()
    Image.new("RGB", (2, 2)).save(folder / "figures/headline.png")
    write_report(folder, folder / "figures", folder / "report.html")
    return (folder / "report.html").read_text()


def test_the_report_needs_no_other_file(page):
    addresses = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sum(address.startswith("data:image/png") for address in addresses) == 1
    assert all(address.startswith(("data:", "#")) for address in addresses)


def test_the_report_shows_sources_failures_and_provenance(page):
    text = unescape(re.sub("<[^>]*>", "", page))
    for part in ("void k(float* out) { out[0] = 1 < 2; }", "defaulttimeout<b>bold</b>", "zig cc 0.14", "Hexagon"):
        assert part in text


def test_users_text_never_becomes_html(page):
    assert page.count("<script") == 1
    assert "<b>" not in page


needs_browser = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


def browsed(folder, script):
    """The report's page, once a browser has run the script in it."""
    write_report(folder, folder / "figures", folder / "report.html")
    report = folder / "report.html"
    report.write_text(report.read_text().replace("</body>", script + "</body>"))
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    options += ["--window-size=600,600", "--dump-dom"]
    return subprocess.run(["chromium", *options, report.as_uri()], capture_output=True, timeout=120).stdout


@needs_browser
def test_a_browser_sorts_times_by_value_with_missing_ones_last(tmp_path):
    workloads = [("none", simple(peer_us=None)), ("ms", simple(9000, 3000, 2000)), ("us", simple(peer_us=30))]
    folder = write_results(tmp_path, *(Workload(name, [tried]) for name, tried in workloads))
    assert b"<title>us,ms,none ms,us,none</title>" in browsed(folder, SORT_TWICE)


@needs_browser
def test_long_text_keeps_its_row_low_in_a_table_wider_than_the_window(tmp_path):
    tried = simple()
    tried.rows["default"] = [timed("tile of 4 " * 10, 1)]
    tallest = "Math.max(...[...document.querySelectorAll('.sortable tr')].map(row => row.offsetHeight))"
    script = f"<script>document.title = {tallest} < 100</script>"
    assert b"<title>true</title>" in browsed(write_results(tmp_path, Workload("w", [tried])), script)
