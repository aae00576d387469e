import gzip
import lzma
import re
import shutil
from pathlib import Path

import pytest

from analysis.factories import SOURCE, Workload, failed, probe, read_rows, simple, timed, write_results
from tinysweep.analysis.anonymity import Anonymiser
from tinysweep.analysis.paper import BEGIN, END, draw_headline, update_readme, with_headline, write_paper
from tinysweep.analysis.publish import publish
from tinysweep.analysis.results import load_results
from tinysweep.config.figures import FigureSettings
from tinysweep.core.errors import UserError
from tinysweep.core.paths import Paths

ROOT = Path(__file__).parents[2]
CSV_ONLY = {"figures": {"formats": []}}


@pytest.fixture(autouse=True)
def _someone(monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: "alice")
    monkeypatch.setattr("socket.gethostname", lambda: "node7.lab.example")


def test_a_publication_holds_the_same_numbers_and_nothing_private(tmp_path):
    tried = simple(source="// by alice, /home/alice/k.c\nvoid k() { float x = 4 /2; }")
    tried.rows["search"].append(failed("b", "compile_error", detail="/home/bob/k.c:3: error on node7 for bob"))
    config = {
        "out": str(tmp_path),
        "workload_defs": {"w": {"path": "/secret place/model.py", "files": ["/secret place/b.npy"]}},
        "device_defs": {"cpu": {"target": "CPU", "slurm": {"account": "secret"}}},
        **CSV_ONLY,
    }
    device = probe(compiler="/opt/secret/bin/cc 14", environment={"CC": "/home/alice/cc"}, driver="node7.lab.example")
    write_results(tmp_path / "run", Workload("stale", [simple()]))
    results = write_results(tmp_path / "run", Workload("w", [tried]), device=device, config=config)
    folder = publish(results, "laptop", tmp_path / "published")
    files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    everything = "".join(f"{p} {lzma.decompress(data) if p.suffix == '.xz' else data}" for p, data in files.items())
    assert [word for word in ("alice", "bob", "node7", "secret", "stale", str(tmp_path)) if word in everything] == []
    assert all(
        part in everything for part in ("<path>/k.c:3", "<path>/model.py", "4 /2", "figures/headline.csv", "on <host>")
    )
    old, new = (load_results(each).devices[0].workloads[0].timing.tuned for each in (results, folder))
    assert old == new
    assert read_rows(folder / "tables/summary.csv")[0]["speedup_vs_default"] == "4"


def test_zipped_sweeps_open_whole_and_can_be_published_again(tmp_path):
    results = write_results(tmp_path / "run", Workload("w", [simple()]), config=CSV_ONLY)
    once = publish(results, "once", tmp_path)
    twice = publish(once, "twice", tmp_path)
    zipped = "records/cpu/w/sweeps/search.json.xz"
    assert (once / zipped).read_bytes() == (twice / zipped).read_bytes()
    old, new = (load_results(each).devices[0].workloads[0].sweep("search").measurements for each in (results, twice))
    assert old == new
    (once / zipped).write_bytes((once / zipped).read_bytes()[:40])
    with pytest.raises(UserError, match=r"search\.json\.xz is damaged"):
        publish(once, "thrice", tmp_path)


def test_a_publication_of_version_1_opens_with_its_gzipped_sweeps(tmp_path):
    sample = ROOT / "tests/samples/results_v1"
    old = shutil.copytree(sample, tmp_path / "old")
    for path in list(old.glob("records/*/*/sweeps/*.json")):
        path.with_suffix(".json.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    plain, zipped = (list(load_results(each).devices[0].workloads[0].sweeps()) for each in (sample, old))
    assert (len(zipped), zipped) == (2, plain)


def test_only_the_sources_of_winners_and_defaults_are_published(tmp_path):
    tried = simple()
    tried.rows["hand"] = [timed("loser", 60)]
    results = write_results(tmp_path / "run", Workload("w", [tried]), config=CSV_ONLY)
    (kernel,) = load_results(publish(results, "m", tmp_path)).devices[0].workloads[0].timing.kernels
    assert [entry.strategy for entry in kernel.entries if entry.program.source == SOURCE] == ["default", "search"]
    assert kernel.entries[2].measurement.time_us == 60


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ('File "/data/my project/m.py", line 3', 'File "<path>/m.py", line 3'),
        ("cc -I/opt/x/include -o ~/out/k.so", "cc -I<path> -o <path>/k.so"),
        ("PATH=/usr/bin:/opt/bin", "PATH=<path>:<path>"),
        ("20 GB/s, a / b, (a+b)/c, https://example.org/a/b, malice", None),
    ],
)
def test_paths_are_told_from_divisions_and_addresses(text, cleaned):
    assert Anonymiser([], []).text(text) == (cleaned or text)


def test_a_user_whose_name_is_also_a_word_of_the_records_changes_no_code_or_name(monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: "cpu")
    fields = {"device": "cpu", "source": "int cpu; /* cpu */", "detail": "ask cpu"}
    assert Anonymiser([], []).fields(fields) == {**fields, "source": "int cpu; /* <user> */", "detail": "ask <user>"}


def test_a_kernels_source_loses_a_users_name_and_keeps_a_nodes(monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: "ada")
    kernels = [{"same_as": 0, "source": source} for source in ("ada_net.py:3", "/model/layer.0/Conv")]
    assert [each["source"] for each in Anonymiser([], []).fields(kernels)] == ["<user>_net.py:3", "/model/layer.0/Conv"]


def test_a_failed_publication_leaves_the_earlier_one_and_a_good_one_replaces_it(tmp_path):
    published = tmp_path / "published"
    folder = write_results(published / "m", Workload("first", [simple()]))
    results = write_results(tmp_path / "run", Workload("w", [simple()]), config=CSV_ONLY)
    damaged = shutil.copytree(results, tmp_path / "damaged")
    Paths(damaged).sweep("cpu", "w", "search").unlink()
    with pytest.raises(UserError, match=r"cannot read .*search\.json"):
        publish(damaged, "m", published)
    assert (list(published.iterdir()), (folder / "records/cpu/first").exists()) == ([folder], True)
    assert not (publish(results, "m", published) / "records/cpu/first").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [("../x", "a name holds"), ("..", "a name holds"), ("", "a name holds"), ("run", "overwrite"), ("mine", "exists")],
)
def test_publishing_never_overwrites_what_is_not_a_publication(tmp_path, name, message):
    results = write_results(tmp_path / "run", Workload("w", [simple()]))
    (tmp_path / "mine/thesis").mkdir(parents=True)
    with pytest.raises(UserError, match=message):
        publish(results, name, tmp_path)


@pytest.fixture
def published(tmp_path):
    for machine, tuned_us in (("server", 10), ("laptop", 25)):
        write_results(tmp_path / "published" / machine, Workload("w", [simple(tuned_us=tuned_us)]))
    return tmp_path / "published"


def test_the_paper_spans_machines_and_is_the_same_every_time(tmp_path, published):
    files = []
    for into in (tmp_path / "a", tmp_path / "b"):
        write_paper(published, into, FigureSettings(formats=()))
        files.append({str(path.relative_to(into)): path.read_bytes() for path in into.glob("*/*")})
    assert files[0] == files[1]
    assert {"figures/speedup_laptop+cpu.csv", "figures/speedup_server+cpu.csv", "tables/best.tex"} < set(files[0])
    rows = read_rows(tmp_path / "a/tables/summary.csv")
    assert [(row["machine"], row["time_us"]) for row in rows] == [("laptop", "25"), ("server", "10")]


def test_the_readme_changes_only_between_its_markers(tmp_path, published):
    readme = tmp_path / "README.md"
    readme.write_text(f"before\n{BEGIN}\nstale\n{END}\nafter\n")
    assert (update_readme(readme, published), update_readme(readme, published)) == (True, False)
    text = readme.read_text()
    assert text.startswith(f"before\n{BEGIN}\n\n**laptop/cpu")
    assert text.endswith(f"\n\n{END}\nafter\n")
    assert ("stale" in text, "| 10.0 ± 0.2 |" in text) == (False, True)


def test_whole_models_lead_the_readme_once_they_are_published_with_losses_as_plain_as_wins(published):
    draw_headline(published)
    assert {row["workload"] for row in read_rows(published / "headline.csv")} == {"w"}
    times = {"wins": 10, "ties": 20, "loses": 40}
    models = [Workload(name, [simple(tuned_us=time)], "onnx") for name, time in times.items()]
    write_results(published / "desk", *models, Workload("w", [simple()]))
    draw_headline(published)
    assert [(row["workload"], row["speed"], row["outcome"]) for row in read_rows(published / "headline.csv")] == [
        ("wins", "2", "faster"),
        ("ties", "1", "level"),
        ("loses", "0.5", "slower"),
    ]
    assert {path.name for path in published.glob("*.*")} == {"headline.csv", "headline.png", "headline.caption.txt"}
    whole, kernels = with_headline(BEGIN + END, published).split("**desk/cpu")
    assert "1 faster, 1 level, 1 slower" in whole
    assert re.search(r"\| loses \| desk \|.*\| 0\.50.*\| slower \| OpenBLAS \|", whole)
    assert ("| w |" in whole, "| w |" in kernels, "loses" in kernels) == (False, True, False)


def test_runs_of_models_and_runs_of_kernels_share_no_panels(tmp_path, published):
    write_results(published / "desk", Workload("net", [simple()], "onnx"))
    write_paper(published, tmp_path / "paper", FigureSettings(formats=()))
    pages = sorted(tmp_path.glob("paper/figures/headline*.csv"))
    assert sorted(sorted({row["workload"] for row in read_rows(page)}) for page in pages) == [["net"], ["w"]]


def test_our_readme_and_its_figure_are_those_of_the_published_records(tmp_path):
    ours, readme = ROOT / "results/published", (ROOT / "README.md").read_text()
    assert with_headline(readme, ours) == readme
    copy = shutil.copytree(ours, tmp_path / "published", ignore=shutil.ignore_patterns("headline.*", "figures"))
    draw_headline(copy)
    for name in ("headline.csv", "headline.caption.txt"):
        assert (copy / name).read_text() == (ours / name).read_text()


def test_our_readme_has_no_measurement_that_was_typed_in():
    typed = re.sub(f"(?s){BEGIN}.*{END}", "", (ROOT / "README.md").read_text())
    units = r"[×%]|(x|times|[nµum]?s|seconds?|minutes?|hours?|[kMGT]i?B|[GT]FLOPS?|tokens|[mµ]?J|W)\b"
    assert [found[0] for found in re.finditer(rf"\b\d[\d,.]*\s?({units})", typed)] == []


def test_missing_markers_or_publications_are_errors(tmp_path, published):
    (tmp_path / "README.md").write_text("no markers")
    with pytest.raises(UserError, match="headline:begin"):
        update_readme(tmp_path / "README.md", published)
    with pytest.raises(UserError, match="no published run"):
        write_paper(tmp_path / "nothing", tmp_path, FigureSettings())
