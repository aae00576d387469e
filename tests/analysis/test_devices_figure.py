import pytest

from analysis.factories import Workload, probe, simple, write_results
from tinysweep.analysis.figures import devices
from tinysweep.analysis.figures.style import Style, strategy_looks
from tinysweep.analysis.results import load_results
from tinysweep.config.figures import FigureSettings


def test_a_workload_that_ran_on_two_devices_has_their_times_on_one_axis(tmp_path):
    write_results(tmp_path, Workload("both", [simple(100, 25)]), Workload("one", [simple()]), device=probe("cl"))
    write_results(tmp_path, Workload("both", [simple(400, 50)]), device=probe("cl_image"))
    results = load_results(tmp_path).devices
    [sheet] = devices.draw(results, Style(FigureSettings(), strategy_looks(results)))
    rows = [dict(zip(sheet.columns.split(), row, strict=True)) for row in sheet.rows]
    assert [(row["workload"], row["device"]) for row in rows] == [("both", "cl")] * 2 + [("both", "cl_image")] * 2
    [axes] = sheet.figure.axes
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([100, 25, 400, 50])
