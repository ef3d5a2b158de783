"""Each op's `fold`, as a pattern of xDSL's `canonicalize`."""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from .builder import Builder
from .ops import FuncOp, PureOp
from .traversal import enclosing


class Fold(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not (isinstance(op, PureOp) and enclosing(op, FuncOp)):
            return
        if (folded := op.fold(Builder.around(op))) is not None:
            rewriter.replace_all_uses_with(op.results[0], folded)
            rewriter.erase(op)
