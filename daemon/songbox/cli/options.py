"""The arguments and options that several commands have."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from songbox.support.providers import Provider

DEFAULT_CONFIG = Path("songbox.toml")

ConfigArgument = Annotated[Path, Argument(metavar="[CONFIG]", help="The config file.")]
ProviderOption = Annotated[Provider, Option(help="Where the network runs; auto prefers a GPU.")]
ChannelOption = Annotated[
    int | None,
    Option(min=1, metavar="N", help="The channel with the song, from 1. The default is the first."),
]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Also replace files that may be a person's work.")
]
SeedOption = Annotated[
    int, Option(min=0, max=2**32, metavar="N", help="The same seed gives the same result.")
]
StepsOption = Annotated[int, Option(min=100, max=10**6, metavar="N", help="How long to learn.")]
BirdOption = Annotated[str | None, Option(metavar="NAME", help="Which bird of the daemon's state.")]
JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]
SinceOption = Annotated[
    str | None, Option("--since", "--from", metavar="TIME", help="A local time, such as '2026-03-28 14:30'.")
]
UntilOption = Annotated[
    str | None, Option("--until", "--to", metavar="TIME", help="The end. A date alone includes that day.")
]
