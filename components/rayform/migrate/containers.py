"""A Ray file's container images and Docker options, in a spec."""

import re

from rayform.core.machines import shm_size_mib
from rayform.core.versions import DEFAULT_PYTHON, WITH_WHEELS, newest_ray
from rayform.migrate.commands import variables
from rayform.migrate.commands.node import Item, Node
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import Part, is_placeholder
from rayform.migrate.rules_software import RAYS_IMAGE
from rayform.migrate.versions import HINTED, IMPLIED, ImpliedVersions
from rayform.spec.credentials import holds_credential, is_credential

_OWN_OPTIONS = ("--ulimit nofile", "--ulimit=nofile", "--gpus", "--runtime", "--net=host", "--network=host", "--rm")
_PYTHON_OF_RAYS_IMAGES = "3.10"
"""Where the tag names none."""


def home_in(image: str) -> str:
    return "/home/ray" if RAYS_IMAGE.fullmatch(image) else ""


def note_versions(part: Part, versions: ImpliedVersions) -> None:
    own, name = RAYS_IMAGE.fullmatch(part.text), part.text.rpartition("/")[2]
    if ray := re.match(r"(\d+\.\d+\.\d+)", own[2] or "") if own else re.search(r"ray[:_-]?v?(2\.\d+\.\d+)", name):
        versions.ray(f"=={ray[1]}", part, IMPLIED)
    if python := re.search(r"(?:py|python)[:-]?(3\.?\d\d?)(?!\d)", name):
        versions.python(python[1], part, IMPLIED)
    elif own and ray and newest_ray(f"=={ray[1]}", WITH_WHEELS[_PYTHON_OF_RAYS_IMAGES]):
        versions.python(_PYTHON_OF_RAYS_IMAGES, part, HINTED)


def image_for(part: Part, python: str | None, ray: str, has_gpus: bool, node: Node) -> str:
    notes: ImportNotes = node.notes
    notes.take(part)
    if not (own := RAYS_IMAGE.fullmatch(part.text)):
        if not node.versions.knows_ray and not node.installs_ray and not is_placeholder(part.text):
            fix = "set software.ray to its version, which must be 2.52 or newer, or rebuild the image"
            notes.todo(part, f"which Ray {part.text} holds is not known; {fix}")
        elif node.versions.knows_ray:
            notes.remark(part, f"kept; it must hold Ray {ray}, or no Ray at all")
        return part.text
    tag, repository = own[2] or "", own[1].replace("-ml", "")
    # ray-ml's images had CUDA unless their tag said otherwise.
    usual = (
        "-cu128"
        if repository == "ray-llm"
        else "-gpu"
        if has_gpus and own[1] == "ray-ml" and "cpu" not in tag
        else "-cpu"
    )
    platform = re.search(r"-(gpu|cu\d+)", f"-{tag}")
    name = f"rayproject/{repository}:{ray}-py{(python or DEFAULT_PYTHON).replace('.', '')}"
    pinned = name + (platform[0] if platform else usual)
    if own[1] == "ray-ml":
        libraries = "such as ray[data,train,tune,serve,rllib], torch, tensorflow, xgboost, pandas and scikit-learn"
        notes.todo(
            part, f"ray-ml is no longer built; add the libraries that you used from it to software.pip, {libraries}"
        )
    elif own[1] != "ray" and not tag.startswith(ray):
        notes.todo(part, f"{part.text} became {pinned}; check that it has the libraries and models that you serve")
    if pinned != part.text:
        notes.remark(part, f"became {pinned}, so that all nodes have one Ray and one Python")
    return pinned


def add_run_options(options: Part, node: Node) -> None:
    notes, software = node.notes, node.software
    for option in options.children():
        # The machine's shell expanded them.
        text = variables.expanded(option.text, f"/home/{node.user}", {"USER": node.user, "PWD": f"/home/{node.user}"})
        variable = re.fullmatch(r"(?:-e|--env)[ =]['\"]?(\w+)(?:=['\"]?(.*?))?['\"]?", text)
        size, machine = shm_size_mib([text]), node.machine
        is_too_small = size and machine and size < machine.shared_memory_mib(software.object_store_gb)
        notes.take(option)
        if text.startswith(_OWN_OPTIONS) or (is_too_small and len(text.split()) <= 2):
            notes.drop(option, "rayform sets it")
        elif variable and is_credential(variable[1], variable[2] if "$" not in (variable[2] or "$") else "a-value"):
            variables.to_secret(variable[1], Item(option, is_on_the_host=False), node)
        elif holds_credential(text):
            notes.todo(option, "a Docker option was left out, as it holds a credential; use software.secrets")
        else:
            software.run_options.append(text)
            if re.search(r"[$`]", text) or (variable and variable[2] is None):
                notes.todo(
                    option, "a Docker option takes a value from the shell, which a spec does not; write it in full"
                )
