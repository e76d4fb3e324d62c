"""A sealed command keeps the settings in a `.env` file, and gets none of its secrets."""

import pytest

from sampler import Scrubber
from shadow.seal.dotenv import censored


@pytest.mark.parametrize(
    "line",
    [
        "MAX_TOKENS=100000000",
        "AUTH_MODE=none # or oauth",
        "AUTH_URL=https://login.test/v2/authorize",
        "KEY_FILE=/etc/agent/key1.pem",
        'PROMPT="Be brief.\nTOKEN=1234567890"',
    ],
)
def test_a_setting_is_kept(line):
    assert censored(line, (), Scrubber()) == line


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("export SLACK_TOKEN='xoxb-12-Zx81kQp0' # the bot's", "export SLACK_TOKEN=xoxb-* # the bot's"),
        ("# OLD_KEY = Zx81kQp0aLm2\r\nTONE=kind", "# OLD_KEY = *\r\nTONE=kind"),
        ('PRIVATE_KEY="-----BEGIN\nZx81kQp0\n-----END"\nTONE=kind', "PRIVATE_KEY=*\nTONE=kind"),
        ("DATABASE=postgres://app:hunter2@db.test/app", "DATABASE=postgres://app:*@db.test/app"),
        ("MODEL=sk-Zx81kQp0aLm2", "MODEL=sk-*"),
        ("PASSED_KEY=Zx81kQp0aLm2\nTONE=kind", "TONE=kind"),
    ],
)
def test_a_secret_is_withheld(line, shown):
    assert censored(line, ["PASSED_KEY"], Scrubber()) == shown.replace("*", "withheld-by-shadow")
