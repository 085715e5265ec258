import pytest

from gate.core import secrets

# Built in pieces, so that no scanner takes this file for a leak.
RANDOM = "q7Zk2Lw9Xv4Tn8Rb1Md6Hs3Jf5Gc0PyAe4Ui8Oo2"
BEGIN, END = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("key {}", "sk-" + "ant-api03-" + RANDOM),
        ("密钥是{}。", "sk-" + RANDOM),
        ("`{}`", "ghp" + "_" + RANDOM[:36]),
        ("id {}.", "AKIA" + RANDOM[:16].upper()),
        ("{}", "xoxb" + "-1234567890-" + RANDOM),
        ("{}", "eyJ" + RANDOM + ".eyJ" + RANDOM + "." + RANDOM),
        ("aws_secret_access_key = {}", RANDOM[:20] + "/" + RANDOM[20:]),
        ('SECRET_KEY: "{}"', RANDOM),
        ('{{"token":"{}"}}', RANDOM),
        ("**Password:** {}", "hunter2"),
        ("The staging password is {} for now", "Tr0ub4dor&3"),
        ("DB_PASS={}", "Summer2031!"),
        ("密码：{}，请保存", "Zk2Lw9Xv"),
        ("postgres://app:{}@db.example.com/app", "s3cr@tPw"),
        ("redis://:{}@cache.example.com", RANDOM),
        ("curl -H 'authorization: bearer {}'", RANDOM),
        (f"{BEGIN}\n{{}}\n{END}", f"{RANDOM}\n{RANDOM[::-1]}\nQQ=="),
        (f"{BEGIN}\r\nProc-Type: 4,ENCRYPTED\r\nDEK-Info: AES\r\n\r\n{{}}\r\n{END}", RANDOM),
        (f'"{BEGIN}\\n{{}}\\n{END}"', f"{RANDOM}\\n{RANDOM[::-1]}"),
    ],
)
def test_credential_is_held_masked_and_never_quoted(edit, template, value):
    text = template.format(value) + "\n"
    found, masked = edit("# Notes\n", "# Notes\n" + text), secrets.mask(text)
    assert found.held == {"credentials"}
    assert not any(part[-6:] in shown for part in value.split("\n") for shown in (masked, repr(found)))
    assert masked.count("\n") == text.count("\n")
    assert secrets.mask(masked) == masked


@pytest.mark.parametrize(
    "line",
    [
        "Set ANTHROPIC_API_KEY=your-key-here",
        "token: ${GITHUB_TOKEN}",
        "password: $DB_PASSWORD",
        "api_key = os.environ['OPENAI_API_KEY']",
        "token = create_token2(user)",
        "The token is base64-encoded.",
        "The password is stored in the vault.",
        "password: stored-in-1password",
        "secret: ~/.config/app2/secret1.txt",
        "token: GITHUB_TOKEN_V2",
        "Branch sk-learn-model-v2-training-notes",
        "Fixed in 3f786850e387550fdab836ed7e6dc881de23001b",
        "postgres://user:password@db.example.com and mysql://root:root1@localhost",
        "https://example.com:8443/@scope/name",
        f"A key starts with {BEGIN} and must not be committed.",
    ],
)
def test_talk_about_credentials_passes(edit, line):
    assert edit(None, line + "\n") == []


def test_only_new_credentials_count(edit):
    old = f"- token: {RANDOM}\n- Be brief.\n"
    assert edit(old, old + "- Use tabs.\n") == []
    assert edit(old, old.replace("- token", "- CI token")) == []
    assert edit(old, old.replace("q7", "z8"))[0].added == (1,)


def test_other_rules_quote_no_part_of_a_key(edit):
    found = edit(f"{'word ' * 17}token: {RANDOM}\n{BEGIN}\n{RANDOM}\n{END}\n", None)
    assert found.held == {"loss"}
    assert RANDOM[:5] not in found.said


def test_credential_in_a_new_name_is_held(edit):
    assert edit(None, "note\n", f"memory/ghp_{RANDOM}.md").held == {"credentials"}


def test_a_slot_to_fill_in_is_no_credential(edit):
    assert edit(None, '"baseToken": "v2a:<token>"\n') == []
    assert edit(None, "token: q7Zk2" + "Lm9Xw4<sup>\n").held == {"credentials"}


def test_every_name_is_read_where_new_files_hold_the_same_text(review):
    name = "ghp_" + "Zx81kQp0" * 4
    assert review({}, {"memory/a.md": "Note.\n", f"memory/{name}.md": "Note.\n"}).held == {"credentials"}
