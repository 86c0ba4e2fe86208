"""Checks a node's settings against botocore's model of EC2's API."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from rayform.spec import Finding, Key
from rayform.spec.findings import did_you_mean, error


@cache
def _run_instances() -> Any:
    import botocore.session

    return botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances").input_shape


def faults(node_config: Mapping[str, Any], above: Key) -> Iterator[Finding]:
    """Not botocore's own messages, which quote the values."""
    from botocore.validate import ParamValidator

    # Ray deals with these two itself.
    request = {key: value for key, value in node_config.items() if key not in ("SubnetIds", "LaunchTemplate")}
    report: Any = ParamValidator().validate(request | {"MinCount": 1, "MaxCount": 1}, _run_instances())
    for kind, name, facts in report._errors:
        key = (*above, *(int(word) if word.isdigit() else word for word in re.findall(r"\w+", name)))
        if kind == "unknown field":
            unknown = facts["unknown_param"]
            fix = did_you_mean(unknown, facts["valid_names"]) or "remove it"
            yield error((*key, unknown), f"EC2 has no setting {unknown}, so no node starts", fix)
        else:
            wanted = re.findall(r"'(\w+)'", "".join(facts.get("valid_types", [])))
            fix = f"it must be a {wanted[0]}" if wanted else "see RunInstances"
            yield error(key, f"EC2 refuses this ({kind}), so no node starts", fix)
