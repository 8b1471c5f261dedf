"""What only the CPU back end does."""

import os
import subprocess
import sys
import threading
import time

import foveal
import numpy as np
import pytest
from support import random_qkv


def test_the_default_device_is_never_a_software_driver():
    best = foveal.devices()[0]
    assert not best.is_software
    assert foveal.Device().info.name == best.name


def test_a_device_has_as_many_threads_as_asked_until_it_is_dropped():
    def threads():
        return set(os.listdir("/proc/self/task"))

    before = threads()
    device = foveal.Device("cpu", cpu_threads=5)
    helpers = threads() - before
    assert len(helpers) == 4
    assert "on 5 threads" in device.info.driver
    del device
    time.sleep(0.1)  # The system lists a thread for a moment after it has been joined.
    assert not helpers & threads()


@pytest.mark.parametrize("threads", [-1, 1025, 2**40, 1.5])
def test_a_bad_number_of_threads_is_named(threads):
    with pytest.raises(ValueError, match="cpu_threads"):
        foveal.Device("cpu", cpu_threads=threads)


def test_other_python_threads_run_during_a_call():
    q, k, v = random_qkv(batch=1, heads=(8, 1), lengths=(2048, 2048))
    device = foveal.Device("cpu", cpu_threads=1)
    out = np.full_like(q, np.nan)
    caller = threading.Thread(target=lambda: foveal.attention(q, k, v, out=out, device=device))
    caller.start()
    saw_it_half_done = False
    while caller.is_alive():
        saw_it_half_done |= len(set(np.isnan(out[0, 0, ::64, 0]).tolist())) == 2
    assert saw_it_half_done


PEAK_MEMORY = """
import resource, foveal, numpy as np
rows = np.ones((1, 2**18, 4, 128), np.float16).swapaxes(1, 2)
device = foveal.Device("cpu", cpu_threads=2)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert (foveal.attention(rows[:, :, :1], rows, rows, device=device) == 1).all()
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / rows.nbytes)
"""


def test_a_cache_in_host_memory_is_not_copied():
    assert float(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY])) < 0.05
