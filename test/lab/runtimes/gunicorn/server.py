"""A request takes CPU, then holds its worker while it waits as if for a database."""

import hashlib
import time
from collections.abc import Callable

WORK_SECONDS = 0.004
WAIT_SECONDS = 0.010


def application(environ: dict[str, object], start_response: Callable[[str, list[tuple[str, str]]], object]) -> list[bytes]:
    if environ["PATH_INFO"] == "/work":
        # CPU time, so that the cost is the same on every machine, and a throttled container takes longer.
        end = time.process_time() + WORK_SECONDS
        while time.process_time() < end:
            hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 100)
        time.sleep(WAIT_SECONDS)
    start_response("200 OK", [("Content-Length", "0")])
    return []
