"""A Ray config as YAML for people to read."""

from typing import Any

import yaml

from rayform.core.plan import RayConfig


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style="|" if "\n" in text else None)


_Dumper.add_representer(str, _text)
_Dumper.add_multi_representer(str, _text)


class _ShortDumper(_Dumper):
    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> yaml.SequenceNode:
        is_short = all(isinstance(item, str) and " " not in item for item in sequence) and len(str(sequence)) < 100
        return super().represent_sequence(tag, sequence, is_short)


def to_yaml(data: Any, short_lists: bool = False) -> str:
    return yaml.dump(data, Dumper=_ShortDumper if short_lists else _Dumper, sort_keys=False, width=10_000)


def config_to_yaml(config: RayConfig) -> str:
    header = (
        "# Rendered by rayform: change the spec, not this file.\n"
        "# `rayform config` writes it, with the files that it names under ~/.rayform.\n"
    )
    return header + to_yaml(config)


def config_as_output(config: RayConfig) -> str:
    """Pulumi unfolds an output that it can read as YAML, over hundreds of lines. It reads only YAML 1.1."""
    return f"%YAML 1.2\n---\n{config_to_yaml(config)}"
