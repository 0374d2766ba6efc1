"""Splits text into cells: by Arrow, or by the `csv` module where quotes hide a separator or a quote."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from el_keras.io.cells import Cells
from el_keras.io.files import InputFile
from el_keras.sources.roles import suggests
from el_keras.sources.values import is_number

SAMPLE_ROWS, MAX_TITLE_ROWS = 500, 10
WHOLE_LINE = "\0"  # as a separator; no text holds it
COMMENT = r"^[ \t]*(#+|%+|//)(\s|$)"
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " ", "none": WHOLE_LINE}
_MARKS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=[\r\n])')


def read_delimited(file: InputFile, roles: Sequence[str], known: Collection[str]) -> Cells:
    text, prose = file.text, "text" in roles
    if hint := _EXCEL_HINT.match(text):
        text = text[hint.end() :]
    separator = file.separator or (hint[1] if hint else _separator(file, roles, known))
    separator = "\t" if separator == r"\t" else SEPARATORS.get(separator, separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"A separator is one character, or {', '.join(SEPARATORS)}; received {separator!r}.")
    if prose and separator == " ":
        return split_lines(text, " ", splits=1)
    if '"' not in text or (prose and separator == WHOLE_LINE and file.suffix != ".csv"):
        return split_lines(text, separator, prose=prose)
    if separator in _MARKS and _quotes_only_wrap(text, separator):
        return split_lines(text, separator, prose=prose, unwrap=True)
    try:
        cells = _split_quoted(text, separator, prose)
    except csv.Error as error:
        if separator not in ("\t", WHOLE_LINE) or not _even(
            literal := split_lines(text, separator, prose=prose)
        ):
            raise ValueError(f"{file}, {error}.") from None
    else:
        spanning = np.flatnonzero(["\n" in word for word in cells.words])
        if not spanning.size:
            return cells
        row = np.searchsorted(cells.starts, np.argmax(cells.codes == spanning[0]), "right") - 1
        literal = split_lines(text, separator, prose=prose)
        if separator != "\t" or not _even(literal):
            keyed = literal.widths.min() > 1 and " " not in "".join(literal.texts(0)[1:])
            if keyed and _even(literal) and not file.separator:
                raise ValueError(
                    f"{file}, line {cells.lines[row]}: a quote swallows the next lines, which look like "
                    f"rows. Mend the quote or, if they are one cell, pass --separator {separator!r}."
                )
            cells.notes.append(f"quoted cells run over several lines, first from line {cells.lines[row]}")
            return cells
    literal.notes.append("quotes were kept as part of the cells, since each line is a whole row")
    return literal


def _quotes_only_wrap(text: str, separator: str) -> bool:
    """Whether the text would split alike without its quotes, as where R quotes every name and id."""
    plain = rf'[^"{separator}\r\n]*'
    cell = f'(?:{plain}|"{plain}")'
    whole = pa.scalar(text, pa.large_string())
    return bool(pc.match_substring_regex(whole, rf"^{cell}(?:[{separator}\r\n]{cell})*$").as_py())


def _even(cells: Cells) -> bool:
    """Whether every line was split into the same number of cells, empty ones included."""
    sizes = np.diff(np.r_[cells.starts, len(cells.codes)])
    blank_lines = np.diff(np.r_[cells.lines, cells.last_line + 1]) - 1
    return len(set((sizes - blank_lines).tolist())) == 1 or len(set(cells.widths.tolist())) == 1


def split_lines(
    text: str, separator: str, splits: int | None = None, prose: bool = False, unwrap: bool = False
) -> Cells:
    """Split each line, at most `splits` times, with no regard for quotes; `unwrap` takes them off."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    comment = pc.match_substring_regex(lines, COMMENT).to_numpy(False)
    if prose:  # a text may begin like a comment, so only what stands above a table is one
        comment = np.logical_and.accumulate(comment) & (separator != WHOLE_LINE)
    lines = lines.filter(~comment) if comment.any() else lines
    if separator == " ":
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines), max_splits=splits)
    else:
        rows = pc.split_pattern(lines, separator, max_splits=splits)
    del text, lines
    widths, notes = rows.value_lengths().to_numpy(), comment_notes(np.flatnonzero(comment) + 1)
    flat = pc.ascii_trim(rows.flatten(), '"') if unwrap else rows.flatten()
    del rows
    return Cells.from_arrow(flat, widths, np.flatnonzero(~comment) + 1, notes=notes)


def comment_notes(lines: Sequence[int] | np.ndarray) -> list[str]:
    return [f"skipped {len(lines):,} comment lines, from line {lines[0]}"] if len(lines) else []


def _split_quoted(text: str, separator: str, prose: bool) -> Cells:
    if separator != " " and '" ' in text:  # space after a closing quote is harmless
        text = re.sub(rf'(?<=[^"]") +(?={re.escape(separator)}|\r|$)', "", text, flags=re.M)
    comments: list[int] = []
    cells = Cells.from_rows(_rows(text, separator, prose, comments, strict=True))
    cells.notes.extend(comment_notes(comments))
    return cells


def _rows(
    text: str, separator: str, prose: bool, comments: list[int], strict: bool
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2**30))
    between_rows, start = True, 0

    def lines() -> Iterator[str]:
        nonlocal between_rows, start
        # Bytes, because StringIO would hold four for each character.
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline=""), 1):
            if between_rows:
                if line[0] in "#%/ \t" and not (prose and start) and re.match(COMMENT, line):
                    comments.append(number)
                    continue
                between_rows, start = False, number
            yield line.replace("\t", " ").strip(" \r\n") + "\n" if separator == " " else line

    try:
        for row in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict):
            between_rows = True
            yield start, row or [""]
    except csv.Error as error:
        raise csv.Error(f"line {start}: a quote is not closed where its cell ends ({error})") from None


def overlap(first: Collection[object], second: Collection[object]) -> float:
    """The share of two columns' distinct cells that stand in both, as the ends of edges do."""
    one, other = set(first), set(second)
    return len(one & other) / max(len(one | other), 1)


def _separator(file: InputFile, roles: Sequence[str], known: Collection[str]) -> str:
    """Narrow the separators down by each kind of evidence in turn, the strongest first."""
    head, prose = file.text[:300_000], "text" in roles
    if file.suffix in (".tsv", ".tab") and "\t" in head:
        return "\t"
    samples: dict[str, list[list[str]]] = {}
    for mark in [*(mark for mark in _MARKS + " " if mark in head), WHOLE_LINE]:
        with suppress(csv.Error):
            rows = ([cell.strip() for cell in row] for _, row in _rows(head, mark, False, [], strict=False))
            sample = list(islice(filter(any, rows), SAMPLE_ROWS))
            if sample and (mark == WHOLE_LINE or max(map(len, sample)) > 1):
                samples[mark] = sample

    def share(mark: str, test: Callable[[list[str]], object]) -> float:
        return sum(bool(test(row)) for row in samples[mark]) / len(samples[mark])

    def evenness(mark: str) -> float:
        widths = Counter(len(row) for row in samples[mark] if len(row) > 1)
        return round(max(widths.values(), default=0) / len(samples[mark]), 1)

    def names(mark: str) -> int:
        rows = samples[mark][:MAX_TITLE_ROWS]
        if mark == " ":  # spaces also stand within names and texts
            tabbed = "\t" in samples and share("\t", lambda row: len(row) > 1) > 0.5
            if tabbed or share(mark, lambda row: len(row) > 1) <= 0.5:
                return 0
            rows = [
                row
                for row in rows
                if not set("".join(row)) & set(_MARKS) and len(row) <= (2 if prose else 50)
            ]
        counts = [
            sum(any(suggests(role, cell) for cell in row[:50]) for role in roles)
            + len(file.asked_names & set(map(str.casefold, row)))
            for row in rows
        ]
        return max(
            [count for count in counts if count > 1] + counts[: rows[:1] == samples[mark][:1]], default=0
        )

    def finds_ids(mark: str) -> bool:
        if prose and mark == " ":
            return False
        if "source" not in roles:
            return share(mark, lambda row: row[0] in known) > 0.5
        pairs = [row for row in samples[mark] if len(row) > 1]
        return evenness(mark) > 0.8 and overlap([row[0] for row in pairs], [row[1] for row in pairs]) > 0.3

    def decimal_commas(mark: str) -> bool:
        cells = [cell for row in samples[mark] for cell in row if "," in cell]
        last = mark != " " or share(mark, lambda row: len(row) > 2 and "," not in "".join(row[:2])) == 1
        return mark not in (",", WHOLE_LINE) and bool(cells) and all(map(is_number, cells)) and last

    def splits_rows(mark: str) -> int:
        split = share(mark, lambda row: len(row) > 1)
        if mark == WHOLE_LINE:
            return 1
        if prose and mark == " ":  # a key before each text: its number, or fastText's label
            return 2 * (share(mark, lambda row: re.search(r"\d|^__label__", row[0])) == 1)
        if prose and file.suffix != ".csv":  # in a sentence, a space follows each mark
            keys = {row[0] for row in samples[mark] if " " not in row[0]}
            bare = head.count(mark) - head.count(mark + " ")
            return 3 * (split >= 0.9 and max(len(keys), bare) >= 0.9 * len(samples[mark]))
        return 0 if split < 0.5 else 3 if mark != " " or decimal_commas(mark) else 2

    def stands_alone(mark: str) -> bool:
        return head.count(mark + " ") < head.count(mark)

    def customary(mark: str) -> bool:
        return mark == "\t" or (file.suffix == ".csv" and mark in ",;")

    marks = list(samples) or [WHOLE_LINE]
    for evidence in (names, finds_ids, splits_rows, evenness, decimal_commas, stands_alone, customary):
        if len(marks) > 1:
            merits = [evidence(mark) for mark in marks]
            marks = [mark for mark, merit in zip(marks, merits, strict=True) if merit == max(merits)]
    if len(marks) > 1 and marks[0] != "\t":
        readings = " or ".join(f"at {mark!r} into {samples[mark][0][:4]}" for mark in marks)
        raise ValueError(f"{file}: the first row may be split {readings}. Say which with --separator.")
    return marks[0]
