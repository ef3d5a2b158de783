"""Templates: their parameters, the instances that the C++ names, and the C++ dispatcher."""

import re
from collections.abc import Iterator, Sequence

from choreo_dialect.diagnostics import Location, Note

from . import syntax
from .declared_names import assigned_names
from .host_constants import HostConstants, holds, integer_type
from .instance_names import instance_name
from .source import ReadError, encode
from .substitution import Arguments, substituted

MOST_INSTANCES = 256
_PARAMETER = re.compile(r"\s*([\w: ]+?)\s+(\w+)\s*(?:=(.*))?", re.S)


def read_parameters(
    text: str, at: Location, constants: HostConstants
) -> tuple[syntax.TemplateParameter, ...]:
    """Parse the parameter list, which is the `text` between the angle brackets."""
    parameters: dict[str, syntax.TemplateParameter] = {}
    for part in text.split(","):
        found = _PARAMETER.fullmatch(part)
        type = found and ("" if found[1] in ("typename", "class") else integer_type(found[1]))
        if not found or type is None:
            message = (
                f"a template parameter is written 'typename T' or 'int N', not '{part.strip()}'"
            )
            raise ReadError(at, message, code="unsupported")
        if found[2] in parameters:
            raise ReadError(at, f"there are two parameters '{found[2]}'", code="redefinition")
        parameter = syntax.TemplateParameter(found[2], type, None)
        default = found[3] and _argument(parameter, found[3], constants)
        if found[3] and not default:
            message = f"the default of '{parameter.name}' must be {parameter.wanted}"
            raise ReadError(at, message, code="invalid-value")
        parameters[parameter.name] = parameter._replace(default=default or None)
    return tuple(parameters.values())


def require_unassigned_parameters(template: syntax.Function) -> None:
    parameters = {parameter.name for parameter in template.template}
    for name in (name for name in assigned_names(template) if name.text in parameters):
        message = f"`{name.text}` is a template parameter, and cannot be declared or assigned"
        raise ReadError(name.at, message, code="redefinition")


def _argument(
    parameter: syntax.TemplateParameter,
    text: str,
    constants: HostConstants,
    scope: tuple[str, ...] | None = None,
) -> str | syntax.Integer | None:
    if not parameter.type:
        return constants.element_type(text, scope)
    value = constants.integer(text, scope)
    return None if value is None else syntax.Integer(value, parameter.type)


def named_instances(
    template: syntax.Function, code: str, constants: HostConstants
) -> Iterator[tuple[Arguments | None, str]]:
    """The arguments of each `name<..>` in the C++, if they are plain, and how they are written."""
    for written in dict.fromkeys(re.findall(rf"\b{template.name.text}\s*<([^<>;{{}}]*)>", code)):
        texts: list[str] = written.split(",") if written.strip() else []
        values = {
            parameter.name: _argument(parameter, texts[n], constants, template.namespaces)
            if n < len(texts)
            else parameter.default
            for n, parameter in enumerate(template.template)
        }
        arguments = {name: value for name, value in values.items() if value}
        yield arguments if len(texts) <= len(values) == len(arguments) else None, written
    defaults = {each.name: each.default for each in template.template if each.default}
    if len(defaults) == len(template.template) and re.search(rf"\b{template.name.text}\s*\(", code):
        yield defaults, ""


def _plain_values(arguments: Arguments) -> list[str | int]:
    return [value if isinstance(value, str) else value.value for value in arguments.values()]


def instantiate(
    template: syntax.Function, named: Sequence[tuple[Arguments, Location]]
) -> Iterator[syntax.HostText | syntax.Function]:
    """A function for each instance, and a C++ template of the original name that calls them."""
    name, instances = template.name.text, dict[str, Arguments]()
    for arguments, at in named:
        values = _plain_values(arguments)
        if instances.setdefault(symbol := instance_name(name, values), arguments) is not arguments:
            continue
        if len(instances) > MOST_INSTANCES:
            raise ReadError(at, f"a template has at most {MOST_INSTANCES} instances", code="limit")
        note = Note(at, f"in `{name}<{', '.join(map(str, values))}>`")
        instance = substituted(template, arguments, (note,))
        instance.name.text, instance.template = symbol, ()
        yield from (syntax.HostText(template.at, b"[[maybe_unused]] static "), instance)
    yield syntax.HostText(template.at, encode(_dispatcher(template, instances)))


def _dispatcher(template: syntax.Function, instances: dict[str, Arguments]) -> str:
    """The C++ dispatcher. Types get defaults, so relying on deduction hits its static_assert."""

    def declared(parameter: syntax.TemplateParameter) -> str:
        name, type, default = parameter
        if not type:
            return f"class {name} = {f'::choreo::{default}' if default else 'void'}"
        value = f" = {default.value}" if isinstance(default, syntax.Integer) else ""
        return f"{type if type == 'bool' else '::choreo::' + type} {name}{value}"

    name = template.name.text
    choices = (
        f"if constexpr ({' && '.join(map(holds, arguments, arguments.values()))}) "
        f"return {symbol}(static_cast<co_Types&&>(co_values)...); else "
        for symbol, arguments in instances.items()
    )
    spelled = f"{name}<{', '.join(parameter.name for parameter in template.template)}>"
    message = (
        f"Choreo has not built this instance of {spelled}. Name it in the .co file with plain "
        f"arguments: in the call, or as CHOREO_INSTANCE({name}<..>);"
    )
    return (
        f"template <{', '.join(map(declared, template.template))}, class... co_Types> "
        f"static auto {name}([[maybe_unused]] co_Types&&... co_values) {{ {''.join(choices)}"
        f'static_assert(sizeof...(co_Types) == size_t(-1), "{message}"); }}\n'
    )
