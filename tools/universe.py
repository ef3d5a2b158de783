"""Makes the dialect and its passes available to every xDSL tool, as an `xdsl.universe` plug-in."""

from xdsl.ir import Dialect
from xdsl.universe import Universe

from ..passes.registry import PASSES


def _dialect() -> Dialect:
    from choreo_dialect.ops import Choreo

    return Choreo


UNIVERSE = Universe(all_dialects={"choreo": _dialect}, all_passes=PASSES)
