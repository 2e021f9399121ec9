"""`python -m benchmarks.trial [DEMAND]`: times thirty days of `practice trial`, twice.

A scripted model publishes four right services and sleeps, so nearly all the time is the trial's.
"""

import json
import resource
import subprocess
import sys
import time
from contextlib import closing

from benchmarks.setting import heading, row
from tests.support.owner import COMMAND
from tests.support.provider import Answer, Provider, call, say

PROGRAM = """\
import csv, hashlib, io, json, re, sys
job, asked = sys.argv[1], json.load(sys.stdin)
if job == "sha256":
    said = {"hash": hashlib.sha256(asked["text"].encode()).hexdigest()}
elif job == "emails":
    said = {"emails": re.findall(r"[\\w.+-]+@\\w+(?:\\.\\w+)+", asked["text"])}
elif job == "csv":
    said = {"rows": list(csv.DictReader(io.StringIO(asked["csv"])))}
else:
    iban = asked["iban"].replace(" ", "")
    said = {"valid": int("".join(str(int(c, 36)) for c in iban[4:] + iban[:4])) % 97 == 1}
print(json.dumps(said))
"""
SERVICES = [
    ("sha256", "SHA256 hash of a text, as a hex digest.", "0.002", {"text": "abc"}),
    ("emails", "Extracts the email addresses in a text.", "0.008", {"text": "a@b.example"}),
    ("csv", "Converts CSV to JSON rows.", "0.008", {"csv": "a,b\n1,2"}),
    ("iban", "Validates an IBAN.", "0.015", {"iban": "DE89370400440532013000"}),
]


def script():
    fields = ("name", "description", "price_usd", "example")
    published = [
        ("publish_service", dict(zip(fields, s, strict=True), command=command, tags=[s[0]]))
        for s in SERVICES
        for command in [f"python3 do.py {s[0]}"]
    ]
    return [
        call("search_market"),
        Answer(calls=[("write_file", {"path": "do.py", "content": PROGRAM}), *published]),
        call("sleep", duration_seconds=10 * 86_400),
        call("list_services"),
        say("Four services are on sale."),
    ]


def main(demand):
    heading("Run", "Seconds", "Of CPU", "Sales", "Profit", "The same JSON as the first")
    printed, cpu_before = [], 0
    with closing(Provider()) as provider:
        for number in (1, 2):
            provider.script, began = script(), time.perf_counter()
            words = f"practice trial --model openai:gpt-5.2 --demand {demand} --yes --json"
            ran = subprocess.run(
                [*COMMAND, *words.split(), "--base-url", provider.url],
                capture_output=True,
                check=True,
            )
            printed.append(ran.stdout)
            life, cpu = (
                json.loads(ran.stdout),
                sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
            )
            seconds = (f"{each:.0f}" for each in (time.perf_counter() - began, cpu - cpu_before))
            sold = sum(service["sold"] for service in life["funnel"])
            row(number, *seconds, sold, life["profit"], ran.stdout == printed[0])
            cpu_before = cpu


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "real")
