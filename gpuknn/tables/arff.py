"""Weka's ARFF and KEEL's dialect of it: declarations, and then rows of CSV.

Arrow reads the rows. The declarations are read here, as no library takes them all: `scipy.io.arff`
refuses string attributes and values beyond ASCII, liac-arff refuses dates, and both refuse KEEL's
ranges and `@outputs`.
"""

import re

from .delimited import DelimitedSource
from .headers import Row
from .numbers import NumberReader
from .splitting import Grid
from .words import fold

_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(\{)?""")
_OUTPUT = re.compile(r"(?i)@outputs?\s+([^,]+)$")
_COMMENT = re.compile(r"(?<![^\r\n])[ \t]*%[^\r\n]*")
_QUOTED = re.compile(r"""(?<![^,\r\n])[ \t]*(['"])((?:\\.|(?!\1)[^\\\r\n])*)\1[ \t]*""")
_SPARSE_ROW = re.compile(r"(?<![^\r\n])[ \t]*\{")


def is_arff(lines: list[str]) -> bool:
    """`lines` are the first that are neither empty nor comments."""
    return bool(lines and re.match(r"(?i)\s*@(relation|attribute)\s", lines[0]))


class ArffSource(DelimitedSource):
    def _read_header(self, expected: set[str]) -> None:
        with self._open() as file:
            for number, line in enumerate(map(str.strip, file)):
                if found := _ATTRIBUTE.match(line):
                    self.names.append((found[1] or found[2] or found[3] or "").strip())
                    if found[4]:
                        self.nominal.add(self.names[-1])
                elif found := _OUTPUT.match(line):
                    self.label = found[1].strip("'\" ")
                elif fold(line) == "@data" and self.names:
                    self._first_row, self._lines_to_skip = Row(self.names, number), number + 1
                    break
            else:
                raise ValueError(f"{self.title} needs lines of @attribute, and then @data.")
        self._separator, self._n_named, self._has_blank_cells = ",", len(self.names), False

    def _number_reader(self) -> NumberReader:
        return NumberReader(gaps=self.dialect.gaps)

    def _split(self, text: str) -> tuple[list[Grid], int]:
        if "{" in text and _SPARSE_ROW.search(text):
            raise ValueError(f"{self.title} has sparse rows. Save it as dense ARFF or as LIBSVM.")
        return super()._split(_QUOTED.sub(_as_csv, text) if "'" in text or "\\" in text else text)

    def _cleaned(self, text: str) -> str:
        return (_COMMENT.sub("", text) if "%" in text else text).replace("<null>", "?")


def _as_csv(quoted: re.Match[str]) -> str:
    return '"' + re.sub(r"""\\([\\'"%])""", r"\1", quoted[2]).replace('"', '""') + '"'
