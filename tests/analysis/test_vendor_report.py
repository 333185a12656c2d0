"""Reports that are passed on have the versions, and no secrets."""
import platform
import re

import pytest

from collecting import build_id_of
from pages import readable_text

VENDOR = r"""
#include <stdlib.h>
#include <string.h>
void *volatile sink;
void copy(void) { char *p = sink = malloc(8); strcpy(p, "12345678HUNTER2"); free(p); }
void lose(void) { sink = malloc(100); sink = NULL; }
"""
MAIN = """
void copy(void), lose(void), free(void *);
int main(void) { copy(); lose(); free((void *)0x5445524345530); }
"""
SECRETS = "SWORDFISH|HUNTER|48 ?55 ?4e|544552434553"


@pytest.fixture
def library(heapledger, build):
    path = build(VENDOR, "-w", "-shared", "-fPIC", name="libvendor.so.4.2")
    heapledger.run(build(MAIN, "-w", path), "--api-key=SWORDFISH", "SWORDFISH")
    return path


@pytest.mark.parametrize("form", ["html", "junit", "markdown"])
@pytest.mark.parametrize("verb", ["report", "diff"])
def test_secrets_stay_out_unless_asked_for(heapledger, library, tmp_path, verb, form):
    heapledger.run("true", ledger="old.ledger")
    ledgers = ["old.ledger"] * (verb == "diff") + [heapledger.ledger]
    heapledger(verb, "--format", form, "--out", "public", *ledgers)
    text = readable_text((tmp_path / "public").read_text())
    assert "copy" in text and not re.search(SECRETS, text)
    heapledger(verb, "--format", form, "--out", "public", "--private", *ledgers)
    assert re.search(SECRETS, readable_text((tmp_path / "public").read_text()))
    assert (tmp_path / "public").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("form", ["text", "json", "html", "junit", "markdown"])
def test_every_form_names_the_versions(heapledger, library, tmp_path, form):
    heapledger("report", "--format", form, "--out", "out", heapledger.ledger)
    text = readable_text((tmp_path / "out").read_text()).replace("\\_", "_")
    for fact in ("4.2", build_id_of(library), platform.machine(), platform.libc_ver()[1],
                 heapledger("--version").out.split()[1]):
        assert fact in text
    assert ((tmp_path / "out").stat().st_mode & 0o077 == 0) == (form in ("text", "json"))


def test_markdown_is_short_and_has_the_command(heapledger, library, tmp_path):
    text = heapledger("report", "--format", "Markdown", heapledger.ledger).out
    assert text.startswith("**Heap errors") and len(text.splitlines()) < 50
    assert text.endswith(f"```\nheapledger run -- {tmp_path}/main ...\n```\n")
