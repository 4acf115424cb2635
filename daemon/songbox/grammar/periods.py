"""The minute, the clock hour and the day that a time lies in."""

import time
from datetime import date

HOUR_S = 3600


def minute_start(unix_s: float) -> int:
    return int(unix_s // 60 * 60)


def hour_start(unix_s: float) -> int:
    """The start of the local clock hour, which in some time zones is not the start of an hour in UTC."""
    return int(unix_s) - (int(unix_s) + time.localtime(unix_s).tm_gmtoff) % HOUR_S


def day_start(unix_s: float) -> float:
    return time.mktime(date.fromtimestamp(unix_s).timetuple())


def local_day(unix_s: float) -> int:
    return date.fromtimestamp(unix_s).toordinal()
