"""The programs that the launcher needs to reach EC2 nodes."""

from rayform.core.tools import SSH_TOOLS

_INSTEAD = "or set aws.ssh_from to connect without SSM"
_SSM_TOOLS = {
    "aws": f"install the AWS CLI, {_INSTEAD}",
    "session-manager-plugin": f"install the AWS CLI's Session Manager plugin, {_INSTEAD}",
}


def tools(through_ssm: bool) -> dict[str, str]:
    return SSH_TOOLS | (_SSM_TOOLS if through_ssm else {})
