"""`foveal tune`, and the files that devices keep. tests/cpp has the search and the formats."""

import json
import os
import subprocess
import sys
from pathlib import Path

import foveal
import pytest
from support import foveal_command

# lavapipe compiles one kernel for all the candidates of this row.
ONE_ROW = ("--family", "decode", "--dtype", "f32", "--head-dim", 8, "--group", 1, "--steps", 1)
ITS_SHAPE = ("--dtype", "f32", "--head-dim", 8, "--q-heads", 8)


def within(folder, *arguments):
    return foveal_command(*arguments, env={**os.environ, "FOVEAL_CACHE_DIR": str(folder)})


@pytest.mark.parametrize("name", ["vulkan", pytest.param("webgpu", marks=pytest.mark.webgpu)])
def test_later_runs_use_the_file_that_tune_saves(name, tmp_path):
    def plan(*more):
        result = within(tmp_path, "plan", "--device", name, *ITS_SHAPE, *more)
        assert result.returncode == 0
        return result

    tuned = within(tmp_path, "tune", "--device", name, "--json", *ONE_ROW)
    assert tuned.returncode == 0, tuned.stderr
    report = json.loads(tuned.stdout)
    (row,) = report["rows"]
    assert len(row["trials"]) >= 4
    assert all(trial["verdict"] == "right" for trial in row["trials"])
    assert all(min(trial["microseconds"]) > 0 for trial in row["trials"])
    assert ("(tuned" in plan().stdout) == bool(row["kept"])

    # What wins is up to the machine, so this row is made up.
    path = Path(report["file"])
    key = {member: row[member] for member in ("kernel", "cache", "head_dim", "group")}
    rows = [{**key, "tunables": {"min_split_keys": 4096}}]
    path.write_text(json.dumps({**json.loads(path.read_text()), "rows": rows}))
    assert "(tuned: min_split_keys=4096)" in plan().stdout
    assert "tuned" not in plan("--tunables", "min_split_keys=64").stdout

    path.write_text(path.read_text()[:-9])
    assert f"warning: {path} is ignored: it is not JSON" in plan().stderr
    with pytest.warns(RuntimeWarning, match=f"{path.name} is ignored"):
        foveal.Device(name, cache_folder=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--device", "cpu"), "nothing to tune"),
        (("--device", "vulkan", "--without", "matrices"), "FOVEAL_CACHE_DIR"),
        (("--max-shared-bytes", 16384), "lowered limits"),
        (("--head-dim", "64,1025"), "1025"),
    ],
)
def test_tune_says_what_it_cannot_do(arguments, words):
    refused = within("", "tune", *arguments)
    assert refused.returncode == 2
    assert words in refused.stderr


@pytest.mark.parametrize("folder", [5, b"bytes", "a\0b"])
def test_the_folder_is_a_path(folder):
    with pytest.raises(ValueError, match="cache_folder"):
        foveal.Device("cpu", cache_folder=folder)


NEVER_RELEASES = """
import foveal, numpy, os
device = foveal.Device("vulkan", validate=True, without=[foveal.Feature.MATRICES])
ones = numpy.ones((1, 1, 1, 1), "float32")
out, _ = foveal.merge([ones], [ones[0]], device=device)
os._exit(int(out.item() != 1))
"""


def run_processes(count, home, **variables):
    environment = {**os.environ, "HOME": str(home), "MESA_SHADER_CACHE_DISABLE": "true"}
    for name in ("FOVEAL_CACHE_DIR", "XDG_CACHE_HOME"):
        environment.pop(name, None)
    command = [sys.executable, "-c", NEVER_RELEASES]
    processes = [
        subprocess.Popen(command, env=environment | variables, stderr=subprocess.PIPE, text=True)
        for _ in range(count)
    ]
    for process in processes:
        assert "foveal" not in process.communicate(timeout=120)[1]
        assert process.returncode == 0


def test_pipelines_outlast_their_processes_and_mend(tmp_path):
    run_processes(2, tmp_path)
    (path,) = (tmp_path / ".cache" / "foveal" / "pipelines").iterdir()
    whole, inode = path.read_bytes(), path.stat().st_ino
    run_processes(1, tmp_path)
    assert path.stat().st_ino == inode

    path.write_bytes(whole[:-1])
    run_processes(1, tmp_path / "elsewhere", XDG_CACHE_HOME=str(tmp_path / ".cache"))
    assert path.stat().st_size == len(whole)


def test_a_device_needs_no_folder(tmp_path):
    run_processes(1, os.devnull)
    run_processes(1, tmp_path, FOVEAL_CACHE_DIR="")
    assert not list(tmp_path.rglob("foveal"))
