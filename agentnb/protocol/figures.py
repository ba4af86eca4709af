"""What code drew or showed, as part of its report."""

from dataclasses import dataclass, field

from agentnb.record import Chart, Ending

MOST_FIGURES = 6  # images and charts together
LONGEST_FIGURE = 2**21  # characters of base64
LONGEST_CHARTS = 3_000_000  # characters of JSON, for all of an attempt's charts


@dataclass(frozen=True)
class Drawn:
    images: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # of each figure that cannot be drawn
    more: int = 0  # past MOST_FIGURES
    charts: list[Chart] = field(default_factory=list)
    too_large: int = 0  # charts past LONGEST_CHARTS
    over_max_rows: bool = False  # whether Altair itself would refuse to draw a chart with so many rows
    displays: list[str] = field(default_factory=list)  # the types of other objects with a rich display
    charts_in: list[str] = field(default_factory=list)  # the variables of those that the code did not show
    figures_in: list[str] = field(default_factory=list)
    ending: Ending = ""  # what the code's last expression showed
