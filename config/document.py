"""YAML to plain data, with the line of every key.

Scalars stay text, and the schema converts each by the type of its key. So `1e-3` is a number
where a number is wanted, `010` is ten, and a signal may be called `on`.
"""

from itertools import count
from typing import Any

import yaml

from dhpctl.config.origin import Key, Origin

MAX_BYTES = 256 * 1024
MAX_VALUES = 50_000
MAX_DEPTH = 12

_NULLS = ("", "~", "null", "Null", "NULL")


def parse(text: bytes | str, origin: Origin, at: Key = ()) -> Any:
    """Return the data in `text`, which stands at key `at`, and note its lines in `origin`."""
    if len(text) > MAX_BYTES:
        raise origin.error(at, f"this is over {MAX_BYTES // 1024} KiB, too long for a scenario.")
    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise origin.error(at, _syntax_message(error, text)) from None
    except yaml.YAMLError as error:
        cause = str(error).splitlines()[0]
        raise origin.error(at, f"this is not text ({cause}). Save it as UTF-8.") from None
    except RecursionError:
        raise origin.error(at, f"this is nested more than {MAX_DEPTH} deep.") from None
    return None if root is None else _Walk(origin, keep_lines=not at).value(root, at)


def _syntax_message(error: yaml.MarkedYAMLError, text: bytes | str) -> str:
    mark = error.problem_mark
    place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
    if "'\\t'" in str(error.problem):
        return f"{place}YAML does not allow a tab here. Use spaces."
    if isinstance(text, bytes) and (at := text.find("\xa0".encode())) >= 0:
        line = text.count(b"\n", 0, at) + 1
        return (
            f"{place}{error.problem}. Line {line} holds a non-breaking space; type an ordinary one."
        )
    begun = error.context_mark
    within = f" {error.context} from line {begun.line + 1}" if begun else ""
    return f"{place}{error.problem}{within}. Check the indentation, brackets and colons."


class _Walk:
    """One pass over a document, bounded so that aliases cannot blow it up."""

    def __init__(self, origin: Origin, keep_lines: bool) -> None:
        self.origin = origin
        self.lines = origin.lines if keep_lines else {}
        self.visits = count(1)

    def value(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        if next(self.visits) > MAX_VALUES or depth > MAX_DEPTH:
            raise self.origin.error(
                key[:1],
                f"this expands to over {MAX_VALUES:,} values or {MAX_DEPTH} levels. "
                "Remove the nested aliases.",
            )
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else node.value
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, key, depth + 1)
        for index, item in enumerate(node.value):
            self.lines[*key, index] = item.start_mark.line + 1
        return [self.value(item, (*key, index), depth + 1) for index, item in enumerate(node.value)]

    def mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        data: dict[str, Any] = {}
        written: dict[str, int] = {}
        for name_node, item in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name, str):
                raise self.origin.error(key, f"the key on line {line} must be a plain name.")
            self.lines[*key, name] = line
            if name in written:
                raise self.origin.error(
                    (*key, name), f"this key is also on line {written[name]}. Keep one of the two."
                )
            written[name] = line
            if name == "<<" and isinstance(item, yaml.MappingNode):
                data = self.value(item, key, depth) | data
            else:
                data[name] = self.value(item, (*key, name), depth)
        return data
