"""The arguments that several commands take."""

import os
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from a3c.errors import UsageError

RunPath = Annotated[str, Argument(metavar="RUN", help="A run's folder, or one checkpoint's.")]
AllowImport = Annotated[
    bool, Option("--allow-import", help="Import the modules that the stored run names.")
]
Episodes = Annotated[int, Option(metavar="N", min=1)]
Seed = Annotated[int, Option(metavar="N", min=0)]
Sample = Annotated[bool, Option("--sample", help="Draw actions; the default is greedy.")]
Env = Annotated[str | None, Option(help="Play in this environment instead.")]
MaxSteps = Annotated[int | None, Option(metavar="N", min=1, help="Cut episodes at this length.")]
Resume = Annotated[bool, Option("--resume", help="Continue the run in --out.")]
Words = Annotated[
    list[str] | None,
    Argument(metavar="CONFIG | KEY=VALUE", help="A preset or YAML file, then settings."),
]


class TakesSettings(TyperCommand):
    """Says how to write a setting that was typed as an option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = {name for parameter in self.get_params(ctx) for name in parameter.opts}
        options = (word.partition("=")[0] for word in args if word.startswith("--"))
        for option in (option for option in options if option not in own):
            from a3c.config.settings import Config

            key = option[2:].replace("-", "_")
            if key.partition(".")[0] in Config.model_fields:
                raise UsageError(f"{option} is a setting, not an option. Write {key}=VALUE.")
        return super().parse_args(ctx, args)


def settings_of(given: list[str] | None) -> dict[str, Any]:
    from a3c.config import reading

    words = list(given or [])
    names_config = words and ("=" not in words[0] or os.path.isfile(words[0]))
    config = reading.read(words.pop(0) if names_config else None)
    return reading.overlaid(config, reading.parse_overrides(words))
