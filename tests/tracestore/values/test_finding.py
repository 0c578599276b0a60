"""Secrets are found as tools print them, and what only looks like one is left alone."""

import json
import random
import string
import time

import printed_secrets
import pytest

from tracestore.recording.chunks import Chunker
from tracestore.values.redaction import Redactor

_rng = random.Random(0)


def _drawn(alphabet, count):
    return "".join(_rng.choices(alphabet, k=count))


# They are drawn here, so that no scanner takes this file for a leak.
TOKENS = [_drawn("0123456789abcdef", 32), _drawn(string.ascii_letters + string.digits, 40), _drawn("abcxyz0189", 24)]
PASSWORDS = ["Tr0ub4dor" + "&3", "hunter" + "22", "Summer" + "2026!", "k9#Vx" + "2$mQ!7z", "P@ss" + "w0rd99", *TOKENS]
PASSWORDS += ["Walnut" + "59"]

WITH_A_TOKEN = r"""
AZURE_OPENAI_KEY=§
export GITLAB_TOKEN="§"
declare -x SERPAPI_KEY='§'
OPENAI_API_KEY_WORK=§ # billing
      - DD_API_KEY=§
"Env": ["PATH=/bin", "MAILGUN_KEY=§"]
ENV NPM_TOKEN §
$env:SEARCH_KEY = "§"
setx SEARCH_API_KEY "§"
config/.env:12:JWT_SECRET=§
+SENTRY_AUTH_TOKEN=§
aws_secret_access_key = §
aws configure set aws_secret_access_key §
    token: §
    client-key-data: §
  secret_key_base: §
apiKey: '§',
api_key: str = "§"
os.environ["COHERE_API_KEY"] = "§"
os.getenv("WEATHER_KEY", "§")
const token = `§`;
'client_secret' => '§',
{"auths": {"registry.test": {"auth": "§"}}}
{\"SecretString\": \"{\\\"api_key\\\":\\\"§\\\"}\"}
{"keyName": "key1", "permissions": "FULL", "value": "§"}
{"primaryKey": "x", "SessionToken": "§"}
//registry.npmjs.org/:_authToken=§
<add key="ApiKey" value="§" />
DefaultEndpointsProtocol=https;AccountName=a;AccountKey=§;EndpointSuffix=core
GET /v1/maps?key=§&q=1 HTTP/1.1
https://h.test/cb#access_token=§&state=1
https://h.test/o?sv=1&sig=§
https://h.test/o?X-Amz-Date=1&X-Amz-Signature=§
grant_type=client_credentials&client_secret=§&scope=a
https://§@h.test/r.git
https://hooks.slack.com/services/T01/B02/§
curl -H "X-Api-Key: §" localhost
curl -H 'PRIVATE-TOKEN: §' localhost
curl -u §: localhost
> Authorization: token §
< set-cookie: sid=§; Path=/
kubeadm join --token § --v 2
tool --api-key=§ run
Your API key is §.
Incorrect API key provided: x. Root Token: §
Here is your new token:¶¶    §¶
token                §¶token_duration       768h
| API key | § |
**Secret key:** `§`
Unseal Key 1: §
<string name="maps_api_key">§</string>
name,api_key¶ada,§
"""
WITH_A_PASSWORD = r"""
DB_PASS=§
PGPASSWORD=§ psql -h db
MYSQL_PWD='§'
spring.datasource.password=§
password = §
  password: §
  adminPassword: "§"
    POSTGRES_PASSWORD:  §¶    PGDATA: /data
- name: DB_PASSWORD¶  value: §
{"Name": "/prod/db/password", "Type": "SecureString", "Value": "§"}
{'user': 'app', 'passwd': '§'}
connect(host="db", password="§")
host=db user=app password=§ sslmode=require
Server=db;User Id=sa;Password=§;Encrypt=true
Driver={x};Uid=sa;Pwd=§;
<password>§</password>
define('DB_PASSWORD', '§');
postgres://app:§@db:5432/x
redis://:§@cache
app:§@tcp(db:3306)/x
db:5432:shop:app:§
machine h.test login app password §
requirepass §
mysql -u root -p'§' shop
mysql --password § shop
sshpass -p '§' ssh db
docker login -u app -p § registry.test
echo '§' | docker login --password-stdin
redis-cli -h cache -a §
curl -u admin:§ localhost
java -Ddb.password=§ -jar a.jar
kubectl create secret generic db --from-literal=password=§
CREATE USER app WITH PASSWORD '§';
CREATE USER app IDENTIFIED BY '§';
requests.get(url, auth=("app", "§"))
The password is § for now.
Temporary password for admin: §
 id | password | role¶----+----------+-----¶  1 | § | admin
Credentials: admin / §
Das Kennwort lautet §.
Mot de passe : §
Contraseña: §
Пароль: §
パスワードは「§」です
"""
WORDS = [
    ("POSTGRES_PASSWORD=§", "sunflower"),
    ("JWT_SECRET=§", "supersecretsigningvalue"),
    ('SMTP_PASSWORD="§"', "qwer tyui opas dfgh"),
    ("  passphrase: §", "correct-horse-battery-staple"),
    ("SECRET_KEY='§'", "x7#k2@m9!q4$w8^e1&r5*t3(y6)u0"),
    ("SECRET_KEY=§", "x7(k2@m9!q4$w8^e1&r5*t3(y6)u0"),
]
INNOCENT = r"""
client = Client(api_key=settings.OPENAI_KEY_V2, token=token2, password=self.password)
password = getpass.getpass("Password: ")
    password: Optional[str] = None
    password: The password for the account.
DB_PASSWORD=${DB_PASSWORD}
API_KEY=$OPENAI_API_KEY
API_KEY=your-api-key-here
token: <your token>
password: "{{ vault_db_password }}"
GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx
PASSWORD=********
PWD=/home/ada/project2
TOKEN_URL=https://h.test/oauth2/token
SSH_KEY_PATH=~/.ssh/id_ed25519
MAX_TOKENS=100000000
SORT_KEY=created_at_desc
postgres://user:password@localhost/db
https://h.test/search?keyword=cardiovascular2026&author=Lovelace1815x
https://h.test:8080/a@b
docker login -u app --password-stdin; docker run -p 8080:80 -u 1000:1000 mysql
{"next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA", "key": "550e8400-e29b-41d4-a716-446655440000"}
    token,¶    clock_skew_in_seconds=0,¶
TOKEN = "[a-zA-Z_][a-zA-Z0-9_-]*"
secretName: tls-cert-2026
The password is incorrect. Tests pass: 12/14
password authentication failed for user "app2"
"""


def _lines(text):
    return [line.replace("¶", "\n") for line in text.strip("\n").split("\n")]


def test_secrets_are_replaced_whole_and_nothing_else_is():
    cases = [(line, token) for line in _lines(WITH_A_TOKEN) for token in TOKENS]
    cases += [(line, password) for line in _lines(WITH_A_PASSWORD) for password in PASSWORDS]
    wrong, redactor = [], Redactor()
    for line, secret in cases + WORDS:
        cleaned = redactor.clean(text := f"before\n{line.replace('§', secret)}\nafter")
        is_whole = secret[:5] not in cleaned and secret[-4:] not in cleaned
        if not (is_whole and cleaned.endswith("\nafter") and redactor.clean(cleaned) == cleaned):
            wrong.append((text, cleaned))
    assert wrong == []


def test_references_blanks_and_ordinary_words_stay():
    assert [cleaned for line in _lines(INNOCENT) if (cleaned := Redactor().clean(line)) != line] == []


def _numbered(text, margin):
    return "".join(f"{number:6}{margin}{line}\n" for number, line in enumerate(text.split("\n"), 1))


def _streamed(text):
    chunker = Chunker("call", Redactor())
    chunks = [chunk for start in range(0, len(text), 4) for chunk in chunker.add(text[start : start + 4])]
    return "".join(chunk.value for chunk in chunks + chunker.flush())


SHOWN = {
    "as it is": lambda text: Redactor().clean(text),
    "in JSON": lambda text: Redactor().clean(json.dumps({"output": text}, ensure_ascii=False)),
    "by cat -n": lambda text: Redactor().clean(_numbered(text, "\t")),
    "by a coding agent": lambda text: Redactor().clean(_numbered(text, "→")),
    "in a patch": lambda text: Redactor().clean("+" + text.replace("\n", "\n+")),
    "in a stream": _streamed,
}


@pytest.mark.parametrize("show", SHOWN.values(), ids=SHOWN)
def test_no_part_of_a_printed_secret_stays(show):
    def stays(text, secret):
        logged, secret = show(text), secret.rpartition(":")[2]  # What comes before is a bot's public id.
        return any(secret[start : start + 8] in logged for start in range(len(secret) - 7))

    assert [text for text, secret in printed_secrets.secrets() if stays(text, secret)] == []


def test_at_most_two_of_a_hundred_lookalikes_are_altered():
    assert sum(Redactor().clean(text) != text for text in printed_secrets.innocents()) <= 2


@pytest.mark.parametrize("line", ["{}", '    "{}\\n" +', "keys/deploy-2.pem:7:{}"])
def test_a_private_key_is_found_whatever_its_lines_hold_or_stand_in(line):
    body = [_drawn(string.ascii_letters, 64) for _ in range(3)]
    lines = printed_secrets.armour("RSA PRIVATE").replace(printed_secrets.HERE, "\n".join(body)).splitlines()
    cleaned = Redactor().clean("\n".join(map(line.format, lines)))
    assert "[redacted:private-key:" in cleaned and not any(part in cleaned for part in body)


@pytest.mark.slow
def test_hostile_text_takes_linear_time():
    units = ["key", "key=", "password: ", 'password="', "://a:", "://a:@", "eyJ-", "sk-", "token\\", "mysql ", "a+ast"]
    units += ["cookie:a=", "$6$", "echo a |", "secret ", "-----BEGIN PRIVATE KEY-----", "?sig=", "key\n ", "pa-", ":"]
    for unit in units:
        started = time.process_time()
        Redactor().clean("password @tcp( sudo -s " + unit * (50_000 // len(unit)))
        assert time.process_time() - started < 1, unit
