"""Starts processes as an ordinary user's would be: unable to take real-time priority."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

PR_CAPBSET_DROP, CAP_SYS_NICE = 24, 23


def without_rights(start):
    """Returns what `start` does. It runs on a thread of its own, as a thread never regains a capability."""

    import resource  # which Windows lacks

    def drop_and_start():
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_SYS_NICE, 0, 0, 0)  # refused if this is not root anyway
        return start()

    limits = resource.getrlimit(resource.RLIMIT_RTPRIO)
    resource.setrlimit(resource.RLIMIT_RTPRIO, (0, limits[1]))
    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(drop_and_start).result()
    finally:
        resource.setrlimit(resource.RLIMIT_RTPRIO, limits)
