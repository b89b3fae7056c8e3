"""The constants that hwconfig froze for itself, for applications that have no build step."""

try:
    from ._hwconfig import *  # noqa: F403
except ModuleNotFoundError:
    raise ImportError(
        "hwconfig is not frozen: this is a checkout that was never installed.\n"
        "  Run: pip install -e ."
    ) from None
