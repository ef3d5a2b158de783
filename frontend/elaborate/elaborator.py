"""Puts the parts together, and builds one function with them."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.builtin import StringAttr

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.base import flag, region_with
from choreo_dialect.provenance import location_attribute

from .. import syntax
from .calls import Calls
from .context import Context
from .declarations import Declarations
from .edges import Edges
from .elementwise import Elementwise
from .events import Events
from .expressions import Expressions
from .fragments import Fragments
from .functions import Functions
from .groups import Groups
from .helpers import Helpers, reachable_helpers
from .inference import Inference
from .loops import Loops
from .partial_sums import check_partial_sums
from .printing import Printing
from .products import Products
from .regions import Regions
from .scalars import Scalars
from .scales import Scales
from .shapes import Shapes
from .sparsity import Sparsity
from .statements import Statements
from .symbols import SymbolTable
from .transfers import Transfers, swapped_names
from .views import Views

_MOST_ATTEMPTS = 12


def build_function(
    node: syntax.Function,
    file: syntax.File,
    choreo_functions: Mapping[str, set[str]],
    diagnostics: Diagnostics,
    *,
    partial_copies: bool = False,
    typed_calls: bool = False,
) -> SymbolTable:
    """`choreo_functions` has the file's Choreo functions, each with the C++ scopes around it."""
    inference, attempts = Inference(), 0
    while True:
        function = _empty_function(node)
        context = Context(
            function,
            file,
            choreo_functions,
            inference,
            partial_copies=partial_copies,
            typed_calls=typed_calls,
        )
        _build(context, node)
        if inference.end_attempt():
            break
        if (attempts := attempts + 1) == _MOST_ATTEMPTS:
            message = "the shapes of this function's futures and accumulators do not settle"
            context.errors.error(node.name, "limit", message)
            break
    symbols = list(context.names.symbols.values())
    diagnostics.ranges |= {symbol.at: symbol.declaration for symbol in symbols}
    diagnostics.ranges |= {at: located.range for at, located in context.located.items()}
    context.errors.send_to(diagnostics)
    return SymbolTable(node, context.ir.function, symbols, context.meaning)


def _empty_function(node: syntax.Function) -> ops.FuncOp:
    function = ops.FuncOp.create(regions=[region_with()], location=location_attribute(node.at))
    function.sym_name = StringAttr(node.name.text)
    function.prototype = flag(node.body is None)
    return function


def _build(context: Context, node: syntax.Function) -> None:
    scalars = Scalars(context)
    shapes = Shapes(context, scalars)
    views = Views(context, scalars, shapes)
    calls = Calls(context, scalars, shapes, views, node)
    expressions = Expressions(context, scalars, shapes, views, calls)
    declarations = Declarations(context, scalars, shapes, expressions)
    events = Events(context, scalars)
    reached = (node, *reachable_helpers(node, context.file))
    swapped = frozenset(name for function in reached for name in swapped_names(function))
    edges = Edges(context, scalars, views)
    transfers = Transfers(context, scalars, shapes, views, declarations, events, edges, swapped)
    groups = Groups(context)
    fragments = Fragments(context, scalars, shapes, views, transfers, groups)
    scales = Scales(context, scalars, views, groups, fragments)
    sparsity = Sparsity(context, views, fragments)
    products = Products(context, scalars, transfers, groups, fragments, scales, sparsity)
    loops = Loops(context, scalars, shapes)
    elementwise = Elementwise(context, scalars, shapes, groups, fragments, loops)
    regions = Regions(context, scalars, shapes, loops)
    functions = Functions(context, scalars, shapes, views, expressions, declarations, node)
    helpers = Helpers(context, scalars, shapes, views, expressions, declarations)
    printing = Printing(context, scalars, shapes, views)
    statements = Statements(
        context,
        *(scalars, printing, calls, declarations, transfers, events),
        *(fragments, products, elementwise, loops, regions, functions, helpers),
    )
    context.value, context.body = expressions.value, statements.body
    context.expanded = helpers.value
    functions.build()
    context.names.report_shadowing()
    groups.finish()
    check_partial_sums(context)
    if not context.has_errors:
        scales.finish()
