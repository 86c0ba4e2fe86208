"""Commands and images: what does not last, what floats, and what is exposed."""

import re
from collections.abc import Iterator

from rayform.core.command_rules import lost_at_once, never_set, pip_arguments
from rayform.core.shell import commands_of
from rayform.core.versions import launcher_ray_version
from rayform.migrate.ray_file import SETUP_LISTS, START_LISTS, Part, RayFile, is_placeholder
from rayform.spec.findings import Finding, error, warning

RAYS_IMAGE = re.compile(r"(?:docker\.io/)?(?:rayproject|anyscale)/(ray(?:-\w+)?)(?::(.*))?")

_OLD_FLAGS = ("--redis-port", "--redis-address", "--internal-config", "--webui-host", "--include-webui")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


def _activates(text: str) -> set[str]:
    return set(re.findall(r"\b(?:conda|mamba|source) activate +([^\s;&|)'\"]+)", text))


def each_command(file: RayFile) -> Iterator[Finding]:
    everything = "\n".join(part.text for part in file.commands())
    known = set(re.findall(r"(\w+)=", everything + str(file.docker.value)))
    starts = [_activates(part.text) for part in file.commands(START_LISTS) if re.search(r"\bray\s+start\b", part.text)]
    in_bashrc = {name for part in file.commands() if "bashrc" in part.text for name in _activates(part.text)}
    for part in file.commands():
        chain, bare = commands_of(part.text), _QUOTED.sub("''", part.text)
        elsewhere = _activates(part.text) - in_bashrc - set.intersection(*starts or [set()])
        if cause := lost_at_once(part.text):
            yield warning(part.key, cause, "join it to the command that needs it")
        elif elsewhere and "install" in part.text:
            cause = "the environment lasts for this item only, so another Ray may start"
            yield warning(part.key, cause, "use one environment, on the PATH")
        if missing := never_set(part.text, known):
            cause = f"Ray does not fill in ${missing[0]}, and nothing in this file sets it on the node"
            yield warning(part.key, cause, "write its value, unless the image sets it")
        if re.search(
            r"\b(pip3?|conda|mamba) (install|create)\b[^;&|]*(>=|[\w']>\d)", re.sub(r" [12&]?>>? ?\S+", "", bare)
        ):
            yield error(
                part.key,
                "the shell takes > for a redirection, so the version is ignored",
                "put the requirement in quotes",
            )
        if re.search(r"\binstall\b.*[ &]>>? ?(?!/dev/null)[/~\w]", bare):
            yield warning(
                part.key, "its output goes to a file on the node, so a failure shows no cause", "remove the redirection"
            )
        if re.search(r"\bmkfs\b.*/dev/(nvme\d|xvd|sd)", bare):
            yield error(
                part.key,
                "disk names change from boot to boot, and set-up runs twice: it can wipe a disk or fail",
                "find the disk by model, and skip one that is formatted",
            )
        yield from _packages(part, [word for each in filter(None, map(pip_arguments, chain)) for word in each.words])


def _another_ray(part: Part, version: str, launcher: str) -> Finding:
    cause = f"the launcher here has Ray {launcher}, whose config Ray {version} may not read"
    return warning(part.key, cause, "use one version")


def _packages(part: Part, arguments: list[str]) -> Iterator[Finding]:
    launcher = launcher_ray_version()
    for word in arguments:
        pinned = re.fullmatch(r"ray(\[.*\])?==([\w.]+)", word)
        if "ray-wheels/latest" in word or re.fullmatch(r"ray(\[.*\])?([><~].*)?", word):
            yield error(
                part.key,
                f"with {word.rpartition('/')[2]}, nodes that start on other days get other Rays, and cannot join",
                f"pin ray=={launcher}",
            )
        elif pinned and pinned[2] != launcher:
            yield _another_ray(part, pinned[2], launcher)
        elif word.startswith(("google-api-python-client==1.", "boto3==1.4.", "boto3==1.10.")):
            yield warning(part.key, f"{word} is many years old, and the autoscaler depends on it", "drop the pin")
    loose = [
        word for word in arguments if re.fullmatch(r"[A-Za-z][\w-]*(\[.*\])?", word) and not word.startswith("ray")
    ]
    if set(loose) - {"pip", "setuptools", "wheel"} and not {"-r", "-e", "-c"} & set(arguments):
        cause = f"a worker that starts later can get other versions of {', '.join(loose)} than the head"
        yield warning(part.key, cause, "pin the packages")


def defaults(file: RayFile) -> Iterator[Finding]:
    if not file.cloud:
        return
    root, client = file.root, file.cloud.SDK_PACKAGE
    if not root["setup_commands"].is_set and file.provider["type"].text != "external":
        yield warning(
            ("setup_commands",),
            "when this is left out, Ray's default installs a nightly build where `ray` is missing",
            "write it, even as []",
        )
    elif not file.images() and not file.mentions(r"\bray\b(?! (start|stop))|\s-[re]\s"):
        yield warning(
            ("setup_commands",), "nothing installs Ray, so the machine image must hold it", "install a pinned Ray"
        )
    if root["head_setup_commands"].is_set and not file.images() and not file.mentions(client):
        yield warning(
            ("head_setup_commands",),
            f"it replaces the default that installs {client}, which the autoscaler needs",
            "install it",
        )
    if not root["head_start_ray_commands"].is_set:
        yield warning(
            ("head_start_ray_commands",), "when this is left out, the dashboard listens on all interfaces", "write it"
        )
    if root["auth_mode"].text == "disabled":
        yield warning(("auth_mode",), "whoever reaches a port can run code on the cluster", "remove it")


def start_commands(file: RayFile) -> Iterator[Finding]:
    for name, needed, without in [
        ("head_start_ray_commands", "--autoscaling-config", "no worker is ever launched"),
        ("worker_start_ray_commands", "address", "workers cannot find the head"),
    ]:
        items = file.root[name].children()
        starts = [each for each in items if re.search(r"\bray\s+start\b", each.text)]
        if starts and not any(re.search(r"\bray\s+stop\b|\.sh\b", each.text) for each in items):
            yield warning((name,), "with no `ray stop` first, a second `ray up` fails", "add it")
        for start in starts:
            if needed not in start.text and (file.max_workers or needed == "address"):
                yield error(start.key, f"without {needed}, {without}", "add it")
            for flag in (flag for flag in _OLD_FLAGS if flag in start.text):
                yield error(
                    start.key, f"`ray start` no longer has {flag}, and fails", "use --port or --address, or remove it"
                )
            if re.search(r"--dashboard-host[= ]['\"]?0\.0\.0\.0", start.text):
                yield warning(
                    start.key,
                    "the dashboard, which runs code, is open to all that the firewall admits",
                    "remove --dashboard-host; `ray dashboard` tunnels",
                )


def images(file: RayFile) -> Iterator[Finding]:
    docker, named, launcher = file.docker, file.images(), launcher_ray_version()
    if named and not docker["image"].text:
        yield error(
            ("docker",), "with no top-level image, autoscaler v2 fails to set up every worker", "set docker.image"
        )
    if named and not docker["container_name"].text:
        yield error(("docker",), "Ray needs a container_name, or it runs no container", "set one")
    versions = set()
    for part in (each for each in named if not is_placeholder(each.text)):
        own, tag = RAYS_IMAGE.fullmatch(part.text), part.text.rpartition("/")[2].partition(":")[2]
        version = re.match(r"\d+\.\d+\.\d+", tag) if own else None
        versions |= {(version[0], *re.findall(r"py3\d+", tag))} if version else set()
        if own and own[1] == "ray-ml":
            yield error(
                part.key,
                f"{part.text} is no longer built; with its old Ray, workers bill and never join",
                f"use rayproject/ray:{launcher}-py311-gpu and pip",
            )
        elif "@" not in part.text and (not tag or tag.startswith(("latest", "nightly"))):
            yield warning(
                part.key,
                f"the tag of {part.text} moves, so a later worker can get another Ray or Python",
                "name a version",
            )
        elif version and version[0] != launcher:
            yield _another_ray(part, version[0], launcher)
    if len(versions) > 1:
        held = " and ".join(sorted(" ".join(each) for each in versions))
        yield error(
            named[-1].key,
            f"the images hold different Rays or Pythons ({held}), so some workers can never join",
            "use one version",
        )
    elif len({each.text for each in named if not RAYS_IMAGE.fullmatch(each.text)}) > 1 and not file.mentions(
        "check.sh"
    ):
        yield warning(
            named[-1].key,
            "a worker never joins unless all images hold one Ray, and one Python to the patch",
            "build them from one base",
        )
    setup = "\n".join(each.text for each in file.commands(SETUP_LISTS))
    for part in named:
        if re.search(r"\.dkr\.ecr\.|-docker\.pkg\.dev", part.text) and not re.search(
            r"login|configure-docker|credential|docker\.sh", setup
        ):
            yield error(
                part.key,
                f"nothing logs in to {part.text.partition('/')[0]}, so the pull of a private image fails",
                "log in under initialization_commands",
            )


RULES = (each_command, defaults, start_commands, images)
