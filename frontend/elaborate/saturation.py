"""`__to_sat<T>(e)`: a conversion that stops at the ends of `T`'s range."""

from xdsl.ir import Attribute, SSAValue

from choreo_dialect.builder import Builder
from choreo_dialect.scalar_table import ROWS
from choreo_dialect.types import BOOL, scalar

from .scalars import common_type, promoted


def saturated(ir: Builder, number: SSAValue, type: Attribute) -> SSAValue:
    """Both types are Choreo's own."""
    number = ir.cast(number, promoted(number.type))
    source, target = scalar(number.type), scalar(type)
    assert source and target
    if type == BOOL:
        return ir.cast(number, type)
    if format := ROWS[target.name].format:
        return _to_float(ir, number, type, format.largest)
    assert target.limits
    if format := ROWS[source.name].format:
        return _float_to_integer(ir, number, type, target.limits, format.precision)
    assert source.limits
    low, high = target.limits
    if low > source.limits[0]:
        number = ir.binary("max", number, ir.constant(low, number.type))
    if high < source.limits[1]:
        number = ir.binary("min", number, ir.constant(high, number.type))
    return ir.cast(number, type)


def _to_float(ir: Builder, number: SSAValue, type: Attribute, largest: float) -> SSAValue:
    """Comparisons, unlike `min` and `max`, let NaN through."""
    source = scalar(number.type)
    assert source
    if source.limits and source.limits[1] <= largest:
        return ir.cast(number, type)
    number = ir.cast(number, common_type(number.type, type) or type)
    for relation, end in (("gt", largest), ("lt", -largest)):
        limit = ir.constant(end, number.type)
        number = ir.choose(ir.compare(relation, number, limit), limit, number)
    return ir.cast(number, type)


def _float_to_integer(
    ir: Builder, number: SSAValue, type: Attribute, limits: tuple[int, int], precision: int
) -> SSAValue:
    low, high = limits
    lost_bits = max(high.bit_length() - precision, 0)
    highest_float = high >> lost_bits << lost_bits
    floor, ceiling, zero = (ir.constant(float(n), number.type) for n in (low, highest_float, 0))
    inside = ir.binary("min", ir.binary("max", number, floor), ceiling)
    if low:  # `max` has made NaN the floor
        inside = ir.choose(ir.compare("eq", number, number), inside, zero)
    result = ir.cast(inside, type)
    if not lost_bits:
        return result
    return ir.choose(ir.compare("gt", number, ceiling), ir.constant(high, type), result)
