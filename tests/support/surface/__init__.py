"""Lists what Treadle makes public, one fact a line, for tests/python/test_public_surface.py.

A fact is worded so that what leaves users' code working, such as a new keyword or flag, mostly adds
a line, and what breaks it removes one.
"""


def differences(recorded: list[str], found: list[str]) -> str:
    """Empty if both hold the same facts."""
    groups = {
        "Gone or changed, which breaks what users rely on:": ("-", set(recorded) - set(found)),
        "Public but not recorded; hide it, or keep it for ever:": ("+", set(found) - set(recorded)),
    }
    return "".join(
        f"{title}\n" + "".join(f"{sign} {fact}\n" for fact in sorted(facts))
        for title, (sign, facts) in groups.items()
        if facts
    )
