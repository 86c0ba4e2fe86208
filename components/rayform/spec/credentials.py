"""Recognises credentials in text, so that none is stored in clear or printed."""

import re

_VALUE = r"(?![$<`/~{-]|\.\.?/|[A-Z_]+\b(?![\w/+-])|(?i:true|false|none|null)\b)[^\s\"'$]{6,}"
_SECRET_NAME = (
    r"(?<![a-z0-9])(?<!eos_)(?<!bos_)(?<!pad_)(?<!unk_)(?<!mask_)(?<!sep_)(?<!per_)(?<!stop_)"
    r"(token|secret|(pg)?password|passwd|(api|access|secret|private|auth|license|account)_?key)"
)
_CREDENTIAL = re.compile(
    r"\b(AKIA|ASIA)[A-Z0-9]{16}\b|PRIVATE KEY-----|\bhf_[A-Za-z0-9]{30,}"
    r"|\b(ghp|gho|ghs|github_pat|glpat|xox[bp])[_-][\w-]{20,}"
    r"|\bAIza[\w-]{30,}|\bsk-(proj-|ant-)?[\w-]{32,}|://[^/\s:@]+:(?![$<{])[^/\s@]+@|https?://(?![$<{])[\w-]{24,}@"
    rf"|(?i:[?&](sig|signature|x-amz-signature|x-goog-signature)=|authorization: *(bearer|basic|token) +"
    rf"|{_SECRET_NAME}[\"']?\s*=\s*[\"']?|{_SECRET_NAME}[\"']?: +[\"']?(?=\S*\d)|secret_access_key\s+[\"']?"
    rf"|--(password|token|api-key)[= ][\"']?|docker login.* -p\s*[\"']?|wandb login\s+){_VALUE}"
    rf"|\bcurl\b[^;&|]* (-u|--user) [\"']?[^\s:]+:{_VALUE}"
)
# There the word is the name of a secret, and not its value.
_NAMES_A_SECRET = re.compile(r"--secret(-id|-name)?[= ]\S+")

FIX = "revoke it, list its variable in software.secrets, and run `pulumi config set --secret rayform:NAME`"


def holds_credential(text: str) -> bool:
    return bool(_CREDENTIAL.search(_NAMES_A_SECRET.sub("", text)))


def is_credential(name: str, value: str) -> bool:
    """For a variable."""
    is_amount = re.fullmatch(r"[\d.]{1,9}", value)
    return not is_amount and holds_credential(f"{name}={value}")
