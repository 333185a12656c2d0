"""What an HTML report holds."""


def readable_text(report):
    return report
