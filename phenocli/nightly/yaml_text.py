"""YAML read as text: `-05:00` is no number, `no` is no boolean, and no tag builds an object."""

import re
from pathlib import Path
from typing import Any

import yaml

from phenocli.errors import InputError

_MAX_BYTES = 2**20
_MAX_DEPTH = 10
_MAX_VALUES = 200_000  # counting an alias each time that it is used
_MERGE_KEY = "<<"
_NOT_TEXT = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # the rest are a path's odd bytes
_HINTS = {
    r"^ *\t": "Indent with spaces, not tabs.",
    "\xa0": "The line has a no-break space; type it again.",
    r'"[^"]*\\': "Put a path with backslashes in single quotes.",
    r":\s+[%@`*]": "Put the value in quotes.",
}


class _Loader(yaml.BaseLoader):
    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem="nested too deeply", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Builder:
    def __init__(self) -> None:
        self._values = 0

    def build(self, node: yaml.Node, depth: int = 0) -> Any:
        self._values += 1
        if depth > _MAX_DEPTH or self._values > _MAX_VALUES:
            raise yaml.MarkedYAMLError(problem="too many values, or an alias that holds itself")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if _NOT_TEXT.search(node.value):
            raise _error(node, "an escape such as \\0 stands for no character")
        return node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = self.build(key_node, depth)
            if not isinstance(key, str):
                raise _error(key_node, "a key must be plain text; put it in quotes")
            if key in own:  # as when a camera's block is copied and not renamed
                raise _error(key_node, f"{key!r} is repeated")
            own[key] = self.build(value_node, depth)
        merged = own.pop(_MERGE_KEY, [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise _error(node, f"{_MERGE_KEY} takes the alias of a block of keys")
            own = defaults | own
        return own


def _error(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def read_yaml(path: Path) -> Any:
    """Return nested dicts and lists of strings, or None for an empty file."""
    try:
        with path.open("rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} is over 1 MiB, which no config needs.")
    try:
        root = yaml.compose(data, _Loader)
        return root and _Builder().build(root)
    except yaml.MarkedYAMLError as error:
        if not error.problem_mark:
            raise InputError(f"{path} has {error.problem}.") from error
        line = error.problem_mark.line
        near = data.decode(errors="replace").splitlines()[max(line - 1, 0) : line + 1]
        hints = (hint for sign, hint in _HINTS.items() if re.search(sign, "\n".join(near), re.M))
        problem = f"{path}, line {line + 1} is not valid YAML: {error.problem}. {next(hints, '')}"
        raise InputError(problem.strip()) from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two for `\UFFFFFFFF`
        raise InputError(
            f"{path} is not UTF-8 text, or holds a control character. Save it as UTF-8."
        ) from error
