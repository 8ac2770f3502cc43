"""From presets, YAML files and `key=value` words to a checked `Config`."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML

from a3c.config import imitation
from a3c.config.defaults import defaults_for
from a3c.config.methods import BATCH_PLAN, GRADIENTS, METHODS, RLLIB
from a3c.config.parsing import MAX_DEPTH, parse
from a3c.config.q import NAMED_FOR
from a3c.config.sections import Section
from a3c.config.settings import Config
from a3c.config.tables import read_by
from a3c.errors import UsageError, suggest

MAX_BYTES = 256 * 1024
PLANNED_KEYS = BATCH_PLAN | {"envs_per_worker", "lr"}

Settings = dict[str, Any]
ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config | None


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}


def read(source: ConfigSource) -> Settings:
    """Return the settings that a preset, file, mapping or `Config` gives, nested."""
    return remove_planned_values(_read_source(source))


def remove_planned_values(settings: Settings) -> Settings:
    """Make the settings that a3c chose automatic again. One that was edited since stays."""
    if not isinstance(planned := settings.get("planned"), Mapping):
        return settings
    keys = PLANNED_KEYS & planned.keys()
    return _without(settings, {"planned", *(k for k in keys if settings.get(k) == planned[k])})


def _read_source(source: ConfigSource) -> Settings:
    if source is None:
        return {}
    if isinstance(source, Config):
        return source.model_dump(exclude_unset=True)
    if isinstance(source, Mapping):
        return nest(source)
    path = Path(source).expanduser()
    if not os.path.isfile(path):
        path = presets().get(str(source), path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        neighbours = [str(other) for other in path.parent.glob("*.y*ml")]
        hint = suggest(str(source), [*presets(), *neighbours]) or " `a3c list` shows the presets."
        if "-v" in str(source):
            hint = f" For an environment, write env={source}."
        raise UsageError(f"'{source}' is neither a preset nor a file.{hint}") from None
    except OSError as error:
        raise UsageError(f"Cannot read {source}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{source} is over the limit of {MAX_BYTES // 1024} KiB for a config.")
    settings = parse(data, str(source))
    if not isinstance(settings, dict | None):
        raise UsageError(f"{source} should hold `key: value` lines.")
    return nest(settings or {})


def parse_overrides(words: Iterable[str]) -> Settings:
    """Read `key=value` words; a later one wins."""
    settings: Settings = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise UsageError(f"Expected KEY=VALUE, got '{word}'.")
        comment = "#" in text and text[0] not in "[{'\""  # on a command line, it is none
        settings = merge(settings, nest({key: text if comment else _parse_value(text, key)}))
    return settings


def _parse_value(text: str, key: str) -> Any:
    try:
        data = text.encode()
    except UnicodeEncodeError:  # a file name with bytes that the locale cannot decode
        return text
    return parse(data, key)


def nest(settings: Mapping[Any, Any]) -> Settings:
    """Turn dotted keys into sections. Giving one setting both ways is an error."""
    nested: Settings = {}
    for key, value in settings.items():
        head, *rest = str(key).split(".", MAX_DEPTH)
        for part in reversed(rest):
            value = {part: value}
        if isinstance(value, Section):
            value = value.model_dump(exclude_unset=True)
        if value is None and (head in _sections() or head == "env_args"):
            value = {}  # a heading whose lines are all commented out
        if head in nested:
            both = isinstance(value, Mapping) and isinstance(nested[head], Mapping)
            if not both or dotted(value).keys() & dotted(nested[head]).keys():
                raise UsageError(f"The setting '{key}' is given twice.")
        nested = merge(nested, {head: value})
    return nested


def merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> Settings:
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def overlaid(base: Settings, over: Settings) -> Settings:
    """`merge`; but if `over` changes the method, leave out what `base` says for its own alone."""
    if base.get("isolate_envs") is False and over.keys() & {"env", "env_args", "curriculum"}:
        base = _without(base, {"isolate_envs"})  # it was found for another environment
    if "envs_per_worker" in over:  # a preset's batch must not cancel it
        base = _without(base, {"envs_per_update"})
    before, after = _table_settings(base), _table_settings(merge(base, over))
    if before and after:
        base = _without(base, before - after)
    names = base.get("algo", "a3c"), over.get("algo")
    old, new = (METHODS.get(name) if isinstance(name, str) else None for name in names)
    if old and new and old is not new:
        dropped = new.foreign & old.settings
        if new.family is RLLIB and base.get("envs_per_update"):
            base = base | {
                "envs_per_worker": base.get("envs_per_worker") or base["envs_per_update"]
            }
        if "demos" in new.settings:
            dropped |= imitation.unread(over["algo"])
        if "a2c" in names:
            dropped.add("synchronous")
        if bool(old.settings & GRADIENTS) != bool(new.settings & GRADIENTS):
            dropped |= {"lr", "lr_schedule", "workers"}  # a table's are another thing
            base = _without(base, {"model.deep", "model.scale_pixels"})
        base = {key: value for key, value in base.items() if key not in dropped}
        if isinstance(q := base.get("q"), Mapping):
            usual = defaults_for(names[0], "discrete")
            named = {key for keys in NAMED_FOR.values() for key in keys}
            base["q"] = {k: v for k, v in q.items() if k not in named or v != usual.get(f"q.{k}")}
    return merge(base, over)


def validate(settings: Settings) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] == "missing")
        raise UsageError("\n".join(_explain(each, settings) for each in problems[:5])) from None


def dotted(settings: Mapping[Any, Any], prefix: str = "") -> Settings:
    """Turn sections into dotted keys: the inverse of `nest`."""
    flat: Settings = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping)
        flat |= dotted(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """Describe each setting that differs, as `key: one -> other`."""
    before, after = dotted(one), dotted(other)
    keys = [key for key in before | after if before.get(key) != after.get(key)]
    return [f"{key}: {before.get(key)} -> {after.get(key)}" for key in keys]


def to_yaml(config: Config) -> str:
    return dump_yaml(config.in_force())


def dump_yaml(settings: Settings) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.dump(settings, text)
    return text.getvalue()


def _table_settings(settings: Settings) -> set[str]:
    algo = str(settings.get("algo"))
    rule = str(settings.get("exploration", Config.model_fields["exploration"].default))
    return read_by(algo, rule) if algo in METHODS else set()


def _without(settings: Mapping[str, Any], keys: set[str], prefix: str = "") -> Settings:
    return {
        key: _without(value, keys, f"{prefix}{key}.") if isinstance(value, Mapping) else value
        for key, value in settings.items()
        if f"{prefix}{key}" not in keys
    }


def _sections() -> dict[str, type[BaseModel]]:
    kinds = {name: field.annotation for name, field in Config.model_fields.items()}
    return {n: k for n, k in kinds.items() if isinstance(k, type) and issubclass(k, Section)}


def _explain(problem: Mapping[str, Any], settings: Settings) -> str:
    key, value = ".".join(map(str, problem["loc"])), problem["input"]
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "missing":
        return "No environment: give a preset, a config file, or env=ID."
    if problem["type"] == "extra_forbidden":
        inner = [f"{name}.{f}" for name, kind in _sections().items() for f in kind.model_fields]
        known = [*Config.model_fields, *inner]
        meant = [name for name in known if name.endswith(f".{key}")] or [_SYNONYMS.get(key, key)]
        method, used = METHODS.get(str(settings.get("algo"))), _table_settings(settings)
        foreign = method.foreign if method else set()
        meant.sort(key=lambda name: (name.partition(".")[0] in foreign, name not in used))
        return f"Unknown setting '{key}'.{suggest(meant[0], known)}"
    if key == "algo" and isinstance(value, str):
        return message
    if problem["type"] == "model_type":
        message = f"should hold settings, such as {key}.{next(iter(_sections()[key].model_fields))}"
    return f"{key}: {message} (got {str(value)[:60]!r})." if key else f"{message}."


# What SB3 and RLlib call these, for the hint alone.
_SYNONYMS = {
    "learning_rate": "lr",
    "total_timesteps": "steps",
    "n_steps": "rollout",
    "n_envs": "envs_per_worker",
    "ent_coef": "entropy",
    "vf_coef": "value_weight",
    "env_config": "env_args",
    "env_kwargs": "env_args",
    "num_rollout_workers": "workers",
    "rollout_fragment_length": "rollout",
    "grad_clip": "max_grad_norm",
    "fcnet_hiddens": "model.hidden",
    "net_arch": "model.hidden",
    "use_lstm": "model.memory",
    "buffer_size": "replay.size",
    "learning_starts": "replay.warm_up",
}
