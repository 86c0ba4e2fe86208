"""Just enough of the shell to tell what a set-up command does."""

import re
import shlex

_CREDENTIAL = re.compile(
    r"\b(AKIA|ASIA)[A-Z0-9]{16}\b|PRIVATE KEY-----|\b(hf|ghp|gho|github_pat|glpat|xox[bp])[_-][\w-]{20,}"
    r"|\bAIza[\w-]{30,}|://[^/\s:@]+:(?![$<])[^/\s@]+@"
    r"|(?i:(secret(_access)?_key|api_?key|password|passwd|_token|secret)[\"']?\s*[=:]\s*[\"']?|secret_access_key\s+[\"']?"
    r"|--(password|token)[= ][\"']?|docker login.* -p\s*[\"']?|wandb login\s+)"
    r"(?![$<`/~-]|[A-Z_]+\b(?![\w/+]))[^\s\"'$]{6,}"
)


def holds_credential(text: str) -> bool:
    return bool(_CREDENTIAL.search(text))


def simple_commands(text: str) -> list[list[str]] | None:
    """The words of each command in a chain of && and ;. Other operators stay as words. None if it does not parse."""
    lexer = shlex.shlex(text.replace("\\\n", " ").replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word in ("&&", ";"):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:
        return None
    return [words for words in commands if words]


def pip_arguments(words: list[str]) -> list[str] | None:
    """What follows `pip install`, however pip is called."""
    found = re.match(r"(sudo )?(\S*python[\d.]* -m |uv )?\S*pip[\d.]* install( |$)", " ".join(words))
    return words[len(found[0].split()) :] if found else None


def lasts_one_shell(words: list[str]) -> bool:
    if words[:2] in (["conda", "activate"], ["source", "activate"]):
        return True
    is_activation = words[0] in ("source", ".") and words[-1].endswith(("activate", "bashrc", "conda.sh"))
    return is_activation or words[0] in ("export", "cd", "ulimit", "umask", "alias")
