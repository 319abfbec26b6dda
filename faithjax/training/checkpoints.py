"""Orbax checkpoints of one stage."""

from collections.abc import Collection
from pathlib import Path

import orbax.checkpoint as ocp

from faithjax.errors import InputError
from faithjax.files import FORMAT_VERSION, Json
from faithjax.training.step import TrainState


class Checkpoints:
    """Each checkpoint holds the state and the validation history up to it, saved as one."""

    def __init__(self, folder: Path) -> None:
        options = ocp.CheckpointManagerOptions(
            enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._folder = folder
        # With a relative path, Orbax reports success and fails later.
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, step: int, state: TrainState, history: list[Json]) -> None:
        progress = {"format_version": FORMAT_VERSION, "history": history}
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(state), progress=ocp.args.JsonSave(progress)
        )
        self._manager.save(step, args=items, force=True)

    def restore(self, step: int, like: TrainState) -> tuple[TrainState, list[Json]]:
        items = ocp.args.Composite(
            state=ocp.args.StandardRestore(like), progress=ocp.args.JsonRestore()
        )
        try:
            restored = self._manager.restore(step, args=items)
        except Exception as error:  # Orbax passes on errors of many kinds.
            raise InputError(
                f"the checkpoint {self._folder / str(step)} cannot be read; "
                "move it away to go on from an earlier one"
            ) from error
        return restored["state"], restored["progress"]["history"]

    def keep_only(self, steps: Collection[int]) -> None:
        for step in set(self._manager.all_steps()) - set(steps):
            self._manager.delete(step)

    def close(self) -> None:
        self._manager.close()
