"""What `typednn run` runs for a command such as `torchrun`. Its Pythons inherit the simulation from this one."""

import os
import subprocess
import sys

if __name__ == "__main__":
    if sys.platform == "win32":
        sys.exit(subprocess.call(sys.argv[1:]))
    os.execv(sys.argv[1], sys.argv[1:])
