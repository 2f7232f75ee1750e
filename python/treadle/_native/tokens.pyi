"""Models that take and give tokens, under `treadle.compat.ctranslate2`.

Options have CTranslate2's names.
"""

from typing import TypeAlias

from treadle._native import Fields, Options
from treadle._native.arrays import Array
from treadle._watch import Watch

Sequences: TypeAlias = list[list[str]]
TokensOrIds: TypeAlias = list[list[str] | list[int]]
Scores: TypeAlias = list[tuple[list[str], list[float]]]
Totals: TypeAlias = tuple[int, int, float]

def choose_device(name: str, /) -> str: ...
def address(x: Array, /) -> int: ...

class Files:
    def __init__(self, folder: bytes, contents: dict[str, bytes] | None, /) -> None: ...

class Heard: ...

class Model:
    def __init__(
        self, files: Files, kind: str, device: str, compute_type: str, threads: int, /
    ) -> None: ...
    @property
    def number(self) -> int: ...
    def facts(self) -> Fields: ...
    def translate(
        self, sources: Sequences, prefixes: Sequences, options: Options, watch: Watch, /
    ) -> list[Fields]: ...
    def score_pairs(
        self, sources: Sequences, targets: Sequences, options: Options, watch: Watch, /
    ) -> Scores: ...
    def translate_file(
        self, source: bytes, target: bytes | None, output: bytes, options: Options, watch: Watch, /
    ) -> Totals: ...
    def score_file(
        self, source: bytes, target: bytes, output: bytes, options: Options, watch: Watch, /
    ) -> Totals: ...
    def generate(self, prompts: Sequences, options: Options, watch: Watch, /) -> list[Fields]: ...
    def score(self, sequences: Sequences, options: Options, watch: Watch, /) -> Scores: ...
    def forward(
        self, sequences: TokensOrIds, width: int, normalize: bool, watch: Watch, /
    ) -> Array: ...
    def encode(
        self, sequences: TokensOrIds, types: list[list[int]], width: int, watch: Watch, /
    ) -> tuple[Array, Array | None]: ...
    def encode_audio(self, features: Array, watch: Watch, /) -> Array: ...
    def listen(self, features: Array, watch: Watch, /) -> Heard: ...
    def transcribe(
        self, heard: Heard, prompts: TokensOrIds, options: Options, watch: Watch, /
    ) -> list[Fields]: ...
    def detect_language(self, heard: Heard, watch: Watch, /) -> list[list[tuple[str, float]]]: ...
    def align(
        self,
        heard: Heard,
        start: list[int],
        texts: list[list[int]],
        frames: list[int],
        filter_width: int,
        watch: Watch,
        /,
    ) -> list[tuple[list[tuple[int, int]], list[float]]]: ...
