"""Assembly formats. They are compiled when IR is first printed or parsed, which few runs do."""

import re
from dataclasses import replace
from functools import cache

from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    CustomDirective,
    FormatProgram,
    ParsingState,
    PrintingState,
    TypeDirective,
    VariableDirective,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from .base import defined_value


@irdl_custom_directive
class OperandTypes(CustomDirective):
    """Operand types go unwritten: without branches, every value is defined above its uses."""

    types: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        variable = self.types.inner
        assert isinstance(variable, VariableDirective)
        operands = state.operands[variable.index] or ()
        state.operand_types[variable.index] = [defined_value(parser, o).type for o in operands]

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        pass


@cache
def compiled_format(kind: type[IRDLOperation], syntax: str) -> FormatProgram:
    definition = replace(
        kind.get_irdl_definition(), custom_directives={"OperandTypes": OperandTypes}
    )
    spaced = re.sub(r"(?<=\w`) `\[`", " ` ` `[`", syntax)  # `at [%i]`, not `at[%i]`
    types = "".join(f" custom<OperandTypes>(type(${name}))" for name, _ in definition.operands)
    return FormatProgram.from_str(spaced + types, definition)
