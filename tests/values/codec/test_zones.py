import datetime as dt

import pandas as pd
import pendulum
import pytest
from dateutil import tz

from agentnb.values.codec.encoding import Malformed, decode, encode
from agentnb.values.comparing.compare import same

ZONES = [
    pendulum.timezone("Europe/Paris"),
    pendulum.UTC,
    pendulum.FixedTimezone(3600),
    tz.gettz("Asia/Tokyo"),
]


@pytest.mark.parametrize("zone", ZONES, ids=str)
def test_a_value_keeps_the_zone_of_another_library(zone):
    moment = dt.datetime(2022, 10, 30, 2, 30, fold=1, tzinfo=zone)
    assert repr(decode(encode(moment))) == repr(moment)


@pytest.mark.parametrize("zone", [*ZONES[:2], ZONES[3]], ids=str)
def test_a_table_keeps_the_zone_of_another_library(zone):
    table = pd.DataFrame({"t": pd.date_range("2022-10-30", periods=4, freq="h", tz="UTC").tz_convert(zone)})
    back = decode(encode(table))
    assert same(back, table)
    assert type(back.t.dt.tz) is type(table.t.dt.tz)


@pytest.mark.parametrize(
    "value",
    [
        pendulum.datetime(2022, 10, 30, 2, 30, tz="Europe/Paris"),
        pendulum.naive(2022, 1, 2),
        pendulum.date(2022, 1, 2),
        pendulum.time(9, 30),
        pendulum.duration(years=1, months=2, days=17, hours=3, microseconds=5),
        pendulum.duration(days=-9, seconds=-1),
    ],
    ids=repr,
)
def test_pendulums_values_come_back_as_they_were(value):
    back = decode(encode(value))
    assert (back, repr(back)) == (value, repr(value))


@pytest.mark.parametrize("zone", [pendulum.timezone("Asia/Tokyo"), tz.gettz("Asia/Tokyo")], ids=str)
def test_a_zones_name_is_never_taken_for_a_path(zone):
    with pytest.raises(Malformed):
        decode(encode(zone).replace(b"Asia/Tokyo", b"./Iceland/"))
