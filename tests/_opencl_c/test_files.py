"""Reading source files in the encodings that editors save."""

import codecs

import pytest

from clarion._opencl_c.files import read_source

ENCODINGS = {
    "UTF-8": lambda text: text.encode(),
    "UTF-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "Latin-1": lambda text: text.encode("latin-1"),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", ["", "°C", '#include "détail.h" // 3 µs\n'])
def test_short_and_empty_files_are_read_exactly_and_quietly(encoding, text, tmp_path, caplog):
    (path := tmp_path / "kernel.cl").write_bytes(ENCODINGS[encoding](text))
    assert read_source(path).text == text
    assert not caplog.records
