"""Name the coordinate reference system of whatever has one."""

from typing import Any


def reference_system(value: Any) -> str:
    """Say in which unit its coordinates are, if it is of a kind that has any."""
    if not hasattr(type(value), "crs"):
        return ""
    if not (crs := value.crs):
        return "no CRS"
    code = ":".join(crs.to_authority() or ())
    unit = f", unit {axes[0].unit_name}" if (axes := getattr(crs, "axis_info", None)) else ""
    return f"CRS {' '.join(filter(None, [code, getattr(crs, 'name', '')]))}{unit}"
