"""The program of version-2-python.ledger, which has the records for Python."""
import posix


def make_row(length):
    return b"x" * length


rows = []
for _ in range(100):
    rows.append(make_row(167))
posix._exit(0)
