import json, os, sys
from types import SimpleNamespace
from urllib.parse import parse_qsl

import psycopg
from exports import export_orders

with psycopg.connect(os.environ["DATABASE_URL"]) as conn:
    for form in sys.argv[1:]:
        status, text = export_orders(conn, SimpleNamespace(id=7, tenant_id=42), dict(parse_qsl(form)))
        print(json.dumps({"status": status, "type": "text/plain", "text": text}))
