"""The kernels that are measured. Each module here defines a `FAMILY`, which becomes a table."""

from importlib import import_module
from pkgutil import iter_modules

from ..suite import Family

FAMILIES: tuple[Family, ...] = tuple(
    import_module(f"{__name__}.{module.name}").FAMILY for module in iter_modules(__path__)
)
KERNELS = {kernel.name: kernel for family in FAMILIES for kernel in family.kernels}
