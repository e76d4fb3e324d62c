"""Model-labelled strings: those that hold something sensitive, and ordinary ones that only look so."""

import re

import pytest

from shadow.config.redaction import RedactionSettings
from shadow.formats.redaction.redactor import Redactor

# The sensitive part stands between guillemets.
SENSITIVE = [
    ("password", "Set DATABASE_URL=postgres://shop:«Tr0ub4dor3»@db:5432/orders"),
    ("iban", "IBAN «DE89 3704 0044 0532 0130 00»"),
    ("iban", "«GB29NWBK60161331926819»"),
    ("national_id", "My SSN is «219-09-9999»."),
    ("phone", "我的手机号是«13800138000»"),
    ("phone", "电话：«138 0013 8000»"),  # noqa: RUF001
    ("phone", "联系电话«138-0013-8000»"),
    ("national_id", "身份证号«11010519491231002X»"),
    ("phone", "«090-1234-5678»までお電話ください"),
    ("phone", "«010-1234-5678»"),
    ("phone", "電話 «０９０-１２３４-５６７８»"),  # noqa: RUF001
    ("phone", "Ring «07700900123» after six."),
    ("phone", "Telefon: «030/12345678»"),
    ("phone", "Meine Handynummer ist «0151-23456789»"),
    ("phone", "Tél : «06.12.34.56.78»"),
    ("phone", "Mi teléfono es «612 345 678»"),
    ("phone", "«(11) 98765-4321»"),
    ("phone", "My number is «98765 43210»"),
    ("phone", "My number is «4155550134»"),
    ("card", "«6200 0000 0000 0000 000»"),
    ("card", "«4111-1111-1111-1111»-12/29"),
    ("password", "mongodb+srv://shop:«Tr0ub4dor!3»@c0.example.net/x"),
    ("password", "redis://:«Tr0ub4dor3»@10.0.0.5:6379"),
    ("password", "Server=db;User Id=sa;Password=«Tr0ub4dor3»;"),
    ("api_key", "AccountName=shop;AccountKey=«Zm9vYmFyMTIzNDU2Nzg5MGFiY2RlZmdoaWprbG1ub3A=»"),
    ("api_key", '"client_secret": "«a8Q~x1b2C3d4E5f6G7h8I9j0K1l2M3n4»"'),
    ("password", "DB_PASSWORD=«Tr0ub4dor3xyz12345»"),
    ("api_key", "Authorization: Basic «c2hvcDpUcjB1YjRkb3Iz»"),
    ("api_key", "GITLAB_TOKEN=«9f8e7d6c5b4a39281706f5e4d3c2b1a0»"),
    ("ip_address", "from «203.0.113.42»"),
    ("ip_address", "from «2001:db8::8a2e:370:7334»"),
    ("phone", "«+55 11 98765-4321» 2 times"),
    ("phone", "(«+44 20 7946 0958» after six)"),
    ("phone", "«+44 20 7946 0958»Refunds take a week"),
    ("phone", "«+33 6 12 34 56 78»merci"),
    ("phone", "«(+49) 30 12345678»"),
    ("phone", "«+1 555 123 4567»"),
    ("phone", "I changed my phone last week, and the new one is «4155550134»"),
    ("phone", "Room 12 «415-555-0132»"),
    ("phone", "«8 (912) 345-67-89»"),
    ("phone", "«0412 345 678»"),
    ("phone", "Телефон: «8 912 345 67 89»"),
    ("phone", "phone «555-123-4567»"),
    ("email", "«jane@gmail.con»"),
    ("email", "«jane@acme.internal»"),
    ("email", "«jane@studio.photography»: hello"),
    ("email", "mailto:«jane@example.com»"),
    ("email", "https://example.com/u?to=«jane@example.com»"),
    ("email", "ssh-keygen -C «jane@example.com»"),
    ("email", "«jane@example.com»(work)"),
    ("iban", "Pay «BE68 5390 0754 7034» TO me"),
    ("iban", "«fr1420041010050500013m02606»"),
    ("card", "«4111 1111 1111 1111 123»"),
    ("card", "The card for my order is «4111111111111111»"),
    ("card", "Use this for the booking: «4111 1111 1111 1111»"),
    ("card", "For your reference: «4111 1111 1111 1111»"),
    ("phone", "The phone on this order is «415-555-0132»"),
    ("national_id", "For reference, «536-90-4399»"),
    ("national_id", "«536-90-4399»"),
    ("national_id", "«390.533.447-05»"),
    ("national_id", "«54362315K»"),
    ("national_id", "«RCCMNL83S18D969H»"),
    ("national_id", "National Insurance number: «QQ 12 34 56 C»"),
    ("national_id", "My passport number is «C03005988»"),
    ("national_id", "SIN «046 454 286»"),
    ("password", "My password is «hunter2!»."),
    ("password", "DB_PASSWORD=«swordfish»"),
    ("password", '{"password": "«swordfish»"}'),
    ("password", "curl -u shop:«Tr0ub4dor3» localhost"),
    ("password", "amqp://shop:«p@ss1word»@mq.example.com/"),
    ("password", "mysql --password=«Tr0ub4dor3»"),
    ("api_key", "aws_secret_access_key = «wJalrXUtnFEMI/K7MDENG/bPxRfiCYzq81Lm0Vd2»"),
    ("api_key", "https://x.example.com/f?sv=1&sig=«Zm9vYmFyMTIz%2BNDU2»&sp=r"),
    ("api_key", "«xoxb-1234567890-a1B2c3D4e5F6g7H8»"),
    ("api_key", "X-Api-Key: «550e8400-e29b-41d4-a716-446655440000»"),
]
ORDINARY = [
    "Run git clone git@github.com:acme/shop.git first.",
    "Your order number is 482-193-7720.",
    "Order A100200, SKU 200-300-4000.",
    "Logged on 03 14 26 09 30 at the depot.",
    "Mar 05 2026 10 15 retry; Dec 01 2025 12:30",
    "Call me on 20260314 please.",
    "NVIDIA build 537.132.1024",
    "npm i next@15.0.0-rc.final; go get x/tools@v0.1.0",
    '<img src="logo@2x.png">',
    "y = x@w.weight + q@k.transpose(-2, -1)",
    "systemctl restart getty@tty1.service",
    "ssh deploy@build.example.com",
    "+@pytest.mark.slow\n-@app.route('/x')",
    "@@ -1,2 +1,2 @@\n-1000000000\n+2147483647",
    "The change is +1500000000 dollars.",
    "x = 5 +1234567890",
    "500-250-1000 = -750",
    "Sizes: 256 512 1024",
    "Scores were 300 450 1200 today.",
    "offset +12.345678901",
    "00000010  01 02 03 04 05 06 07 08",
    "Winning numbers: 04 11 23 35 42",
    "access_token = oauth2_client.fetch_token(url)",
    "secret_key = base64.urlsafe_b64encode(raw)",
    "pip install sk-learn-contrib-v2-tools; hf_hub_download_v2_async(); sk_X_train_normalized_data",
    "export OPENAI_API_KEY=sk-YOUR_API_KEY_GOES_HERE",
    "The cell 1234567 holds it.",
    "The iPhone 15 128 256 512 GB models",
    "scp build.tar deploy@build.example.com:/srv/app",
    "ssh -i key.pem -p 2222 ubuntu@host.example.com",
    "git+ssh://git@github.com/acme/shop.git",
    "out = a@b.to(device)",
    "icon@3x.webp",
    "Tracking number 212-555-0188",
    "The tracking number for my order is 212-555-0188",
    "I want a refund for my order 4111111111111111",
    '{"reference": 4111111111111111}',
    "Invoice no. 020 7946 0958",
    "Years: 2019 2020 2021 2022",
    "Times 09 15 10 30 11 45",
    "Population: 1 412 000 000",
    "ZIP 02134-1234",
    "pi is 3.14159265358",
    '{"Smartphone": "1801728040", "Portable Charger": "6942297802"}',
    "Chrome/120.0.6.1, opencv==4.8.0.76, section 1.2.3.4 and 203.0.113.0/24",
    "password: str, password = None, login(password=password)",
    "password = os.environ['DB_PASSWORD']",
    "PASSWORD=${DB_PASSWORD} PWD=/home/app",
    "The password is incorrect.",
    '"password": "Enter your password"',
    "postgres://user:password@localhost:5432/db and http://localhost:8080/a@b",
    "api_key = settings.OPENAI_API_KEY",
    "Authorization: Bearer YOUR_ACCESS_TOKEN_HERE",
    "sk-xxxxxxxxxxxxxxxxxxxxxxxx",
    '"next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRw"',
    "max_tokens: 4096, a basic understanding of tokens",
    "commit 9f8e7d6c5b4a39281706f5e4d3c2b1a09f8e7d6c",
]


def begin(key=None):
    return Redactor(RedactionSettings()).begin(key)


@pytest.mark.parametrize(("label", "marked"), SENSITIVE)
def test_the_sensitive_part_is_replaced_and_nothing_else(label, marked):
    before, value, after = re.split("[«»]", marked)
    redacted = begin().text(before + value + after)
    assert re.sub(r":[0-9a-f]{8}\]", "]", redacted) == f"{before}[{label}]{after}"


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_unchanged(text):
    assert begin().text(text) == text


def test_two_phone_numbers_never_share_a_placeholder():
    numbers = ["+44 20 7946 0958", "(207) 946-0958", "(307) 946-0958", "+1 415 555 0132", "+1 815 555 0132"]
    redaction = begin()
    assert len({redaction.text(number) for number in numbers}) == len(numbers)


@pytest.mark.parametrize("order", [1, -1])
def test_a_number_keeps_its_placeholder_with_or_without_its_country_code(order):
    redaction = begin()
    assert len({redaction.text(number) for number in ["020 7946 0958", "+44 20 7946 0958"][::order]}) == 1


def test_a_key_makes_placeholders_the_same_from_one_sample_to_the_next():
    placeholders = [begin(key).text("jane@example.com") for key in (b"one", b"one", b"another")]
    assert placeholders[0] == placeholders[1] != placeholders[2]


def test_a_password_field_is_replaced_whatever_it_holds():
    redacted = begin().json({"user": "shop", "password": "swordfish", "passphrase": "correct horse battery"})
    assert re.fullmatch(r"shop( \[password:\w{8}\]){2}", " ".join(redacted.values()))
