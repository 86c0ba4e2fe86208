"""Things that EC2 and SSM do now and then, for `AwsCloud.failing`."""

import itertools
import time

from tests.rig.aws_cloud import error, json_error


def untaggable_at_first():
    """EC2 is eventually consistent: it can list an instance, and still refuse the first call that names it."""
    seen = set()

    def fault(call):
        named = {value for key, value in call.parameters.items() if key.startswith("ResourceId.") and value[:2] == "i-"}
        if call.action != "CreateTags" or named <= seen:
            return None
        seen.update(named)
        return error("InvalidInstanceID.NotFound", f"The instance IDs '{', '.join(named)}' do not exist")

    return fault


def first_launches(*answers):
    """The first calls to RunInstances get these answers."""
    left = iter(answers)
    return lambda call: next(left, None) if call.action == "RunInstances" else None


def new_profile():
    return first_launches(
        error("InvalidParameterValue", "Value for parameter is invalid. Invalid IAM Instance Profile ARN"),
        error(
            "InvalidParameterValue",
            'IAM Instance Profile "arn:aws:iam::1:instance-profile/a" has no associated IAM Roles',
        ),
    )


def scarce(free):
    """`free` has the number of machines left for each subnet. EC2 grants as many as it can, and calls that success."""

    def fault(call):
        subnet = call.parameters.get("SubnetId")
        if call.action != "RunInstances" or subnet not in free:
            return None
        granted = min(free[subnet], int(call.parameters["MaxCount"]))
        if granted < int(call.parameters["MinCount"]):
            return error("InsufficientInstanceCapacity", "We currently do not have sufficient capacity", 500)
        free[subnet] -= granted
        call.parameters["MaxCount"] = str(granted)
        return None

    return fault


def sessions_refused(code, times=None):
    refusals = itertools.count() if times is None else iter(range(times))
    return lambda call: json_error(code) if call.action == "StartSession" and next(refusals, None) is not None else None


def denied(action):
    return lambda call: error("UnauthorizedOperation", "You are not authorized", 403) if call.action == action else None


def slow(action, seconds):
    return lambda call: time.sleep(seconds) if call.action == action else None
