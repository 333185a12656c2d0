"""What the command says to calls that are almost right."""
import shutil

import pytest


@pytest.mark.parametrize("line, status, words", [
    ("reprot x", 2, "'reprot' is not a command; the commands are run, attach,"),
    ("./program", 2, "heapledger run -- PROGRAM"),
    ("-- ./program 1", 2, "'./program' is not a command"),
    ("report --format html -o r.html x.ledger", 2, "the report goes to --out FILE"),
    ("report --budget app=1XB x.ledger", 2, "a SIZE is like"),
    ("run --format html -o r.html ./program", 125, "the report goes to --out FILE"),
    ("run -o ./program ./input", 125, "would replace the binary ./program"),
    ("run program", 127, "did you mean ./program?"),
    ("doctor program", 2, "did you mean ./program?"),
])
def test_the_mistake_is_named_and_nothing_is_written(heapledger, tmp_path, line, status, words):
    before = shutil.copy("/bin/true", tmp_path / "program").read_bytes()
    result = heapledger(*line.split())
    assert result.status == status and words in result.err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_text_in_a_file_that_is_named_for_another_format_is_pointed_out(heapledger):
    heapledger.run("true")
    for form, is_told in [("text", True), ("html", False)]:
        result = heapledger("report", "--format", form, "--out", "r.html", heapledger.ledger)
        assert (result.status, "holds plain text" in result.err) == (0, is_told)
