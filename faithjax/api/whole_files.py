"""The file handling behind `TextModel.check_file` and `TextModel.project_file`."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from faithjax.errors import InputError
from faithjax.formats.documents import open_document
from faithjax.formats.filtering import FileCheck
from faithjax.formats.marks import Document
from faithjax.formats.pair_files import check_output_name, format_by_name
from faithjax.formats.sides import Sides
from faithjax.options import Files, ProjectedFiles
from faithjax.storage.files import Json, PathLike, local_path, text_output


def check_file(
    check: Callable[..., Iterator[Json]],
    inputs: tuple[PathLike, PathLike | None],
    languages: Sequence[str],
    files: Files,
    kept: PathLike | None,
    write: Callable[[Json], object] | None,
) -> int:
    """Runs `check` on the two sides, and gives the number of flagged lines."""
    paths = {"source": inputs[0]} | ({} if inputs[1] is None else {"target": inputs[1]})
    job = FileCheck(Sides(paths, files.encoding, files.format, files.columns), languages, kept)
    if kept:
        _refuse_overwriting(kept, inputs)
    for record in job.named(check(job.sources, job.targets)):
        if write:
            write(record)
    if kept:
        with text_output(local_path(kept)) as file:
            file.buffer.writelines(job.kept())
    return job.flagged


def project_file(
    project: Callable[[Document], Iterator[tuple[str, Json]]],
    inputs: tuple[PathLike, PathLike | None],
    languages: Sequence[str],
    files: ProjectedFiles,
    output: PathLike | IO[bytes],
    write: Callable[[Json], object] | None,
) -> None:
    """Runs `project` on the document that the inputs make."""
    as_json = format_by_name(str(output)) == "jsonl"
    document = open_document(*inputs, languages, files, as_json=as_json)
    if isinstance(output, str | os.PathLike):
        check_output_name(local_path(output), document.memory)
        _refuse_overwriting(output, inputs)
    found = project(document)

    def outputs() -> Iterator[str]:
        for text, record in found:
            if write:
                write(record)
            yield text

    with contextlib.ExitStack() as stack:
        if isinstance(output, str | os.PathLike):
            output = stack.enter_context(text_output(local_path(output))).buffer
        output.writelines(document.join(outputs()))


def _refuse_overwriting(output: PathLike, inputs: Sequence[PathLike | None]) -> None:
    if local_path(output).resolve() in (local_path(path).resolve() for path in inputs if path):
        raise InputError(f"the output would overwrite its input, {output}")
