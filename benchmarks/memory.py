"""How well `typednn run --dry` predicts memory, and what it costs: `python -m benchmarks.memory [peaks] [cost]`.

`memory_recorded.json` is what `memory_jobs.py` printed under torch's CUDA build.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
DRY = (sys.executable, "-m", "typednn", "run", "--dry", "--steps", "1000")
VARIABLES = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "USE_HUB_KERNELS": "0"}
TOLERANCE = 0.02


def errors(*names: str) -> dict[str, tuple[int, float, float]]:
    """For each job its recorded peak, and by what share the predicted peaks, allocated and reserved, are off."""
    recorded = json.loads((HERE / "memory_recorded.json").read_text())
    done = subprocess.run([*DRY, HERE / "memory_jobs.py", *names], env=os.environ | VARIABLES, capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return {
        name: (
            recorded[name]["allocated"],
            peaks["allocated"] / recorded[name]["allocated"] - 1,
            peaks["reserved"] / recorded[name]["reserved"] - 1,
        )
        for name, peaks in json.loads(done.stdout).items()
    }


def peaks() -> None:
    found = errors()
    print("| Job | Recorded peak, GiB | Error, allocated | Error, reserved |\n| --- | --- | --- | --- |")
    for name, (peak, allocated, reserved) in found.items():
        print(f"| {name} | {peak / 2**30:.2f} | {allocated:+.2%} | {reserved:+.1%} |")
    print(f"{sum(abs(row[1]) <= TOLERANCE for row in found.values())} of {len(found)} are within {TOLERANCE:.0%}")


def cost() -> None:
    print("| Layers | CPU seconds | Wall seconds | Resident MiB |\n| --- | --- | --- | --- |")
    for layers in (8, 32, 80):
        start = time.perf_counter()
        command = [*DRY, str(HERE / "memory_llama.py"), str(layers)]
        process = subprocess.Popen(
            command, env=os.environ | VARIABLES, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{' '.join(command)} failed")
        resident = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(
            f"| {layers} | {usage.ru_utime + usage.ru_stime:.1f} | {time.perf_counter() - start:.1f} | {resident:.0f} |"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["peaks", "cost"]:
        {"peaks": peaks, "cost": cost}[part]()
