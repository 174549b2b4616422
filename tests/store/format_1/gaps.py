"""The model of the stores in stores.zip. Neither may change."""

import math
import os
import signal
import time

import ucmdist


@ucmdist.model(outputs=["y", "half"])
def gaps(x: int, kind: str = "plain"):
    if log := os.environ.get("CALLS"):
        with open(log, "a") as calls:  # noqa: PTH123
            print(x, kind, file=calls)
    if driver := os.environ.get("DRIVER_TO_KILL"):
        time.sleep(1.5)
        if x == 9:
            os.kill(int(driver), signal.SIGKILL)
    if x == 7:
        raise ValueError("seven")
    if x == 5:
        return {"y": math.nan, "half": math.nan}
    return {"y": 10 * x + len(kind), "half": x / 2 if x % 2 == 0 else math.nan}
