"""The `local` section."""

from rayform.spec.target import TargetSettings


class LocalSettings(TargetSettings):
    STORAGE_FORM = (r"(/|~/)[^\0-\x1f]+", "a folder such as ~/results")
    USES_THE_LAUNCHERS_PYTHON = True
