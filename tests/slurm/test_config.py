import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rayform.node.slurm import node_facts
from rayform.slurm import engines
from rayform.slurm.paths import for_edf, for_shell
from tests.specs import ON_SLURM, SLURM, problems_of, rendered, spec_of

CONTAINER = {"image": "${IMAGES}/my image.sqsh", "mounts": ["/data:/in:ro", "~/code"], "workdir": "/in"}


@pytest.mark.parametrize("path", ON_SLURM, ids=lambda path: path.stem)
def test_snapshot_of_the_part_that_comes_from_the_spec(path, snapshot):
    assert rendered(path).split('cat >"$RUN/agent.py"')[0] == snapshot


@pytest.mark.parametrize("engine", [None, "cscs", "pyxis", "apptainer"])
def test_a_rendered_script_passes_shellcheck(engine):
    container = engine and CONTAINER | {"engine": engine}
    slurm = {"container": container, "gpus": 1, "modules": "a/1", "venv": "~/it's"}
    script = rendered(SLURM, slurm=slurm, storage="${RESULTS}/it's")
    checked = subprocess.run([Path(sys.prefix, "bin/shellcheck"), "-"], input=script, capture_output=True, text=True)
    assert checked.stdout == ""


def words(engine):
    options, wrapper = engines.step_words(
        spec_of(SLURM, slurm={"container": CONTAINER | {"engine": engine}}).slurm, storage="/results"
    )
    environment = {"IMAGES": "/i", "HOME": "/h"}
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {' '.join(options + wrapper)}"], env=environment)
    return printed.decode().splitlines()


MOUNTS = "/data:/in:ro,/h/code:/h/code,/h/.rayform/jobs:/h/.rayform/jobs,/tmp:/tmp,/results:/results"


def test_pyxis_arguments():
    expected = {"--container-image=/i/my image.sqsh", f"--container-mounts={MOUNTS}", "--container-workdir=/in"}
    assert expected < set(words("pyxis"))


def test_apptainer_arguments():
    assert words("apptainer") == ["apptainer", "exec", "--bind", MOUNTS, "--pwd", "/in", "/i/my image.sqsh"]


def test_the_edf_is_toml_whose_variables_expand_on_the_cluster():
    container = CONTAINER | {"engine": "cscs", "annotations": {"com.hooks.a": 'x"$y'}}
    edf = tomllib.loads(engines.edf(spec_of(SLURM, slurm={"container": container}).slurm, storage=None))
    assert edf["image"] == "${IMAGES}/my image.sqsh"
    assert edf["mounts"][1] == "${HOME}/code:${HOME}/code"
    assert edf["annotations"] == {"com": {"hooks": {"a": 'x"$$y'}}}


def test_a_bare_tilde_expands_on_both_sides_of_a_mount():
    assert for_edf("~:~:ro") == "${HOME}:${HOME}:ro"


@given(st.lists(st.sampled_from([*" '\"`\\;*!é", "$(id)", "$ ", "a"])).map("".join))
def test_in_a_path_only_variables_expand(text):
    printed = subprocess.check_output(["bash", "-c", f"printf %s {for_shell('$A/' + text)}"], env={"A": "a b"})
    assert printed.decode() == f"a b/{text}"
    assert for_edf(f"$A/{text}") == "${A}/" + text.replace("$", "$$")


@pytest.mark.parametrize(
    ("time", "minutes"), [("2h", 120), ("01:30:00", 90), ("10:00", 10), ("1-12", 2160), ("1-00:30", 1470), ("61s", 2)]
)
def test_time_in_our_form_or_slurms(time, minutes):
    assert f"#SBATCH --time={minutes}\n" in rendered(SLURM, slurm={"time": time})


def test_directives():
    script = rendered(SLURM, slurm={"qos": "high", "gpus": "a100:2", "sbatch": ["-C 'a b#c'", "--mail-type=END"]})
    expected = {"--qos=high", "--gres=gpu:a100:2", "--exclusive", '-C "a b#c"', "--mail-type=END"}
    assert expected < set(re.findall("^#SBATCH (.*)", script, re.MULTILINE))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slurm": {"time": "30"}}, "write 30m if you mean minutes"),
        ({"slurm": {"partition": "a\n#SBATCH --x"}}, "is not a name"),
        ({"slurm": {"ssh": "-oProxyCommand=x"}}, "is not a name"),
        ({"slurm": {"sbatch": "--comment=a"}}, "--comment is rayform's to set"),
        ({"slurm": {"sbatch": "--a\nrm x"}}, "must be one line"),
        ({"slurm": {"folder": "jobs"}}, "is not a full path"),
        ({"slurm": {"venv": "~/my env"}}, "a path without spaces"),
        ({"slurm": {"temp_folder": "/a/very/long/folder"}}, "up to 15 characters"),
        ({"slurm": {"container": {"engine": "docker", "image": "a"}}}, "must be 'cscs', 'pyxis' or 'apptainer'"),
        ({"software": {"pip": "numpy"}}, "set slurm.venv"),
        ({"workers": {"a": {"max": 1}}}, "use slurm.nodes"),
    ],
)
def test_one_mistake_gives_one_message(changes, message):
    (problem,) = problems_of(SLURM, **changes)
    assert message in problem


def test_each_vendor_keeps_one_gpu_variable():
    slurms = dict.fromkeys(("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"), "2,3")
    assert node_facts.with_one_gpu_variable(slurms, amd=False) == {"CUDA_VISIBLE_DEVICES": "2,3"}
    assert node_facts.with_one_gpu_variable(slurms, amd=True) == {"HIP_VISIBLE_DEVICES": "2,3"}
