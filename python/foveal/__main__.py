"""The `foveal` command, which is a native program inside the package."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    program = Path(__file__).parent / "bin" / "foveal"
    if sys.platform == "win32":  # No process can become another there.
        sys.exit(subprocess.run([program, *sys.argv[1:]]).returncode)
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["foveal", *sys.argv[1:]])


if __name__ == "__main__":
    main()
