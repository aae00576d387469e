import re
import shutil
import subprocess
import sys
import zlib
from io import BytesIO

import pytest
from fontTools.ttLib import TTFont
from PIL import Image

from analysis.factories import (
    HOSTILE,
    Tried,
    Workload,
    awkward,
    probe,
    read_rows,
    simple,
    timed,
    typical,
    write_results,
)
from tinysweep.analysis.figures import sheets, write_figures
from tinysweep.analysis.figures.style import strategy_looks
from tinysweep.analysis.results import load_results
from tinysweep.config.figures import FigureSettings
from tinysweep.core.paths import Paths
from tinysweep.core.records import Schedule


def drawn(folder, check=lambda sheet: None, **settings):
    """Each figure's rows, as dicts, and its texts. Nothing is saved, which is what takes the time."""
    found = {}
    for sheet in sheets(load_results(folder).devices, FigureSettings(**settings)):
        check(sheet)
        rows = [dict(zip(sheet.columns.split(), row, strict=True)) for row in sheet.rows]
        texts = [text for axes in sheet.figure.axes for text in (*axes.texts, *axes.get_yticklabels())]
        found[sheet.name] = rows, [text.get_text() for text in texts]
    return found


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    return drawn(typical(tmp_path_factory.mktemp("typical")))


def test_a_full_run_has_every_kind_of_figure(figures):
    kinds = ("speedup", "matmul", "kernels", "roofline", "sizes", "landscape", "search", "grid")
    assert list(figures) == ["headline", *(f"{kind}_cpu" for kind in kinds)]


def test_the_headline_sets_default_beam_and_tuned_against_the_peer(figures):
    rows, _ = figures["headline"]
    speeds = {row["series"]: row["speed"] for row in rows if row["workload"] == "mm_256"}
    assert list(speeds) == ["default", "beam2", "tuned"]
    assert (speeds["default"], speeds["beam2"]) == pytest.approx((0.09, 0.225))
    assert [row["series"] for row in rows if row["workload"] == "model"] == ["default", "tuned"]  # BEAM was cut short


def test_identical_kernels_are_one_row_named_by_their_nodes_and_the_rows_add_up_to_the_whole(tmp_path):
    kernels = [simple(tuned_us=10), simple(tuned_us=15), simple(same_as=0), simple(same_as=0)]
    paths = Paths(write_results(tmp_path, Workload("w", kernels, timing={"tuned": timed("tuned", 50)})))
    schedule = Schedule.load(path := paths.schedule("cpu", "w"))
    nodes = ("/net/layer.0/MatMul; /net/layer.0/Add", "/net/Softmax", "/net/layer.1/MatMul", "/net/layer.2/MatMul")
    named = [kernel.model_copy(update={"source": node}) for kernel, node in zip(schedule.kernels, nodes, strict=True)]
    schedule.model_copy(update={"kernels": tuple(named)}).save(path)
    rows, texts = drawn(tmp_path)["kernels_cpu"]
    assert [(row["count"], row["cost"]) for row in rows] == [(3, 30), (1, 15), (None, 5)]
    assert {"3 × layer.0/MatMul + Add", "Softmax"} < set(texts)


@pytest.mark.parametrize("width", ["single", "double"])
def test_the_text_of_a_models_longest_bar_stays_on_the_page(tmp_path, width):
    write_results(tmp_path, Workload("w", [simple(retimed={"search": timed("a", 25, flags=("noisy",))}), simple()]))
    for sheet in sheets(load_results(tmp_path).devices, FigureSettings(width=width)):
        if sheet.name == "kernels_cpu":
            sheet.arrange()
            right = max(text.get_window_extent().x1 for text in sheet.figure.axes[0].texts) / sheet.figure.bbox.x1
    assert right < 1


def test_a_models_speed_is_drawn_against_position_and_against_length(tmp_path):
    positions = {"by_position": {0: timed("at 0", 100), 63: timed("at 63", 125)}}
    short = {"series": "bert", "definition": {"stretch": [1, 16]}}
    write_results(
        tmp_path,
        Workload("llama", [simple()], "gguf", timing=positions),
        Workload("bert", [simple(tuned_us=30)], "onnx", schedule={"definition": {"ranged": ["sequence", 1, 64]}}),
        Workload("bert.16", [simple(tuned_us=9)], "onnx", schedule=short),
    )
    figures = drawn(tmp_path)
    assert [(row["position"], row["tokens_per_s"]) for row in figures["positions_cpu"][0]] == [(0, 1e4), (63, 8e3)]
    tuned = [(row["length"], row["time_us"]) for row in figures["lengths_cpu"][0] if row["series"] == "tuned"]
    assert tuned == [(16, 9), (64, 30)]
    assert [row["workload"] for row in figures["models"][0]] == ["llama", "bert"]


def test_a_timeout_is_shown_as_such_and_never_as_a_number(figures):
    for name, number in (("matmul_cpu", "gflops"), ("grid_cpu", "cost"), ("landscape_cpu", "cost")):
        assert {row[number] for row in figures[name][0] if row["status"] == "timeout"} == {None}
    assert "timed out" in figures["matmul_cpu"][1]
    assert "timeout" in figures["grid_cpu"][1]


def test_the_ladder_has_the_peer_and_the_peak_for_the_largest_size(figures):
    rows, _ = figures["matmul_cpu"]
    assert {row["workload"] for row in rows} == {"mm_1024"}
    assert [(row["strategy"], round(row["gflops"])) for row in rows[-2:]] == [("the peer", 112), ("probed peak", 200)]


@pytest.mark.parametrize("arithmetic", ["plain", "split"])
def test_the_ladder_says_that_the_peak_does_not_bound_relaxed_arithmetic(tmp_path, arithmetic):
    tried = Tried({"default": [timed("default", 100)], "library": [timed("tile", 12, arithmetic=arithmetic)]})
    notes = {}
    folder = write_results(tmp_path, Workload("w", [tried], kind="matmul"))
    drawn(folder, lambda sheet: notes.update({sheet.name: " ".join(sheet.notes)}))
    assert ("the peak does not bound it" in notes["matmul_cpu"]) == (arithmetic == "split")


def test_the_rooflines_numbers_keep_off_its_ceilings(tmp_path):
    at_the_peak = simple(tuned_us=10, bytes=2_000)
    folder = write_results(tmp_path, Workload("w", [at_the_peak]))
    (sheet,) = (each for each in sheets(load_results(folder).devices, FigureSettings()) if "roofline" in each.name)
    (number,) = (text for text in sheet.figure.axes[0].texts if text.get_text() == "1")
    assert abs(number.xyann[1]) > sheet.style.small / 2


def test_best_so_far_follows_the_searchs_own_times(tmp_path):
    found = [timed(name, time, elapsed_s=i) for i, (name, time) in enumerate([("a", 50), ("b", 70), ("c", 30)], 1)]
    tried = Tried({"default": [timed("default", 100)], "search": found}, retimed={"search": timed("c", 44)})
    rows, _ = drawn(write_results(tmp_path, Workload("w", [tried])))["search_cpu"]
    assert [(row["elapsed_s"], row["best_cost"]) for row in rows] == [(1, 50), (3, 30)]


def test_a_larger_grid_shows_the_two_parameters_that_matter_most(tmp_path):
    cube = [(a, b, c) for a in (1, 2) for b in (1, 2) for c in (1, 2)]
    grid = [timed(f"{a}{b}{c}", 10 * a + b + 20 * c, params={"A": a, "B": b, "C": c}) for a, b, c in cube]
    tried = Tried({"default": [timed("default", 100)], "mine": grid})
    rows, _ = drawn(write_results(tmp_path, Workload("w", [tried])))["grid_cpu"]
    assert {(row["row_parameter"], row["column_parameter"]) for row in rows} == {("A", "C")}
    assert sorted(row["cost"] for row in rows) == [31, 41, 51, 61]


def test_a_few_scattered_candidates_of_the_library_make_no_grid(tmp_path):
    diagonal = [timed(str(size), size, params={"A": size, "B": size}) for size in (1, 2)]
    tried = Tried({"default": [timed("default", 100)], "library": diagonal})
    assert "grid_cpu" not in drawn(write_results(tmp_path, Workload("w", [tried])))


def test_strategies_of_one_kind_differ_and_keep_their_look_across_devices(tmp_path):
    tried = Tried({name: [timed(name, 1)] for name in ("default", "mine_b", "mine_a")})
    write_results(tmp_path, Workload("w", [tried]))
    alone = strategy_looks(load_results(tmp_path).devices)
    write_results(tmp_path, Workload("w", [simple()]), device=probe("cuda"))
    assert len({look.colour for look in alone.values()}) == len({look.marker for look in alone.values()}) == 3
    assert alone.items() < strategy_looks(load_results(tmp_path).devices).items()


def test_awkward_runs_stay_on_a_single_column_page(tmp_path):
    def fits(sheet):
        sheet.arrange()
        width, height = sheet.figure.get_size_inches()
        box = sheet.figure.get_tightbbox()
        assert (box.x0 >= 0, box.x1 <= width + 0.02, height < 9.5) == (True, True, True), sheet.name

    figures = drawn(awkward(tmp_path, kernels=40), fits, width="single")
    rows, texts = figures["speedup_cpu"]
    assert len({(row["workload"], row["kernel"]) for row in rows}) == 41
    assert sum("#" in text for text in texts) <= 24
    assert HOSTILE[1] in figures["matmul_cpu"][1]
    assert any(text.startswith("no peer") for text in figures["headline"][1])
    assert {row["unit"] for row in figures["kernels_dsp"][0]} == {"instructions"}
    assert not {"roofline_dsp", "speedup_amd", "matmul_amd"} & set(figures)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    bare = probe(peak_gflops={}, hardware="Chip $x^$ 9")
    folder = write_results(tmp_path_factory.mktemp("saved"), Workload("w", [simple()]), device=bare)
    (folder / "figures").mkdir()
    for name in ("roofline_cpu.png", "notes.txt"):
        (folder / "figures" / name).touch()
    write_figures(folder, folder / "figures", FigureSettings(width="single", font="No Such Font"))
    return folder / "figures"


def test_figures_without_data_are_left_out_and_their_old_files_removed(saved):
    stems = ("headline", "speedup_cpu", "landscape_cpu", "search_cpu")
    expected = {f"{stem}.{suffix}" for stem in stems for suffix in ("csv", "caption.txt", "pdf", "png")}
    assert {path.name for path in saved.iterdir()} == expected | {"notes.txt"}
    assert [row["speedup_vs_default"] for row in read_rows(saved / "speedup_cpu.csv")] == ["1", "4", "5"]


def test_a_figure_that_cannot_be_saved_raises_its_own_error(tmp_path, capfd):
    folder = write_results(tmp_path, Workload("w", [simple()]))
    (folder / "figures/speedup_cpu.svg").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        write_figures(folder, folder / "figures", FigureSettings(formats=("svg",)))
    assert "Traceback" not in capfd.readouterr().err


def test_drawing_loads_no_slow_library():
    code = "import sys, tinysweep.analysis.figures; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"seaborn", "pandas", "scipy", "matplotlib.pyplot"} & set(loaded) == set()


def test_a_pdfs_fonts_hold_no_tables_for_placing_glyphs(saved):
    streams = re.findall(rb"/Length1 .*?stream\n(.*?)\nendstream", (saved / "headline.pdf").read_bytes(), re.DOTALL)
    tables = {table for stream in streams for table in TTFont(BytesIO(zlib.decompress(stream))).reader.tables}
    assert {"glyf", "GPOS", "GSUB"} & tables == {"glyf"}


def test_a_figure_has_its_printed_width(saved):
    with Image.open(saved / "headline.png") as picture:
        assert picture.width / picture.info["dpi"][0] == pytest.approx(3.35, abs=0.01)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler")
def test_a_pdf_embeds_truetype_fonts_and_leaves_the_title_to_its_caption(saved):
    pdf = saved / "speedup_cpu.pdf"
    assert b"/FontFile2" in pdf.read_bytes()
    assert b"/Type3" not in pdf.read_bytes()
    text = subprocess.run(["pdftotext", pdf, "-"], capture_output=True, text=True, check=True).stdout
    assert ("Speed-up over the default" in text, "Chip" in text) == (True, False)
    assert "Chip $x^$ 9" in (saved / "speedup_cpu.caption.txt").read_text()
