"""The preprocessor, which needs no device."""

import pytest

import clarion as xp
from clarion._opencl_c import macros
from clarion._opencl_c.files import parse_options, read_source, source_of
from clarion._opencl_c.preprocessor import preprocess

pytestmark = pytest.mark.any_schedule

DEVICE = {"VERSION": "(120)", "extension": "(1)", "__has_builtin(good)": "1"}


def expanded(source, options=""):
    def ask(names):
        return {name: DEVICE.get(name) for name in names}

    source = source_of(source) if isinstance(source, str) else source
    return preprocess(source, parse_options(options), ask, {}, expand=True).tokens


def text_of(source, options=""):
    return " ".join(token.text for token in expanded(source, options))


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("#define A B\n#define B A\nA B", "A B"),
        ("#define F(x) x G\n#define G(x) F(x)\nF(1)(2)(3)", "1 2 G ( 3 )"),
        ("#define F(x) [x]\nF F((a, b)) F\n(F(1))", "F [ ( a , b ) ] [ [ 1 ] ]"),
        ('#define S(x) #x\n#define X(x) S(x)\nS( a  "\\n"+b ) X(__LINE__)', r'"a \"\\n\"+b" "3"'),
        (
            "#define C(a, b, c) a##b##c\n#define N 4\nC(x, N, 1) C(, , y) C(+, , =) C(,,)",
            "xN1 y +=",
        ),
        ("#define P(f, ...) p(f, ##__VA_ARGS__)\nP(1) P(1, 2, 3)", "p ( 1 ) p ( 1 , 2 , 3 )"),
        ("#define P(rest...) rest\n#define E()\nP(1, 2) E()", "1 , 2"),
        ("#define F(a, b) b\nF(1,\n#if 0\n2\n#else\n3\n#endif\n)", "3"),
        ("a /* \n */ b // c \\\n d\ne\\\nf 1e+3f '\"'", "a b ef 1e+3f '\"'"),
        (
            "#if 0\nit's\n#if bad(\n#endif\n#elif VERSION > 110\nVERSION\n#else\nno\n#endif",
            "VERSION",
        ),
        (
            "#ifdef extension\na\n#endif\n#undef extension\n#if !extension\nb\n#endif",
            "a #undef extension b",
        ),
        (
            "#if __has_builtin(good) && !__has_builtin(bad) && !__has_include(<no.h>)\na\n#endif",
            "a",
        ),
        (
            "#if -1 > 0u && -7 / 2 == -3 && 010 + 0x10 == 24 && (0 ? 1 / 0 : 'a') == 97\na\n#endif",
            "a",
        ),
        ("#define D defined X\n#define X\n#if D && defined(D) && 1 << 2 + 1 == 8\na\n#endif", "a"),
        ('#define N 4\n#pragma unroll N\n_Pragma("unroll N")', "#pragma unroll 4 #pragma unroll 4"),
        (r"#if '\n' == 10 && '\x41' == 'A' && '\101' == 65 && '\'' == 39" "\na\n#endif", "a"),
        ('#line 40 "other.cl"\n__LINE__ __FILE__', '40 "other.cl"'),
    ],
)
def test_expansion(source, wanted):
    assert text_of(source) == wanted


def test_options():
    options = ['-DA -D "B=1 + 2"', "-D", "F(x)=x", "-DC=3 -UC"]
    assert text_of("A B F(4) C", options) == "1 1 + 2 4 C"


def test_tokens_know_their_places():
    body, argument = expanded("#define INNER 1\n#define OUTER(x) INNER x\n  OUTER(\n y)")
    assert (str(body.location), str(argument.location)) == ("<source>:3:3", "<source>:4:2")
    assert [(name, place.line) for name, place in body.macros] == [("OUTER", 2), ("INNER", 1)]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\n#error no good", "2:2: error: no good"),
        ("#if 1 +\n#endif", "unexpected end"),
        ("#ifdef A", "no #endif"),
        ("#else", "without #if"),
        ("/* a", "never closed"),
        ("#define F(a) a\nF(1, 2)", "takes 1 arguments, not 2"),
        ("#define F(a) a\nF(1", "never closed"),
        ("#defin A", "not a directive"),
        ("#define F(a) a\n" + "F(" * 600 + ")" * 600, "nest too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_errors(source, words):
    with pytest.raises(xp.BuildError, match=words):
        expanded(source)


def test_limits(tmp_path, monkeypatch):
    (tmp_path / "self.h").write_text('#include "self.h"')
    with pytest.raises(xp.BuildError, match="nest more than 64"):
        expanded(read_source(tmp_path / "self.h"))
    monkeypatch.setattr(macros, "MAX_EXPANDED_TOKENS", 1000)
    doublings = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(60))
    with pytest.raises(xp.BuildError, match="more than 1,000 tokens"):
        expanded(doublings + "M60")
