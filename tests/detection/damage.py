"""Seeded damage to a file's bytes."""

import re

_WORDS = [
    *b"nan inf -inf NaN Infinity 1e999 1e308 -1 0 0.5 1e-320 12345 99999999999999999999".split(),
    *b'null true [] {} "" x'.split(),
    *(b"", b'"', b",", b";", b"\t", b" ", b"\n", b"\r", b"\0", b"#", b"\xff", b"<a>", b"9" * 5000),
    *(text.encode() for text in "²٣\x85\u2028\x0c\ufeff"),
]


def damaged(content, random):
    """One to three changes: to a word, a byte, a span or the length."""
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(content))
        end, new = start + random.choice([0, 1, 1, 8, 60]), random.choice(_WORDS)
        kind, words = random.random(), list(re.finditer(rb"[\w.]+", content))
        if kind < 0.55 and words:
            start, end = random.choice(words).span()
        elif kind < 0.75:
            end, new = start + 1, random.randbytes(1)
        elif kind < 0.85:
            end, new = start, content[start:end]
        elif kind < 0.9:
            end, new = len(content), b""
        content = content[:start] + new + content[end:]
    return content
