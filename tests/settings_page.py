"""Makes the tables of docs/settings.md from the config types: `python -m tests.settings_page`."""

import json
import re

from a3c.config.defaults import BY_METHOD, DEFAULTS, KINDS, PLAIN_ATARI
from a3c.config.sections import Section
from a3c.config.settings import Config
from tests.helpers import ROOT

PAGE = ROOT / "docs/settings.md"


def shown(value):
    return json.dumps(value).replace('"', "")


def settings(kind=Config, prefix=""):
    for name, field in kind.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from settings(field.annotation, f"{name}.")
            continue
        meaning = field.description.removeprefix("Automatic: ")
        default = "" if field.is_required() else f"`{shown(field.default)}`"
        if meaning != field.description:
            default = "automatic"
        yield f"| `{prefix}{name}` | {default} | {meaning[0].upper()}{meaning[1:]} |"


def defaults():
    """A method that is much like the one before shows only what differs from that."""
    before = "", {}
    plain = {"a3c and a2c, with the automatic network and optimiser": {"atari": PLAIN_ATARI}}
    for method, by_kind in {"every method": DEFAULTS, **plain, **BY_METHOD}.items():
        keys = dict.fromkeys(key for column in by_kind.values() for key in column)
        rows = {key: [by_kind.get(kind, {}).get(key) for kind in KINDS] for key in keys}
        if rows.keys() == before[1].keys():
            rows = {key: row for key, row in rows.items() if row != before[1][key]}
            yield f"| **{method}**: as {before[0]} | | | | |"
        else:
            before = method, rows
            yield f"| **{method}** | | | | |"
        for key, row in rows.items():
            yield f"| `{key}` | {' | '.join('' if x is None else shown(x) for x in row)} |"


def current():
    """Return the page with its two tables up to date."""
    tables = iter([settings(), defaults()])
    return re.sub(
        r"(?m)(^\|---.*\n)(\|.*\n)*",
        lambda table: table[1] + "".join(f"{row}\n" for row in next(tables)),
        PAGE.read_text(),
    )


if __name__ == "__main__":
    PAGE.write_text(current())
