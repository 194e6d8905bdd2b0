"""tensorboardX's writer, imported without torch, which would add a second to start-up.

tensorboardX uses torch only for a type hint, and tolerates an ImportError.
"""

import sys

_block_torch = "torch" not in sys.modules
if _block_torch:
    sys.modules["torch"] = None  # type: ignore[assignment]  # Makes its import fail.
try:
    from tensorboardX import SummaryWriter
finally:
    if _block_torch:
        del sys.modules["torch"]

__all__ = ["SummaryWriter"]
