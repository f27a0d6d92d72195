"""Judge from its source whether a service is disposable. Any sign that it reaches beyond its pass counts against it."""

import re
from collections.abc import Iterator

from loopd.languages import role_of
from loopd.onboarding import variables
from loopd.onboarding.project import ProjectFiles, TargetSetup

_READABLE_START = re.compile(
    r"(?:\w+=\S* +)*\S*?\b(?:python[\d.]*|(?:uv|hyper|guni)\w*corn|flask|fastapi|node|tsx|npm|npx|pnpm|yarn|uv|poetry) "
)
_CLIENTS = (
    r"requests|httpx|aiohttp|urllib3|urllib\.request|http\.client|axios|got|ky|node-fetch|superagent|undici|grpc\w*"
    r"|socket|smtplib|aiosmtplib|emails|(?:flask|fastapi)_mail|django\.core\.mail|nodemailer|resend|@?sendgrid|mailgun"
    r"|stripe|braintree|paypal\w*|twilio|@?slack\w*|(?:aio)?boto\w*|@?aws-sdk|google|@google-cloud|googleapis|@?azure"
    r"|firebase\w*|@?supabase|cloudinary|minio|openai|@?anthropic|@?langchain\w*|@ai-sdk|litellm|mistralai|groq|cohere"
    r"|celery|dramatiq|rq|(?:aio_)?pika|amqplib|bull\w*|\w*kafka\w*|nats|mqtt|paho|@?elastic\w*|opensearch\w*|neo4j"
    r"|cassandra|pymongo|motor|mongodb|pyodbc|mssql|oracledb|\w*memcache\w*|subprocess|(?:node:)?child_process"
)
_SIGNS = {
    "may call another service or program": (
        rf"^\s*(?:from|import) (?:[\w.]+, *)*(?:{_CLIENTS})\b|(?:from |require\()[\"'](?:{_CLIENTS})\b"
        r"|(?<![\w.])(?:fetch|urlopen)\(|\bhttps?\.(?:get|request)\(|\bos\.system\("
    ),
    "writes files": (
        r"""\bopen\((?:[^()\n]|\([^()\n]*\))*["'](?:[wax]b?\+?|rb?\+)["']|\.write_(?:text|bytes)\(|\bshutil\."""
        r"|\.unlink\(|\bos\.remove\(|\b(?:writeFile|appendFile|createWriteStream|unlink)(?:Sync)?\("
        r"|\b(?:FileField|ImageField|TinyDB|shelve|lowdb|nedb|multer|json-server)\b"
    ),
}
_DATABASE = re.compile(
    r"\b(?:sqlalchemy|sqlmodel|peewee|tortoise|DATABASES|prisma|sequelize|typeorm|knex|drizzle|duckdb)|sqlite", re.I
)
_ELSEWHERE = re.compile(r"(?:/|~|\.\./)\S*\.(?:db|sqlite3?|json)$|\w+(?:\+\w+)?://[^/]")
_HARMLESS_ADDRESS = re.compile(r"CORS|ORIGIN|FRONTEND|PUBLIC|SITE|REDIRECT|^(?:APP|BASE)_URL$")
_NOT_SERVED = {"public", "static"}


def why_not_disposable(project: ProjectFiles, setup: TargetSetup) -> str:
    """Give the first reason to think that a pass could cost money or change the user's data, or nothing."""
    return next(_reasons(project, setup), "")


def _reasons(project: ProjectFiles, setup: TargetSetup) -> Iterator[str]:
    if not setup.start:
        yield "loopd does not start the service"
    if setup.warnings:
        yield "the service may write to your own data"
    sources = {file: text for file, text in project.sources.items() if _NOT_SERVED.isdisjoint(file.parts)}
    unread = [file for file in project.files if role_of(file.name) == "code" and file not in project.sources]
    if not any(sources.values()) or not _READABLE_START.match(setup.start or ""):
        yield "loopd cannot tell from the source what the service writes to"
    for file in (file for file in unread if {"scripts", *_NOT_SERVED}.isdisjoint(file.parts)):
        yield f"loopd cannot tell what {file} does"
    for sign, pattern in _SIGNS.items():
        yield from (f"{file} {sign}" for file, text in sources.items() if re.search(pattern, text, re.MULTILINE))
    code = "\n".join(sources.values())
    if _DATABASE.search(code) and not (setup.postgres or setup.copied or ":memory:" in code):
        yield "loopd did not find where the service keeps its database"
    for variable in variables.read_by(project, sources):
        is_address = _ELSEWHERE.match(variable.value) and not _HARMLESS_ADDRESS.search(variable.name)
        if variable.name not in setup.env and (is_address or variable.name.endswith("_API_KEY")):
            yield f"{variable.name} may lead to another service or to your own data"
