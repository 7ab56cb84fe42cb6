"""The C preprocessor, for source that is meant for a certain device.

Only the device's compiler knows its predefined macros. Where a condition uses one, the compiler is
asked for its value. Elsewhere such a macro is left for the driver to expand.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from clarion._core.errors import BuildError
from clarion._opencl_c import conditions
from clarion._opencl_c.files import UNNAMED, Options, SourceFile, read_source
from clarion._opencl_c.limits import MAX_INCLUDE_DEPTH, MAX_INCLUDES, MAX_SOURCE_SIZE, LimitError
from clarion._opencl_c.macros import Expander, parse_definition
from clarion._opencl_c.tokens import Lexer, Line, Token, closing, source_error, spelled

Answers: TypeAlias = Mapping[str, str | None]
Ask: TypeAlias = Callable[[Collection[str]], Answers]
"""Gives what the device expands each name or ``__has_...(x)`` to, or None if it is no macro."""

_ALWAYS_DEFINED = ("__LINE__", "__FILE__", "__COUNTER__", "__has_include")
_FILE_LABEL = re.compile(r"clarion-file-(\d+)")
_LINE_MARK = re.compile(r'\s*#\s*(?:line)?\s*(\d+)\s*(?:"(.*?)")?')
# NVIDIA's compiler ignores #line in its messages.
_UNMARKED = re.compile(r"<kernel>:(\d+)")
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:if|ifdef|ifndef|elif)\b(.*)", re.MULTILINE)


@dataclass
class Preprocessed:
    tokens: list[Token]
    """Empty unless expansion was asked for."""
    flat: str
    """The text with its includes in place and nothing expanded, which keeps every column."""
    files: list[str]
    """In ``flat`` a file is named by its number here, since drivers mangle unusual paths."""

    def located(self, tokens: Sequence[Token]) -> str:
        """Return source for these tokens that keeps their lines, and their columns if it can."""
        lines, line, place = [], "", None
        for kind, text, _, (file, row, column, _), *_ in tokens:
            if (file, row) != place or kind == "directive":
                self.files += [file] * (file not in self.files)
                lines += [line, f'#line {row} "clarion-file-{self.files.index(file)}"']
                line, place = "", None if kind == "directive" else (file, row)
            line = f"{line} " * bool(line)
            line = line.ljust(column - 1) + text
        return "\n".join([*lines, line, ""])

    def blamed(self, error: BuildError, built: str) -> BuildError:
        """Rewrite a driver's error for the text ``built`` to name the user's files and lines."""
        lines = built.split("\n")

        def marked(match: re.Match[str]) -> str:
            shift, name = 0, match[0].partition(":")[0]
            for number, line in enumerate(lines[: int(match[1])], 1):
                if mark := _LINE_MARK.match(line):
                    shift, name = int(mark[1]) - number - 1, mark[2] or name
            return f"{name}:{int(match[1]) + shift}"

        def named(text: str) -> str:
            return _FILE_LABEL.sub(lambda x: self.files[int(x[1])], _UNMARKED.sub(marked, text))

        error.log, error.args = named(error.log), (named(str(error)),)
        return error


def preprocess(
    source: SourceFile, options: Options, ask: Ask, headers: Mapping[str, str], expand: bool
) -> Preprocessed:
    """Resolve includes, and with ``expand`` macros too. ``headers`` are built-in files, by name.

    A pass treats each device macro that it has not asked about as undefined. If there were any,
    the device is asked and the pass is repeated.
    """
    if not expand and not re.search(r"\binclude\b", source.text):
        lines = [*options.directives, '#line 1 "clarion-file-0"', source.text, ""]
        return Preprocessed([], "\n".join(lines), [source.name])
    answers: dict[str, str | None] = {}
    while True:
        attempt = _Preprocessor(options, answers, headers)
        try:
            result = attempt.run(source, expand)
            if not attempt.unanswered:
                return result
        except LimitError:
            raise
        except BuildError:
            # The error may come from a device macro that was wrongly taken to be undefined.
            if not attempt.unanswered:
                raise
        # Asking costs a compile, so also ask about the names in conditions that were skipped.
        answers |= ask(sorted((attempt.unanswered | attempt.mentioned) - answers.keys()))


def check_expansion(read: Preprocessed) -> None:
    """Raise if the macros that the driver will expand exceed the limits. Drivers have no limits.

    To save a compile, this assumes that the device defines no macros. Other errors may follow from
    that assumption, so they are ignored.
    """
    try:
        _Preprocessor(Options(), {}, {}).run(SourceFile(UNNAMED, read.flat), expand=True)
    except LimitError as error:
        raise read.blamed(error, read.flat) from None
    except BuildError:
        pass


@dataclass
class _Branch:
    opening: Token
    is_active: bool
    is_settled: bool
    """No later branch of this ``#if`` can be taken."""


class _Preprocessor:
    def __init__(self, options: Options, answers: Answers, headers: Mapping[str, str]) -> None:
        self._options, self._answers, self._headers = options, answers, headers
        self._expander = Expander()
        self._undefined: set[str] = set()
        self._included_once: set[str] = set()
        self._flat: list[str] = []
        self._files: list[str] = []
        self._size = self._includes = 0
        self.unanswered: set[str] = set()
        self.mentioned: set[str] = set()

    def run(self, source: SourceFile, expand: bool) -> Preprocessed:
        def everything() -> Iterator[Token]:
            yield from self._read(SourceFile("<options>", "\n".join(self._options.directives)), 0)
            yield from self._read(source, 0)

        self._size = len(source.text)
        try:
            tokens = list(self._expander.expand(everything()) if expand else everything())
            tokens = self._with_pragma_operators(tokens) if expand else []
        except RecursionError:
            raise LimitError(f"{source.name}: macros or conditions nest too deeply") from None
        return Preprocessed(tokens, "\n".join([*self._flat, ""]), self._files)

    def _read(self, source: SourceFile, depth: int) -> Iterator[Token]:
        lexer = Lexer(*source)
        branches: list[_Branch] = []
        for condition in _CONDITION.findall(source.text):
            self.mentioned.update(set(re.findall(r"\b[A-Za-z_]\w*", condition)) - {"defined"})
        self._mark(1, source.name)
        for line in lexer.lines():
            tokens, is_active = line.tokens, not branches or branches[-1].is_active
            self._flat += lexer.physical[line.start : line.stop]
            if not tokens or tokens[0].text != "#":
                yield from tokens if is_active else ()
            elif len(tokens) > 1 and not self._branch(tokens[1], tokens[2:], branches, source):
                yield from self._run_directive(line, lexer, source, depth) if is_active else ()
        if branches:
            raise source_error(branches[-1].opening.location, "this condition has no #endif")

    def _mark(self, line: int, name: str) -> None:
        if name not in self._files:
            self._files.append(name)
        self._flat.append(f'#line {line} "clarion-file-{self._files.index(name)}"')

    def _branch(
        self, name: Token, rest: list[Token], branches: list[_Branch], source: SourceFile
    ) -> bool:
        """Handle a conditional directive. Return False for any other directive."""
        if name.text in ("if", "ifdef", "ifndef"):
            branches.append(_Branch(name, False, bool(branches) and not branches[-1].is_active))
        elif name.text not in ("elif", "else", "endif"):
            return False
        elif not branches:
            raise source_error(name.location, f"#{name.text} without #if")
        if name.text == "endif":
            branches.pop()
        else:
            branch = branches[-1]
            branch.is_active = not branch.is_settled and self._holds(name, rest, source)
            branch.is_settled |= branch.is_active
        return True

    def _holds(self, name: Token, rest: list[Token], source: SourceFile) -> bool:
        if name.text == "else":
            return True
        if name.text in ("ifdef", "ifndef"):
            return self._is_defined(_macro_name(name, rest)) == (name.text == "ifdef")
        tokens, resolved = list(self._expander.expand(rest, in_condition=True)), []
        position = 0
        while position < len(tokens):
            token, end = tokens[position], position + 1
            is_call = end < len(tokens) and tokens[end].text == "("
            end = closing(tokens, end) + 1 if token.kind == "name" and is_call else end
            inside, value = tokens[position + 2 : end - 1], token.text
            if token.text == "defined":
                inside, end = (inside, end) if is_call else (tokens[end : end + 1], end + 1)
                value = str(int(self._is_defined(_macro_name(token, inside))))
            elif token.text == "__has_include":
                value = str(int(self._find(token, inside, source) is not None))
            elif token.kind == "name" and token.text not in self._undefined:
                value = self._answer(spelled(tokens[position:end])) or token.text
            for line in Lexer("", value).lines():
                resolved += [each._replace(location=token.location) for each in line.tokens]
            position = end
        return conditions.is_true(resolved, name.location)

    def _is_defined(self, name: str) -> bool:
        if name in self._expander.macros or name in _ALWAYS_DEFINED:
            return True
        return name not in self._undefined and self._answer(name) is not None

    def _answer(self, question: str) -> str | None:
        if question not in self._answers:
            self.unanswered.add(question)
        return self._answers.get(question)

    def _run_directive(
        self, line: Line, lexer: Lexer, source: SourceFile, depth: int
    ) -> Iterator[Token]:
        _, name, *rest = line.tokens
        if name.text == "define":
            key = _macro_name(name, rest)
            self._expander.macros[key] = parse_definition(rest[0], rest[1:])
        elif name.text == "undef":
            self._undefined.add(key := _macro_name(name, rest))
            if self._expander.macros.pop(key, None) is None:
                yield name._replace(kind="directive", text=f"#undef {key}")
        elif name.text == "include":
            del self._flat[line.start - line.stop :]
            yield from self._include(name, rest, source, depth)
            self._mark(line.stop + 1 + lexer.shift, lexer.name)
        elif name.text == "pragma" and spelled(rest) == "once":
            self._included_once.add(os.path.realpath(source.name))
        elif name.text == "pragma":
            yield self._pragma(name, rest)
        elif name.text == "line" or name.kind == "number":
            words = list(self._expander.expand(line.tokens[1 + (name.text == "line") :]))
            if not words or not re.fullmatch(r"[0-9]{1,10}", words[0].text):
                raise source_error(name.location, "#line needs a line number")
            lexer.shift = int(words[0].text) - line.stop - 1
            lexer.name = words[1].text.strip('"') if words[1:] else lexer.name
        elif name.text == "error":
            raise source_error(name.location, spelled(rest))
        elif name.text != "warning":
            raise source_error(name.location, f"#{name.text} is not a directive")

    def _pragma(self, at: Token, words: list[Token]) -> Token:
        if words and words[0].text != "OPENCL":
            words = [words[0], *self._expander.expand(words[1:])]
        return at._replace(kind="directive", text=f"#pragma {spelled(words)}")

    def _with_pragma_operators(self, tokens: list[Token]) -> list[Token]:
        for position in reversed(range(len(tokens) - 3)):
            if tokens[position].text == "_Pragma" and tokens[position + 2].kind == "string":
                text = re.sub(r'\\([\\"])', r"\1", tokens[position + 2].text[1:-1])
                words = next(Lexer("", text).lines()).tokens
                tokens[position : position + 4] = [self._pragma(tokens[position], words)]
        return tokens

    def _include(
        self, at: Token, words: list[Token], includer: SourceFile, depth: int
    ) -> Iterator[Token]:
        found = self._find(at, words, includer)
        if found is None:
            places = ", ".join(self._folders(includer))
            raise source_error(at.location, f"{spelled(words)} was not found in {places}")
        if os.path.realpath(found.name) in self._included_once:
            return
        self._includes += 1
        self._size += len(found.text)
        if depth >= MAX_INCLUDE_DEPTH:
            excess = f"includes nest more than {MAX_INCLUDE_DEPTH} deep"
        elif self._includes > MAX_INCLUDES:
            excess = f"files are included more than {MAX_INCLUDES:,} times"
        elif self._size > MAX_SOURCE_SIZE:
            excess = f"includes add up to more than {MAX_SOURCE_SIZE >> 20} MiB"
        else:
            yield from self._read(found, depth + 1)
            return
        raise source_error(at.location, excess, LimitError)

    def _find(self, at: Token, words: Sequence[Token], includer: SourceFile) -> SourceFile | None:
        if words and words[0].kind == "name":
            words = list(self._expander.expand(words))
        match = re.match(r'"([^"]+)"|<([^>]+)>', spelled(words))
        if match is None:
            raise source_error(at.location, 'expected "file" or <file>')
        name = (match[1] or match[2]).replace("\\", "/")
        if name in self._headers:
            return SourceFile(f"<{name}>", self._headers[name])
        folders = self._folders(includer)
        for folder in folders if match[1] else [*self._options.include_dirs, *folders]:
            if os.path.isfile(path := os.path.join(folder, name)):
                return read_source(path)
        return None

    def _folders(self, includer: SourceFile) -> list[str]:
        beside = [] if includer.name.startswith("<") else [os.path.dirname(includer.name)]
        return [*beside, *self._options.include_dirs, os.getcwd()]


def _macro_name(directive: Token, rest: Sequence[Token]) -> str:
    if not rest or rest[0].kind != "name":
        raise source_error(directive.location, f"{directive.text} needs the name of a macro")
    return rest[0].text
