"""Awkward strings for tokenizers. Libraries differ on characters added after Unicode 8."""

import functools
import random
import re
import subprocess
from collections.abc import Sequence

FRAGMENTS = [
    *(" ", " ", "  ", "\t", "\n", "\r\n", "\n\n", "\u00a0", "\u3000", "\u200b", "\u2581", "\0"),
    *("the", "The", "house", "wonderful", "unaffable", "it's", "DON'T", " n't", " 's", " ' ", "##"),
    *(".", " .", ",", " ?", "...", "-", "_", "$", "<", "3", "2024", "1,000.5", "\u00bd", "\u0663"),
    *("e\u0301", "\u00e9", "\u0323\u0307", "\u0130", "\u039f\u03a3", "\u00df", "\ufb01", "\ufffd"),
    *("\u4e2d\u6587", "\uff76\uff9e", "\ud55c", "\u1112\u1161\u11ab", "\u0915\u094d\u0937\u093f"),
    *("\U0001f600", "\U0001f468\u200d\U0001f469", "\U0001f1e9\U0001f1ea", "\u2764\ufe0f"),
]


@functools.cache
def assigned_characters() -> str:
    """Asks Perl, whose tables, unlike Python's, give each character's age."""
    script = r'print "$_ " for grep { chr =~ /\p{In=8.0}(?<![\p{Cn}\p{Cs}\p{Co}])/ } 0 .. 0xEFFFF'
    codes = subprocess.run(["perl", "-e", script], check=True, capture_output=True).stdout.split()
    # Private-use characters are all treated alike, so one stands for them.
    return "".join(chr(int(code)) for code in codes) + "\ue000"


def every_character(step: int = 1) -> list[str]:
    """Texts that hold each character, or each `step`th, alone and between letters."""
    words = [f"{one} a{one}b" for one in assigned_characters()[::step]]
    return [" ".join(words[start : start + 20]) for start in range(0, len(words), 20)]


def generated_strings(count: int, words: Sequence[str] = ()) -> list[str]:
    """Seeded mixtures of tricky fragments, `words`, and runs of characters from one script."""
    generator = random.Random(0)
    characters = assigned_characters()
    # Ideographs and Hangul syllables would otherwise crowd out every other script.
    varied = re.sub(r"[\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0002ffff]", "", characters)

    def fragment() -> str:
        if generator.random() < 0.6:
            return generator.choice([*FRAGMENTS, *words])
        pool = characters if generator.random() < 0.1 else varied
        start = generator.randrange(len(pool))
        return "".join(generator.choices(pool[start : start + 64], k=generator.randint(1, 4)))

    return ["".join(fragment() for _ in range(index % 16)) for index in range(count)]
