"""YAML within stated limits."""

from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from a3c.errors import UsageError

MAX_DEPTH = 32
MAX_VALUES = 200_000  # counted after aliases are expanded


class _Constructor(SafeConstructor):
    def construct_scalar(self, node: Any) -> Any:
        """Join surrogate pairs, which is how JSON escapes characters above U+FFFF."""
        value = super().construct_scalar(node)
        if isinstance(value, str) and not value.isascii():
            return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        return value


def parse(data: bytes, where: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.max_depth = MAX_DEPTH
    try:
        if (root := yaml.compose(data)) is None:
            return None
        _check(root, where)
        return yaml.constructor.construct_document(root)
    except UsageError:
        raise
    except (YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = str(getattr(error, "problem", None) or f"cannot read {error}").splitlines()[0]
        if "depth" in str(error):
            problem = f"nested deeper than the limit of {MAX_DEPTH} levels"
        raise UsageError(f"{where}{f', line {mark.line + 1}' if mark else ''}: {problem}") from None


def _check(root: Node, where: str) -> None:
    """Aliases and merges can make a small file huge, or endless, so count before building."""
    level, count = [root], 0
    for _ in range(MAX_DEPTH + 1):
        containers = [node for node in level if isinstance(node, MappingNode | SequenceNode)]
        count += sum(len(node.value) for node in containers)
        if count > MAX_VALUES:
            raise UsageError(f"{where} expands to over the limit of {MAX_VALUES:,} values.")
        level = [child for node in containers for child in _children(node, where)]
    if level:
        raise UsageError(f"{where} is nested deeper than the limit of {MAX_DEPTH} levels.")


def _children(node: Node, where: str) -> Iterator[Node]:
    if isinstance(node, SequenceNode):
        yield from node.value
        return
    seen = set()
    for key, value in node.value:
        if isinstance(key, ScalarNode):  # the library overlooks duplicates beside a merge
            if (key.tag, key.value) in seen:
                line = key.start_mark.line + 1
                raise UsageError(f'{where}, line {line}: duplicate key "{key.value}"')
            seen.add((key.tag, key.value))
        yield from (key, value)
