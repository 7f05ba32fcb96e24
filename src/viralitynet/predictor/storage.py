"""Save, load and pack a task of any preset."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import finalize

from viralitynet.config import Config
from viralitynet.io.atomic import read_directory
from viralitynet.models.serialization import ModelFiles, read_model, write_model
from viralitynet.predictor.headline_task import HeadlineTask
from viralitynet.predictor.post_task import PostTask
from viralitynet.predictor.task import Task

TASK_CLASSES: dict[str, type[Task]] = {"forecast": PostTask, "paper": PostTask, "headlines": HeadlineTask}


def save_task(task: Task, path: Path) -> None:
    files = ModelFiles({"card": task.card, "config": replace(task.config, device="auto")})
    task.save(files)
    write_model(files, path)


def load_task(path: Path, device: str) -> Task:
    """A fine-tuned encoder is opened after the other files, so the whole load is retried on a replacement."""
    return read_directory(path, partial(_read_task, device=device))


def pack_task(task: Task) -> dict[str, bytes]:
    """Return the contents of the model directory, by relative path."""
    with TemporaryDirectory() as directory:
        save_task(task, root := Path(directory, "model"))
        return {
            file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()
        }


def unpack_task(files: dict[str, bytes], device: str) -> Task:
    directory = TemporaryDirectory(ignore_cleanup_errors=True)
    root = Path(directory.name, "model")
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    task = load_task(root, device)
    if (root / "encoder").exists():  # Saving copies a fine-tuned encoder's files, so they must outlive it.
        finalize(task.encoder, directory.cleanup)
    else:
        directory.cleanup()
    return task


def _read_task(path: Path, device: str) -> Task:
    files = read_model(path)
    config = replace(files.get_document("config", Config), device=device)
    return TASK_CLASSES[config.preset].load(files, config, path)
