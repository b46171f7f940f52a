"""Whether unchanged scripts print the same losses on the simulated GPU as on the CPU.

    python -m benchmarks.simulated_projects FOLDER

FOLDER is as for `planted_in_projects`.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Final

from benchmarks.planted_in_projects import SMALL_GPT, write_data

# Each script, its arguments, and those that keep it on the CPU or send it to the GPU.
_SCRIPTS: Final = [
    ("examples/mnist/main.py", "--epochs 2", "--no-accel", ""),
    ("examples/word_language_model/main.py", "--epochs 2 --dropout 0", "", "--accel"),
    ("examples/word_language_model/main.py", "--epochs 2 --dropout 0 --model Transformer", "", "--accel"),
    (
        "nanoGPT/train.py",
        f"{SMALL_GPT} --max_iters=4 --eval_iters=1 --gradient_accumulation_steps=1",
        "--device=cpu",
        "",
    ),
]


def losses(script: Path, launcher: str, arguments: str) -> list[str]:
    command = [sys.executable, *launcher.split(), script.name, *arguments.split()]
    output = subprocess.run(command, cwd=script.parent, stdout=subprocess.PIPE, text=True, check=True).stdout
    return re.findall(r"[Ll]oss:? +(\d+\.\d+)", output)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        for project in ("examples", "nanoGPT"):
            shutil.copytree(Path(sys.argv[1], project), top / project, ignore=shutil.ignore_patterns(".git"))
        write_data(top)
        # Only on an accelerator does it shuffle and keep its workers, and both change what torch draws at random.
        mnist = top / _SCRIPTS[0][0]
        source = re.sub(r"((?:shuffle|persistent_workers).: )True", r"\1False", mnist.read_text())
        # A GPU draws its own numbers for dropout.
        mnist.write_text(re.sub(r"Dropout\([\d.]+\)", "Dropout(0)", source))
        for script, arguments, for_cpu, for_gpu in _SCRIPTS:
            on_cpu = losses(top / script, "", f"{arguments} {for_cpu}")
            simulated = losses(top / script, "-m typednn run", f"{arguments} {for_gpu}")
            print(f"{script}: {'equal' if simulated == on_cpu else f'{simulated} for'} {on_cpu}", flush=True)


if __name__ == "__main__":
    main()
