"""The `foveal` command, which is a native program inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "foveal", ["foveal", *sys.argv[1:]])


if __name__ == "__main__":
    main()
