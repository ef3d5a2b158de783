"""The symbol of a template's instance. Python needs it without the rest of the frontend."""

from collections.abc import Iterable


def instance_name(template: str, arguments: Iterable[str | int]) -> str:
    return "_".join((template, "of", *(str(each).replace("-", "minus") for each in arguments)))
