"""Names runs. This is apart from the rest of the record, since pytest needs it at every start."""

import os
import time


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"
