"""Runs a program on Mesa's driver for a GPU that is not there.

Mesa's drm-shim stands in for the kernel, so the driver reports and compiles as on that GPU, but no
shader runs. The drivers are unpacked from Debian 13's backports into a cache folder.
"""

import fcntl
import os
import re
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

HOME = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "foveal-drivers")
SYSTEM = HOME / "system"
LIBRARIES = SYSTEM / "usr" / "lib" / "x86_64-linux-gnu"
APT_SOURCES = Path("/etc/apt/sources.list.d/debian.sources")


@dataclass(frozen=True)
class Gpu:
    driver: str
    shim: str
    choice: dict


def amd(chip):
    return Gpu("radeon", "amdgpu", {"AMDGPU_GPU_ID": chip})


def intel(chip):
    return Gpu("intel", "intel", {"INTEL_STUB_GPU_PLATFORM": chip})


# By the names of Foveal's profiles.
GPUS = {
    "amd-rdna2": amd("navi21"),
    "amd": amd("navi31"),
    "amd-strix": amd("strix1"),
    "amd-rdna4": amd("gfx1201"),
    "intel-tiger-lake": intel("tgl"),
    "intel-arc-a": intel("dg2"),
    "intel": intel("bmg"),
    "apple": Gpu("asahi", "asahi", {}),
    "adreno": Gpu("freedreno", "freedreno", {"FD_GPU_ID": "750"}),
    "nvidia-turing": Gpu("nouveau", "nouveau", {"NOUVEAU_CHIPSET": "162"}),
}


def call(*command, **options):
    subprocess.run(command, check=True, stdout=sys.stderr, **options)


def apt(*words):
    """With lists and a database of its own, in which nothing counts as installed."""
    settings = {
        "Dir::Etc::SourceList": HOME / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": HOME / "lists",
        "Dir::State::status": os.devnull,
        "Dir::Cache": HOME,
        "APT::Sandbox::User": "root",
    }
    call(
        "apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items()), *words, cwd=HOME
    )


def unpack_drivers():
    for folder in ("lists", "archives"):
        (HOME / folder / "partial").mkdir(parents=True, exist_ok=True)
    mirror = re.search(r"^URIs: (\S+)", APT_SOURCES.read_text(), re.MULTILINE)[1]
    signed = f"[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror}"
    suites = [("deb", "trixie"), ("deb", "trixie-backports"), ("deb-src", "trixie-backports")]
    (HOME / "sources.list").write_text(
        "".join(f"{kind} {signed} {suite} main\n" for kind, suite in suites)
    )
    apt("update")
    packages = ["mesa-vulkan-drivers", "mesa-drm-shim", "libdrm-dev"]
    apt("install", "-dy", "--no-install-recommends", "--target-release=trixie-backports", *packages)
    for package in (HOME / "archives").glob("*.deb"):
        call("dpkg", "--extract", package, HOME / "unpacking")
    (HOME / "unpacking").rename(SYSTEM)


INTEL_SOURCES = {
    "intel/tools": "intel_noop_drm_shim",
    "intel/dev": "intel_debug intel_device_info intel_hwconfig i915/intel_device_info",
    "drm-shim": "device drm_shim",
    "c11/impl": "threads_posix time",
    "util": "anon_file futex hash_table log os_file os_misc ralloc set simple_mtx u_call_once "
    "u_debug u_math u_process vma",
}
# What Mesa's own build would have found on Linux.
INTEL_FINDINGS = (
    "ENDIAN_H FUNC_ATTRIBUTE_PACKED FUNC_ATTRIBUTE_UNUSED FUNC_ATTRIBUTE_VISIBILITY LINUX_FUTEX_H "
    "MEMFD_CREATE PROGRAM_INVOCATION_NAME PTHREAD REALLOCARRAY SECURE_GETENV STRTOK_R "
    "STRUCT_TIMESPEC SYSCONF SYS_SYSMACROS_H __BUILTIN_FFS __BUILTIN_FFSLL"
)


def build_intel_shim(library):
    """Debian packages the other shims, and only the source of this one."""
    apt("source", "--download-only", "mesa")
    with tarfile.open(next(HOME.glob("mesa_*.orig.tar.?z")), "r|*") as archive:
        wanted = re.compile(
            r"[^/]+/(include|src/(c11|drm-shim|util|intel|compiler|gallium/include))/"
        )
        members = (member for member in archive if wanted.match(member.name))
        archive.extractall(HOME / "source", members, filter="data")
    (source,) = (HOME / "source").glob("*/src")
    made = source / "intel" / "dev"
    call(
        sys.executable, "gen_wa_helpers.py", "mesa_defs.json", "intel_wa.h", "intel_wa.c", cwd=made
    )
    call(sys.executable, "intel_device_info_gen_h.py", "intel_device_info_gen.h", cwd=made)
    (made / "git_sha1.h").write_text('#define MESA_GIT_SHA1 ""\n')
    files = [
        source / folder / f"{name}.c"
        for folder, names in INTEL_SOURCES.items()
        for name in names.split()
    ]
    macros = ["NDEBUG", "_GNU_SOURCE", "_FILE_OFFSET_BITS=64", "MAJOR_IN_SYSMACROS"]
    macros += ["USE_GCC_ATOMIC_BUILTINS", 'PACKAGE_VERSION=""']
    macros += [f"HAVE_{finding}" for finding in INTEL_FINDINGS.split()]
    folders = [
        source / name
        for name in ("../include", ".", "intel", "intel/dev", "util", "gallium/include")
    ]
    headers = SYSTEM / "usr" / "include"
    call(
        *(
            "/usr/bin/gcc",
            "-shared",
            "-fPIC",
            "-w",
            "-std=gnu11",
            "-fvisibility=hidden",
            "-o",
            library,
        ),
        # What is never called has functions missing.
        *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections,-z,lazy"),
        *(f"-D{macro}" for macro in macros),
        *(f"-I{folder}" for folder in [*folders, headers, headers / "libdrm"]),
        *(*files, made / "intel_wa.c", LIBRARIES / "libdrm.so.2", "-lm"),
        env={"PATH": os.defpath},
    )


def shim_of(gpu):
    """The first call for a vendor downloads what it needs."""
    library = LIBRARIES / f"lib{gpu.shim}_noop_drm_shim.so"
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # pytest's workers share the folder.
        if not SYSTEM.exists():
            unpack_drivers()
        if not library.exists():
            build_intel_shim(library)
    return library


def run_on(gpu, *command, variables=None):
    # The drivers need their own C library, and their own libdrm before any other.
    path = f"{LIBRARIES}:{Path(os.environ['CONDA_PREFIX'], 'lib')}"
    loader = [LIBRARIES / "ld-linux-x86-64.so.2", "--inhibit-rpath", "", "--library-path", path]
    usual = {
        "VK_DRIVER_FILES": SYSTEM / "usr/share/vulkan/icd.d" / f"{gpu.driver}_icd.json",
        "VK_LOADER_LAYERS_DISABLE": "~implicit~",
        "MESA_SHADER_CACHE_DISABLE": "true",
        "FOVEAL_CACHE_DIR": "",
    }
    command = [*loader, "--preload", shim_of(gpu), *command]
    return subprocess.run(
        command, env=usual | gpu.choice | (variables or {}), text=True, capture_output=True
    )
