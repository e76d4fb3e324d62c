"""How often redaction misses a phone number, and how often it changes ordinary text.

The numbers are the phonenumbers library's examples for every region. The text is Python's own library.
"""

import sysconfig
from collections import Counter
from pathlib import Path

import phonenumbers
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from shadow.config.redaction import RedactionSettings
from shadow.formats.redaction.redactor import Redactor

REDACTOR = Redactor(RedactionSettings())
SPELLINGS = {
    "international": ("Try {} tomorrow.", PhoneNumberFormat.INTERNATIONAL),
    "E.164": ("Try {} tomorrow.", PhoneNumberFormat.E164),
    "national, after a word such as phone": ("My phone number is {}.", PhoneNumberFormat.NATIONAL),
    "national, with nothing to announce it": ("Try {} tomorrow.", PhoneNumberFormat.NATIONAL),
}


def example_numbers():
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        for line_type in (PhoneNumberType.MOBILE, PhoneNumberType.FIXED_LINE):
            number = phonenumbers.example_number_for_type(region, line_type)
            if number:
                yield number


def report_misses():
    numbers = list(example_numbers())
    for name, (sentence, style) in SPELLINGS.items():
        missed = 0
        for number in numbers:
            redacted = REDACTOR.begin().text(sentence.format(phonenumbers.format_number(number, style)))
            missed += not redacted.startswith(sentence.partition("{")[0] + "[")
        print(f"missed, {name}: {missed} of {len(numbers)}")


def report_changes():
    counts = Counter()
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        text = path.read_text("utf-8", "replace")
        lines, redacted = text.splitlines(), REDACTOR.begin().text(text).splitlines()
        counts["lines"] += len(lines)
        for line, after in zip(lines, redacted, strict=True):
            # The library names its authors by their addresses, and those are rightly replaced.
            if line != after and "[email:" not in after:
                counts["changed"] += 1
                print(f"  {path.name}: {line.strip()[:100]}")
    print(f"changed, email addresses apart: {counts['changed']} of {counts['lines']:,} lines")


if __name__ == "__main__":
    report_misses()
    report_changes()
