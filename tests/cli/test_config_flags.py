import pytest

from tinysweep.cli.run import snakemake_arguments
from tinysweep.core.errors import UserError


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"a.yaml": "out: a", "b.yaml": "out: b", "empty.yaml": "# nothing yet"}.items():
        (tmp_path / name).write_text(text)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("-n --configfile a.yaml figures", ["figures", "-n", "--configfile", "a.yaml"]),
        ("--configfile=a.yaml -F --configfile empty.yaml b.yaml", ["-F", "--configfile", "a.yaml", "b.yaml"]),
        ("--config devices=cpu, cuda sweep_cpu", ["sweep_cpu", "--config", "devices=cpu,cuda"]),
        ("-n --forcerun sweep --cores 2 sweep_cl", ["-n", "--forcerun", "sweep", "--cores", "2", "sweep_cl"]),
        ("-s own.smk -n figure", ["-s", "own.smk", "-n", "figure"]),
        ("--directory figure", ["--directory", "figure"]),
        ("--config out=a -C timing.cache=cold", ["--config", "out=a", "timing={cache: 'cold'}"]),
    ],
)
def test_flags_reach_snakemake_as_they_were_meant(written, meant):
    assert snakemake_arguments(written.split()) == meant


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("figure", "'figure' is not a target: did you mean 'figures'"),
        ("--cores 2 -F sweep_cdua", "did you mean 'sweep_cuda'"),
        ("--config devices", "takes KEY=VALUE"),
        ("--config out=a out=b", "gives 'out' twice"),
        ("--configfile a.yml", "did you mean 'a.yaml'"),
    ],
)
def test_a_mistake_in_them_gets_one_message(written, message):
    with pytest.raises(UserError, match=message):
        snakemake_arguments(written.split())
