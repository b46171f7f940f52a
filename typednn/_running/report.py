"""Puts together the parts that a run's processes left, as the data that the JSON, the page and the summary show."""

import json
import os
from pathlib import Path
from typing import Any, TypeAlias

from typednn._running.settings import Settings

Report: TypeAlias = dict[str, Any]

KINDS = WEIGHTS, GRADIENTS, OPTIMIZER_STATE, ACTIVATIONS, TEMPORARIES = (
    "weights",
    "gradients",
    "optimizer_state",
    "activations",
    "temporaries",
)
LEFT_OUT = (
    "These are the figures of a model of torch's allocator, not of a physical GPU. They leave out the CUDA context "
    "(some hundreds of MiB), cuDNN's workspace, NCCL's buffers and what torch.compile would save."
)
_NO_FILE_CHANGED = "No file was changed, but for downloads into the caches of Hugging Face and torch.hub."
_NO_FILE_CHANGED_BY_PYTHON = (
    "No file was changed by Python, torch or safetensors, but for downloads into the caches of Hugging Face and "
    "torch.hub. This system has no Landlock, so other programs and libraries in C could change files."
)
_ALL_ELSE = "All else really happened: requests over the network, writes to database servers, and other programs."


def gather(settings: Settings, command: list[str], status: int) -> Report:
    assert settings.folder is not None
    files = sorted(Path(settings.folder, "parts").glob("*.json"), key=lambda path: int(path.stem))
    parts = sorted((json.loads(file.read_text("utf-8")) for file in files), key=lambda part: part["rank"] or 0)
    report: Report = {
        "command": command,
        "status": status,
        "dry": settings.is_dry,
        "gpu_memory": settings.gpu_memory,
        "steps": max((part["steps"] for part in parts), default=0),
        "gpus": [{"rank": part["rank"]} | gpu for part in parts for gpu in part["gpus"]],
        "waits": _merged(parts, "waits", "reason"),
        "stand_ins": _merged(parts, "stand_ins", "asked"),
        "notes": _notes(settings, parts),
        "left_out": LEFT_OUT,
    }
    if settings.is_dry:
        report["files"] = _files(settings.folder)
    return report


def _merged(parts: list[Report], name: str, field: str) -> list[Report]:
    """Ranks run the same lines. A count is that of the process that had most."""
    rows: dict[str, Report] = {}
    for row in (row for part in parts for row in part.get(name, ())):
        first = rows.setdefault(json.dumps([row["file"], row["line"], row["inside"], row[field]]), row)
        first["count"] = max(first["count"], row["count"])
    return sorted(rows.values(), key=lambda row: -row["count"])


def _notes(settings: Settings, parts: list[Report]) -> list[str]:
    def some(name: str) -> Any:
        return next((part[name] for part in parts if part.get(name)), None)

    notes = []
    if cause := some("error_of_dry_run"):
        notes.append(f"The error comes of the dry run, and is no evidence of a bug in the program: {cause}")
    if not parts:
        notes.append("The program was killed before it could leave its figures.")
    elif not some("gpus"):
        notes.append("The program put nothing on a GPU.")
    if some("is_early"):
        notes.append("A process was killed, and its figures end at its first optimizer step.")
    if any(gpu["out_of_memory"] for part in parts for gpu in part["gpus"]) and settings.gpu_memory is not None:
        notes.append("Memory ran out, so the figures stop short. To learn what is needed, leave out --gpu-memory.")
    elif some("backward_passes") and not some("steps"):
        notes.append("No optimizer took a step, so its state and its temporaries are missing from the figures.")
    if some("ended_by_steps"):
        notes.append(f"The run was ended by --steps {settings.steps}, so what the program does later was not tried.")
    if some("loaders_shortened"):
        notes.append("Each DataLoader gave its first two batches and its last. A longer batch would need more memory.")
    return notes


def _files(folder: str) -> Report:
    from typednn._running import barrier, commands, overlay

    written, spared = overlay.Overlay(folder).changes()
    log = Path(folder, commands.LOG)
    left_out = log.read_text("utf-8").split("\0")[:-1] if log.exists() else []
    return {
        "written": written,
        "spared": spared,
        "commands_left_out": list(dict.fromkeys(left_out)),
        "effects": f"{_NO_FILE_CHANGED if barrier.has_kernel_support() else _NO_FILE_CHANGED_BY_PYTHON} {_ALL_ELSE}",
    }


def title_of(gpu: Report) -> str:
    return f"cuda:{gpu['index']}" if gpu["rank"] is None else f"rank {gpu['rank']}, cuda:{gpu['index']}"


def name_of(kind: str) -> str:
    return kind.replace("_", " ")


def short_path(path: str) -> str:
    for marker in ("site-packages", "dist-packages"):
        if marker + os.sep in path:
            return path.rpartition(marker + os.sep)[2]
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def where(place: Report) -> str:
    """Such as "train.py:12, in transformers/trainer.py:340"."""
    if place["file"] is None:
        return "inside torch"
    own = f"{short_path(place['file'])}:{place['line']}"
    return f"{own}, in {where(place['inside'])}" if place.get("inside") else own


def source_of(place: Report) -> str:
    source: str = (place.get("inside") or place)["source"]
    return source
