"""Links, modes, pipes and full disks, for the files that the command line reads and writes."""

import fcntl
import io
import os
import resource
import stat
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import ROOT, assert_attention, random_qkv

QKV = random_qkv(head_dim=16)
RUN = ("run", "--device", "cpu", "in.safetensors")
PLAN = ("plan", "--profile", "amd", "--workload", "block-decode")
WRITERS = [
    pytest.param((*RUN, "-o"), "a.npy", b"\x93NUMPY", id="output"),
    pytest.param((*RUN, "-o", "../out.npy", "--lse"), "a.npy", b"\x93NUMPY", id="lse"),
    pytest.param((*PLAN, "--svg"), "a.svg", b"<svg", id="svg"),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    save_file(dict(zip("qkv", QKV, strict=True)), "in.safetensors")
    return tmp_path / "work"


def foveal(*arguments, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 30, **options}
    result = subprocess.run([ROOT / "build" / "foveal", *arguments], check=False, **options)
    assert result.returncode == status, result.stderr
    return result


def with_room_for(size):
    """With SIGXFSZ ignored, as Python has it, a write past the limit fails as on a full disk."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "restore_signals": False,
    }


def assert_is_the_result(data):
    stream = io.BytesIO(data)
    assert_attention(np.load(stream), *QKV)
    assert stream.read() == b""


@pytest.mark.parametrize(("command", "name", "start"), WRITERS)
def test_links_and_modes_stay(folder, command, name, start):
    (folder / "deep").mkdir()
    (folder / name).symlink_to("deep/link")
    (folder / "deep" / "link").symlink_to("../target")
    target = folder / "target"
    foveal(*command, name, umask=0o027)
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    for mode in (0o600, 0o666, 0o750):
        target.write_bytes(b"old")
        target.chmod(mode)
        foveal(*command, name)
        assert target.read_bytes().startswith(start)
        assert stat.S_IMODE(target.stat().st_mode) == mode
    assert (folder / name).is_symlink()
    assert len(list(folder.rglob("*"))) == 5


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_stays(folder):
    (folder / "a.npy").touch()
    os.chown("a.npy", 12345, 54321)
    foveal(*RUN, "-o", "a.npy")
    assert (os.stat("a.npy").st_uid, os.stat("a.npy").st_gid) == (12345, 54321)


@pytest.mark.parametrize(("command", "name", "start"), WRITERS)
def test_a_named_pipe_is_written_and_stays(folder, command, name, start):
    foveal(*command, name)
    whole = (folder / name).read_bytes()
    assert whole.startswith(start)
    (folder / name).unlink()
    os.mkfifo(name)
    with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, len(whole))
        foveal(*command, name)
        assert pipe.read() == whole
    assert (folder / name).is_fifo()


@pytest.mark.parametrize("name", ["A.NPY", "x" * 250 + ".npy"], ids=["capitals", "long"])
def test_unusual_names(folder, name):
    foveal(*RUN, "-o", name)
    assert_is_the_result((folder / name).read_bytes())


@pytest.mark.parametrize(("command", "name", "start"), WRITERS[::2])
def test_a_failed_write_leaves_the_old_file(folder, command, name, start):
    (folder / name).write_bytes(start)
    result = foveal(*command, name, status=2, **with_room_for(100))
    assert f"{name}: it cannot be written: File too large" in result.stderr.decode()
    assert (folder / name).read_bytes() == start
    assert len(list(folder.iterdir())) == 2


def test_two_outputs_are_written_together_or_not_at_all(folder):
    foveal(*RUN, "-o", "a.npy", "--lse", "b.npy", status=2, **with_room_for(500))
    foveal(*RUN, "-o", "a.npy", "--lse", "missing/b.npy", status=2)
    assert os.listdir(folder) == ["in.safetensors"]


@pytest.mark.parametrize(
    ("target", "words"),
    [("in.safetensors", "is an input"), ("a.npy", "symbolic links"), ("b.npy", "the same file")],
)
def test_a_link_to_the_wrong_place_is_refused(folder, target, words):
    (folder / "a.npy").symlink_to(target)
    assert words in foveal(*RUN, "-o", "a.npy", "--lse", "b.npy", status=2).stderr.decode()
    assert sorted(os.listdir(folder)) == ["a.npy", "in.safetensors"]
    assert (folder / "a.npy").is_symlink()


@pytest.mark.parametrize(
    "arguments",
    [
        ("--version",),
        ("run", "--help"),
        ("devices", "--device", "cpu"),
        (*PLAN, "--json"),
        (*RUN, "-o", "a.npy", "--json"),
        ("check", "--device", "cpu", "--filter", "merge/one-part", "--json"),
        ("bench", "--device", "cpu", "--small", "--workload", "decode-1k", "--json"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_full_stdout_is_an_error(arguments):
    with open("/dev/full", "wb") as full:
        result = foveal(*arguments, status=2, stdout=full)
    assert b"stdout: it cannot be written: No space left" in result.stderr


def test_pipes_are_read(folder):
    piped = ("run", "--device", "cpu", "-o", "a.npy")
    foveal(*piped, "/dev/stdin", input=(folder / "in.safetensors").read_bytes())
    assert_is_the_result((folder / "a.npy").read_bytes())

    cache = random_qkv(np.float32, lengths=(1, 5000), head_dim=16)[1]  # Several reads long.
    np.save("cache", cache)
    both = ("in.safetensors", "--k", "/dev/stdin", "--v", "/dev/stdin")
    foveal(*piped, *both, input=(folder / "cache.npy").read_bytes())
    assert_attention(np.load("a.npy"), QKV[0], cache, cache)


def test_a_bad_stream_is_refused(folder):
    whole = (folder / "in.safetensors").read_bytes()
    for data, words in [(b"", b"truncated"), (whole[:-1], b"truncated"), (whole * 2, b"has more")]:
        assert words in foveal(*RUN[:3], "/dev/stdin", "-o", "a.npy", status=2, input=data).stderr
    assert b"no .npy file" in foveal(*RUN, "--k", "/dev/zero", "-o", "a.npy", status=2).stderr
    assert os.listdir(folder) == ["in.safetensors"]
