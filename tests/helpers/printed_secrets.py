"""100 texts that each show a secret, and 100 that only look as if they did.

Model-written without sight of the redactor's patterns. Every secret is made up, from a seed, when
the corpus is built, so this file holds nothing that a secret scanner would flag.
"""
# ruff: noqa: E501, RUF001, SIM905

import base64
import json
import random
import string
import uuid
from urllib.parse import quote

ALNUM = string.ascii_letters + string.digits
UPPER = string.ascii_uppercase + string.digits
LOWER = string.ascii_lowercase + string.digits
URLSAFE = ALNUM + "-_"
HEX = "0123456789abcdef"
WORDS = (
    "maple river tiger cobalt falcon harbor winter pepper meadow rocket walnut copper lantern "
    "orchid summit badger velvet comet juniper marble"
).split()
HERE = "<<>>"


class Maker:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def chars(self, count, alphabet=ALNUM):
        return "".join(self.random.choices(alphabet, k=count))

    def hex(self, count):
        return self.chars(count, HEX)

    def digits(self, count):
        return self.chars(count, string.digits)

    def b64(self, size):
        return base64.b64encode(self.random.randbytes(size)).decode()

    def uuid(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def chosen(self, symbols="!"):
        """A password as a person picks one."""
        first, second = self.random.sample(WORDS, 2)
        return first.title() + second.title() + self.digits(2) + self.chars(1, symbols)

    def weak(self):
        return self.random.choice(WORDS) + self.digits(4)

    def phrase(self, joiner="-"):
        return joiner.join(self.random.sample(WORDS, 4))

    def managed(self):
        """A password as a password manager makes one."""
        return self.chars(5) + self.chars(1, "!#%^*") + self.chars(6) + self.chars(1, "!%^*") + self.chars(5)

    def jwt(self):
        parts = ({"alg": "HS256", "typ": "JWT"}, {"sub": self.digits(8), "exp": 1790000000})
        encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts]
        return ".".join([*encoded, self.chars(43, URLSAFE)])

    def key_lines(self, count, width=64, joiner="\n"):
        return joiner.join(self.b64(60)[:width] for _ in range(count))

    def basic(self, user):
        return base64.b64encode(f"{user}:{self.chosen()}".encode()).decode()


def armour(kind, newline="\n"):
    return f"-----BEGIN {kind} KEY-----{newline}{HERE}{newline}-----END {kind} KEY-----{newline}"


def secrets(seed=1):
    """(text, the secret in it) pairs."""
    m = Maker(seed)
    items = [
        # Environment files and listings
        ("$ cat .env\nDEBUG=true\nOPENAI_API_KEY=<<>>\nPORT=8000\n", "sk-" + "proj-" + m.chars(120, URLSAFE)),
        ("SHELL=/bin/bash\nANTHROPIC_API_KEY=<<>>\nLANG=C.UTF-8\n", "sk-" + "ant-api03-" + m.chars(93, URLSAFE) + "AA"),
        ("DB_HOST=127.0.0.1\nDB_USERNAME=forge\nDB_PASSWORD=<<>>\n", m.chosen()),
        ("APP_NAME=Laravel\nAPP_ENV=production\nAPP_KEY=base64:<<>>\nAPP_DEBUG=false\n", m.b64(32)),
        ("DATABASE_URL=postgresql://app:<<>>@db.internal:5432/orders?sslmode=require\n", m.chars(20)),
        ('declare -x AWS_REGION="eu-west-1"\ndeclare -x AWS_SECRET_ACCESS_KEY="<<>>"\n', m.b64(30)),
        ("NEXTAUTH_URL=http://localhost:3000\nNEXTAUTH_SECRET=<<>>\n", m.b64(32)),
        ("SMTP_HOST=smtp.example.com\nSMTP_USER=alerts\nSMTP_PASS=<<>>\n", m.weak()),
        ("REDIS_URL=redis://:<<>>@cache.internal:6379/0\n", m.hex(32)),
        ("SUPABASE_URL=https://qzkd.supabase.example\nSUPABASE_SERVICE_ROLE_KEY=<<>>\n", m.jwt()),
        ("AZURE_OPENAI_ENDPOINT=https://acme.example/\nAZURE_OPENAI_KEY=<<>>\n", m.hex(32)),
        ("./deploy/.env.prod:14:TWILIO_AUTH_TOKEN=<<>>\n", m.hex(32)),
        (
            "Name                           Value\n----                           -----\nMISTRAL_API_KEY                <<>>\nOS                             Windows_NT\n",
            m.chars(32),
        ),
        ("=== shop-api Config Vars\nLOG_LEVEL:       info\nSECRET_KEY_BASE: <<>>\n", m.hex(128)),
        # Configuration files
        ("[default]\nregion = us-east-1\naws_secret_access_key = <<>>\n", m.b64(30)),
        ("services:\n  db:\n    image: postgres:16\n    environment:\n      POSTGRES_PASSWORD: <<>>\n", m.weak()),
        ("    environment:\n      - MYSQL_DATABASE=shop\n      - MYSQL_ROOT_PASSWORD=<<>>\n", m.chosen()),
        (
            "apiVersion: v1\nkind: Secret\ntype: Opaque\ndata:\n  username: YWRtaW4=\n  password: <<>>\n",
            base64.b64encode(m.chosen().encode()).decode(),
        ),
        ('        env:\n        - name: PAYMENTS_API_TOKEN\n          value: "<<>>"\n', m.chars(36)),
        ("spring.datasource.username=billing\nspring.datasource.password=<<>>\n", m.managed()),
        (
            '{\n  "ConnectionStrings": {\n    "Default": "Server=sql01;Database=Crm;User Id=sa;Password=<<>>;Encrypt=True"\n  }\n}',
            m.chosen(),
        ),
        (
            "<server>\n  <id>releases</id>\n  <username>deployer</username>\n  <password><<>></password>\n</server>",
            m.chosen(),
        ),
        ("//npm.example.com/:_authToken=<<>>\nalways-auth=true\n", "npm" + "_" + m.chars(36)),
        ("[pypi]\nusername = __token__\npassword = <<>>\n", "pypi" + "-AgEIcHlwaS5vcmc" + m.chars(120, URLSAFE)),
        ("machine api.example.com\n  login ci@example.com\n  password <<>>\n", m.uuid()),
        ('{\n\t"auths": {\n\t\t"registry.example.com": {\n\t\t\t"auth": "<<>>"\n\t\t}\n\t}\n}', m.basic("builder")),
        ("users:\n- name: admin\n  user:\n    token: <<>>\n", m.chars(64, LOWER)),
        (
            '{"type": "service_account", "project_id": "acme-prod", "private_key": "' + armour("PRIVATE", "\\n") + '"}',
            m.key_lines(8, joiner="\\n"),
        ),
        ("$ cat ~/.ssh/id_ed25519\n" + armour("OPENSSH PRIVATE"), m.key_lines(5, 70)),
        ("define( 'DB_USER', 'wp_blog' );\ndefine( 'DB_PASSWORD', '<<>>' );\n", m.managed()),
        ('region      = "eu-central-1"\ndb_password = "<<>>"\n', m.phrase()),
        ("[Interface]\nAddress = 10.8.0.2/24\nPrivateKey = <<>>\n", m.b64(32)),
        ("production:\n  adapter: postgresql\n  username: rails\n  password: <<>>\n  pool: 5\n", m.chosen("!@")),
        ("bind 127.0.0.1\nport 6379\nrequirepass <<>>\nmaxmemory 2gb\n", m.chars(28)),
        (
            '{"mcpServers": {"search": {"command": "npx", "env": {"BRAVE_API_KEY": "<<>>"}}}}',
            "BSA" + m.chars(28, URLSAFE),
        ),
        ("$ cat ~/.pgpass\ndb.internal:5432:analytics:reporter:<<>>\n", m.chars(18)),
        (
            "receivers:\n- name: ops\n  slack_configs:\n  - api_url: https://hooks.slack"
            + ".com/services/T0"
            + m.chars(8, UPPER)
            + "/B0"
            + m.chars(8, UPPER)
            + "/<<>>\n",
            m.chars(24),
        ),
        (
            "DefaultEndpointsProtocol=https;AccountName=acmelogs;AccountKey=<<>>;EndpointSuffix=core.windows.net",
            m.b64(64),
        ),
        # Source code
        (
            "# SECURITY WARNING: keep it private\nSECRET_KEY = '<<>>'\nDEBUG = False\n",
            m.chars(50, LOWER + "!@#$%^&*(-_=+)"),
        ),
        ("const stripe = require('stripe')('<<>>');\n", "sk" + "_live_" + m.chars(48)),
        ('conn = psycopg2.connect(host="10.0.3.7", user="etl", password="<<>>", dbname="dw")\n', m.chosen()),
        ('const (\n\tbaseURL = "https://api.example.com"\n\tapiKey  = "<<>>"\n)\n', m.hex(40)),
        ('    private static final String CLIENT_SECRET = "<<>>";\n', m.chars(3) + "8Q~" + m.chars(34, ALNUM + "._~-")),
        ('genai.configure(api_key="<<>>")\n', "AI" + "zaSy" + m.chars(33, URLSAFE)),
        ("await mongoose.connect('mongodb+srv://appuser:<<>>@cluster0.example.net/shop');\n", quote(m.chosen("@#"))),
        ('r = requests.get(url, auth=("svc_reports", "<<>>"), timeout=10)\n', m.chosen()),
        ('bot = telebot.TeleBot("<<>>")\n', m.digits(10) + ":AA" + m.chars(33, URLSAFE)),
        ('from huggingface_hub import login\nlogin("<<>>")\n', "hf" + "_" + m.chars(34, string.ascii_letters)),
        ('let api_token: &str = "<<>>";\n', m.chars(40, URLSAFE)),
        (
            "CREATE USER readonly WITH PASSWORD '<<>>';\nGRANT SELECT ON ALL TABLES IN SCHEMA public TO readonly;\n",
            m.chosen(),
        ),
        ("mysql> CREATE USER 'app'@'%' IDENTIFIED BY '<<>>';\nQuery OK, 0 rows affected (0.01 sec)\n", m.managed()),
        (
            '@@ -3,4 +3,4 @@\n import os\n-SENDGRID = "<<>>"\n+SENDGRID = os.environ["SENDGRID"]\n',
            "SG" + "." + m.chars(22, URLSAFE) + "." + m.chars(43, URLSAFE),
        ),
        # Shell commands
        ('curl -s https://api.example.com/v4/zones -H "Authorization: Bearer <<>>"', m.chars(40, URLSAFE)),
        ("curl -u admin:<<>> http://localhost:9200/_cat/indices", m.chars(20)),
        ("mysql -h db.internal -u root -p<<>> shop < dump.sql", m.chosen()),
        ("PGPASSWORD=<<>> psql -h localhost -U postgres -c 'select 1'", m.weak()),
        ("docker login registry.example.com --username ci --password <<>>", m.chars(24)),
        ("$ git remote -v\norigin\thttps://<<>>@github.com/acme/site.git (fetch)\n", "gh" + "p_" + m.chars(36)),
        ("export GROQ_API_KEY=<<>>", "gs" + "k_" + m.chars(52)),
        ("sshpass -p '<<>>' ssh deploy@10.0.0.12 uptime", m.chosen()),
        ("kubectl create secret generic api --from-literal=jwt-secret=<<>> -n prod", m.hex(48)),
        ('$env:PINECONE_API_KEY = "<<>>"', m.uuid()),
        ("  512  redis-cli -h cache.internal -a <<>> info memory\n  513  exit\n", m.chars(24)),
        ("curl -H 'X-Api-Key: <<>>' 'http://localhost:8989/api/v3/series'", m.hex(32)),
        ("helm upgrade --install grafana grafana/grafana --set adminPassword=<<>> --wait", m.chosen()),
        (
            "root  1841  0.3  1.1 1260 452 ?  Ssl  09:12  0:41 /usr/bin/cloudflared tunnel run --token <<>>\n",
            "eyJhIjoi" + m.chars(140),
        ),
        # HTTP
        (
            "> GET /v2/account HTTP/1.1\n> Host: api.example.com\n> Authorization: Basic <<>>\n> Accept: */*\n",
            m.basic("ops"),
        ),
        (
            "HTTP/1.1 302 Found\r\nLocation: /home\r\nSet-Cookie: sessionid=<<>>; HttpOnly; Path=/; SameSite=Lax\r\n",
            m.chars(32, LOWER),
        ),
        ('{"access_token":"<<>>","expires_in":3599,"token_type":"Bearer"}', "ya" + "29.a0" + m.chars(140, URLSAFE)),
        ('{"token_type": "bearer", "refresh_token": "<<>>", "scope": "read write"}', m.chars(48, URLSAFE)),
        (
            "POST /oauth/token HTTP/1.1\nContent-Type: application/x-www-form-urlencoded\n\ngrant_type=client_credentials&client_id=reports&client_secret=<<>>",
            m.chars(43, URLSAFE),
        ),
        ("GET /dashboard HTTP/1.1\nHost: app.example.com\nCookie: theme=dark; JSESSIONID=<<>>\n", m.hex(32).upper()),
        (
            "https://acme.blob.example.net/backups/db.bak?sv=2022-11-02&sp=r&se=2027-01-01T00%3A00%3A00Z&sig=<<>>",
            quote(m.b64(32), safe=""),
        ),
        ('curl -X POST localhost:8080/login -d \'{"email":"ana@example.com","password":"<<>>"}\'', m.chosen()),
        (
            "send: b'GET /api/v4/projects HTTP/1.1\\r\\nHost: git.example.com\\r\\nPRIVATE-TOKEN: <<>>\\r\\n\\r\\n'",
            "gl" + "pat-" + m.chars(20, URLSAFE),
        ),
        # Logs and tracebacks
        (
            "requests.exceptions.HTTPError: 429 Client Error: Too Many Requests for url: https://api.example.org/data/2.5/weather?q=Oslo&appid=<<>>",
            m.hex(32),
        ),
        (
            '10.1.4.2 - - [12/Mar/2026:10:14:07 +0000] "GET /export?format=csv&api_key=<<>> HTTP/1.1" 200 5120',
            m.chars(32),
        ),
        ("kombu.exceptions.OperationalError: cannot connect to amqp://worker:<<>>@rabbit:5672//: timed out", m.weak()),
        ("DEBUG app.config loaded Settings(env='prod', db_user='api', db_pass='<<>>', workers=4)", m.chosen()),
        (
            "AxiosError: Request failed with status code 401\n    headers: {\n      Accept: 'application/json',\n      Authorization: 'Token <<>>'\n    },\n",
            m.hex(40),
        ),
        ('level=error msg="connect failed" dsn="host=pg user=ledger password=<<>> dbname=ledger"', m.chars(16)),
        (
            "[I 09:31:02.114 ServerApp] Jupyter Server is running at:\n[I 09:31:02.114 ServerApp] http://127.0.0.1:8888/lab?token=<<>>\n",
            m.hex(48),
        ),
        (
            "2026-03-12T10:00:01.2Z  WARN 1 --- [main] UserDetailsServiceAutoConfiguration :\n\nUsing generated security password: <<>>\n",
            m.uuid(),
        ),
        (
            "self = <Client>, channel = '#alerts'\ntoken = '<<>>'\n\n>       assert response['ok']\nE       assert False\n",
            "xo" + "xb-" + m.digits(12) + "-" + m.digits(13) + "-" + m.chars(24),
        ),
        (
            "panic: dial failed for orders:<<>>@tcp(10.2.0.5:3306)/orders?parseTime=true\n\ngoroutine 1 [running]:\n",
            m.chars(16),
        ),
        ('{"level":"debug","msg":"request","body":"{\\"user\\":\\"kim\\",\\"apiKey\\":\\"<<>>\\"}"}', m.chars(32)),
        # Output of command-line tools and CI
        (
            '{\n    "Credentials": {\n        "SessionToken": "<<>>",\n        "Expiration": "2026-03-12T11:00:00Z"\n    }\n}',
            "IQoJb3JpZ2luX2Vj" + m.b64(240),
        ),
        (
            "Key                  Value\n---                  -----\ntoken                <<>>\ntoken_duration       768h\n",
            "hv" + "s." + m.chars(90, URLSAFE),
        ),
        (
            '{\n  "appId": "' + m.uuid() + '",\n  "displayName": "deployer",\n  "password": "<<>>"\n}',
            m.chars(5) + "~" + m.chars(34, ALNUM + "._-"),
        ),
        ("$ gh auth token\n<<>>\n", "gh" + "o_" + m.chars(36)),
        ("[Pipeline] sh\n+ sonar-scanner -Dsonar.projectKey=web -Dsonar.token=<<>>\n", "sq" + "p_" + m.hex(40)),
        (
            "Step 4/9 : RUN pip install --extra-index-url https://ci:<<>>@packages.example.com/simple acme-core\n ---> Running in 4f1c2a9be07d\n",
            m.chars(32),
        ),
        (
            '            "Env": [\n                "PATH=/usr/local/bin:/usr/bin",\n                "DD_API_KEY=<<>>"\n            ],\n',
            m.hex(32),
        ),
        ("Initializing database\n[Note] [Entrypoint]: GENERATED ROOT PASSWORD: <<>>\n", m.b64(24)),
        # People
        ("here's my key, can you check why it gives a 401? <<>>", "sk-" + "or-v1-" + m.hex(64)),
        (
            "Log in to the staging admin as qa@example.com, the password is <<>> and then check the invoices page.",
            m.chosen(),
        ),
        ("Use this API key for the shipping service: <<>>", m.chars(32)),
        ("Hallo Jonas, hier die Zugangsdaten für den FTP-Server.\nBenutzer: jonas\nPasswort: <<>>\n", m.chosen()),
        ("## Test accounts\n\n- **Username:** demo_admin\n- **Password:** `<<>>`\n", m.chosen()),
        ("数据库地址 10.0.0.8，用户名 root，密码：<<>>，帮我查一下订单表", m.weak()),
    ]
    return [(text.replace(HERE, secret), secret) for text, secret in items]


def innocents(seed=2):
    m = Maker(seed)
    return [
        f"commit {m.hex(40)}\nAuthor: Ana <ana@example.com>\n\n    Rotate the API key on start-up\n",
        f"Digest: sha256:{m.hex(64)}\nStatus: Downloaded newer image for postgres:16",
        f'"integrity": "sha512-{m.b64(64)}"',
        f"x-request-id: {m.uuid()}",
        f'ETag: "{m.hex(32)}"',
        '{"usage": {"prompt_tokens": 1842, "completion_tokens": 96, "total_tokens": 1938}}',
        "max_tokens=4096",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "password = getpass.getpass()",
        "const token = await getAccessToken(user);",
        "OPENAI_API_KEY=your-api-key-here",
        "DB_PASSWORD=",
        "password: ${DB_PASSWORD}",
        "GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}",
        'curl -H "Authorization: Bearer $TOKEN" https://api.example.com/me',
        "Authorization: Bearer <token>",
        "postgresql://localhost:5432/orders",
        "postgresql://user:${PASSWORD}@db:5432/app",
        "git@github.com:acme/site.git",
        "ssh://git@git.example.com:2222/acme/site.git",
        'FATAL:  password authentication failed for user "postgres"',
        "Your password is too short. It must have at least 12 characters.",
        "The password is stored in the team vault.",
        "Enter password: ",
        "Password: ********",
        "PasswordAuthentication no\nPermitRootLogin prohibit-password\n",
        "password_min_length: 12",
        "PASSWORD_RESET_TIMEOUT = 3600",
        "POSTGRES_PASSWORD_FILE=/run/secrets/db_password",
        "secretName: ingress-tls-2026",
        "valueFrom:\n  secretKeyRef:\n    name: db-credentials\n    key: password\n",
        "token_url: https://login.example.com/oauth2/token",
        '{"token_type": "Bearer", "expires_in": 3600}',
        'tokenizer = AutoTokenizer.from_pretrained("bert-base-uncased")',
        '"eos_token": "<|endoftext|>"',
        "SyntaxError: Unexpected token '}' in JSON at position 214",
        "def login(username: str, password: str) -> Session:",
        "interface Credentials { apiKey: string; secret?: string }",
        "self.secret_key = secret_key",
        "client = Client(api_key=settings.API_KEY, timeout=30)",
        'if password == "":\n    raise ValueError("password: required")',
        '<input type="password" name="password" autocomplete="current-password">',
        '"password": "Password",\n"forgot_password": "Forgot your password?"',
        "password VARCHAR(255) NOT NULL,",
        "SELECT id, token FROM sessions WHERE token = $1;",
        f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{m.chars(43)} ana@laptop",
        armour("PUBLIC").replace(HERE, m.key_lines(4)),
        f"-----BEGIN CERTIFICATE-----\n{m.key_lines(6)}\n-----END CERTIFICATE-----\n",
        f"ED25519 key fingerprint is SHA256:{m.b64(32)[:-1]}.",
        f"gpg: using RSA key {m.hex(40).upper()}",
        f"Cache restored from key: Linux-pip-{m.hex(64)}",
        '{"Key": "exports/2026/03/orders-00017.parquet", "Size": 88213}',
        f'"idempotency_key": "{m.uuid()}"',
        f'"client_id": "{m.uuid()}"',
        f'kms_key_id = "arn:aws:kms:eu-west-1:{m.digits(12)}:key/{m.uuid()}"',
        f'"id": "chatcmpl-{m.chars(29)}"',
        f'"tool_use_id": "toolu_01{m.chars(22)}"',
        f"Charged customer cus_{m.chars(14)} with payment pi_{m.chars(24)}",
        f"traceparent: 00-{m.hex(32)}-{m.hex(16)}-01",
        f'<img src="data:image/png;base64,iVBORw0KGgo{m.b64(90)}">',
        f"https://docs.example.com/document/d/{m.chars(44, URLSAFE)}/edit",
        "https://shop.example.com/search?q=password+manager&page=2",
        "https://example.com/items?sort_key=created_at&order=desc",
        f"golang.org/x/oauth2 v0.21.0 h1:{m.b64(32)}",
        f"requests==2.32.3 --hash=sha256:{m.hex(64)}",
        '"jsonwebtoken": "^9.0.2",\n"js-tokens": "4.0.0",',
        "pip install scikit-learn sk-video",
        "git checkout -b task-1842-refresh-token-rotation-for-mobile",
        "mkdir -p build/release && cp -p app build/release",
        "docker run -p 8080:80 -u 1000:1000 nginx:1.27",
        "mysql -u root -p shop",
        "ssh -p 2222 deploy@10.0.0.12",
        "echo $REGISTRY_TOKEN | docker login --username ci --password-stdin",
        "  --password TEXT   The password to log in with.\n  --token TOKEN     An access token.",
        "PWD=/home/ana/projects/site\nOLDPWD=/home/ana",
        "SSH_AUTH_SOCK=/tmp/ssh-XXXXk3Jd9a/agent.2211",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/service-account.json",
        "TOKENIZERS_PARALLELISM=false",
        "root:x:0:0:root:/root:/bin/bash",
        "tests/test_auth.py::test_password_reset PASSED   [ 42%]",
        "ok 12 - pass: 118, fail: 0",
        "secret/db-credentials created",
        "NAME             TYPE     DATA   AGE\napi-token-7xk2p   Opaque   1      41d",
        '  + password = (sensitive value)\n  + username = "app"',
        'WWW-Authenticate: Bearer realm="api", error="invalid_token"',
        "Access-Control-Allow-Credentials: true",
        "fetch(url, { credentials: 'same-origin' })",
        "Basic authentication is deprecated; use a bearer token instead.",
        "The secret is patience, and a very hot oven.",
        "Key: C minor, 120 bpm",
        '<li key="row-2026-03-12">',
        "PRIMARY KEY (tenant_id, created_at)",
        "auth: oauth2\nauthor: Maria Keller",
        'API_KEY_HEADER = "X-Api-Key"',
        "ssl_certificate_key /etc/nginx/tls/example.com.key;",
        f"Token: USDC\nContract: 0x{m.hex(40)}",
        "Token token = lexer.nextToken();",
        "Passwort vergessen? Bitte wenden Sie sich an den Support.",
        "密码长度至少为8位，请重新输入",
        f"pod/api-7d9f8b6c5d-x2k4q   container id containerd://{m.hex(64)}",
    ]
