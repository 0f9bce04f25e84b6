"""A quick refusal of what cannot fit in memory."""

import os


def require_memory(size: float, what: str) -> None:
    """Refuse `size` bytes if they exceed the machine's memory (64 GB where that is unknown)."""
    has_sysconf = hasattr(os, "sysconf")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if has_sysconf else 64e9
    if size > memory:
        raise ValueError(
            f"{what} would need {size / 1e9:.3g} GB; the memory is {memory / 1e9:.3g} GB"
        )
