import copy

import pytest
import yaml
from snakemake.exceptions import WorkflowError
from snakemake.utils import validate

from tinysweep.config.files import PACKAGE, WORKFLOW, load_settings
from write_schema import schema_text

SCHEMA = WORKFLOW / "config.schema.yaml"
SHIPPED = [WORKFLOW / "config.yaml", PACKAGE / "cli/starter.yaml"]
SHIPPED += [*WORKFLOW.glob("docs/examples/*.yaml"), *WORKFLOW.glob("scripts/benchmarks/*.yaml")]
SHIPPED += WORKFLOW.glob("results/published/*/config.yaml")


def test_the_schema_is_in_step_with_the_models():
    assert SCHEMA.read_text("utf-8") == schema_text(), "run scripts/write_schema.py"


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_snakemake_accepts_each_shipped_config_and_adds_nothing_to_it(path):
    config = yaml.safe_load(path.read_text("utf-8"))
    checked = copy.deepcopy(config)
    validate(checked, str(SCHEMA))
    assert checked == config


def test_short_forms_that_tinysweep_reads_are_accepted(tmp_path):
    text = """
        devices: CPU, cuda
        timing:
        figures: {width: Single, formats: [PDF, .svg], font_size: '9'}
        device_defs: {cpu: {threads: ALL, auto: 'false', slurm: {partition: [a, b], gpu_model: 4090}}}
        workload_defs:
          matmul_4096: {dtype: fp16, rtol: 1e-5, kernels: 0}
          conv3x3_s2: {kind: Conv2d, input: 1x288x9x9, stride: 2}
        strategy_defs: {hand_opts: {configs: {one: UPCAST 0 4}}}
    """
    (tmp_path / "c.yaml").write_text(text)
    load_settings([tmp_path / "c.yaml"], {})
    validate(yaml.safe_load(text), str(SCHEMA))


@pytest.mark.parametrize(
    "text",
    [
        "worklods: [a]",
        "timing: {timout_s: 1}",
        "timing: {timeout_s: soon}",
        "timing: {timeout_s: -1}",
        "timing: {cache: tepid}",
        "timing: 5",
        "workloads: {a: b}",
        "device_defs: {cpu: {threads: 1.5}}",
        "device_defs: {cpu: {auto: maybe}}",
        "workload_defs: {w: {kind: matmull}}",
        "workload_defs: {w: {kind: matmul, stride: 2}}",
        "strategy_defs: {search: {secnds: 5}}",
    ],
)
def test_a_misspelt_key_or_a_wrong_type_is_refused(text):
    with pytest.raises(WorkflowError, match="Error validating config"):
        validate(yaml.safe_load(text), str(SCHEMA))
