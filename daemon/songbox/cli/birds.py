"""What `discover`, `review` and `train` share when they are given `--birds`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from songbox.cli.terminal import PrintedBadInputs
from songbox.errors import SongboxError

BirdsOption = Annotated[bool, Option("--birds", help="DIR has a subfolder for each bird.")]
SameBirdOption = Annotated[
    bool, Option("--same-bird", help="Take the recordings as one bird's, even if they seem not to be.")
]


class BirdBatch:
    """The birds of one command. A bird that fails is reported at once, and the others go on."""

    def __init__(self, paths: list[Path], out: Path | None = None) -> None:
        from songbox.offline.birds import bird_folders

        if len(paths) > 1:
            raise SongboxError("--birds takes one folder, which has a subfolder for each bird")
        if out and out.exists() and not out.is_dir():
            raise SongboxError(f"{out}: is not a folder; with --birds, --out names a folder")
        self._bad_inputs = PrintedBadInputs()
        self.folders = bird_folders(paths[0], self._bad_inputs, out)
        self.failed: set[str] = set()

    def report(self, bird: str, error: Exception | str) -> None:
        self.failed.add(bird)
        self._bad_inputs.report(SongboxError(f"{bird}: {error}"))

    def exit_if_any_failed(self) -> None:
        if self.failed:
            names = ", ".join(sorted(self.failed))
            raise SongboxError(
                f"{len(self.failed)} of {len(self.folders)} birds had errors, see above: {names}"
            )
        self._bad_inputs.exit_if_any("left out")
