import json, os, sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import django
from django.conf import settings

url = urlsplit(os.environ["DATABASE_URL"])
settings.configure(
    SECRET_KEY="test", ALLOWED_HOSTS=["testserver"], USE_TZ=True, ROOT_URLCONF=__name__,
    INSTALLED_APPS=["shop"], MIDDLEWARE=[__name__ + ".log_in"],
    DATABASES={"default": {
        "ENGINE": "django.db.backends.postgresql", "ATOMIC_REQUESTS": True, "NAME": url.path[1:],
        "HOST": url.hostname, "PORT": url.port, "USER": url.username, "PASSWORD": url.password,
    }},
)
os.mkdir("shop")
os.rename("models.py", "shop/models.py")
django.setup()

from django.test import Client
from django.urls import path
from shop.models import ExportJob
from views import export_orders

urlpatterns = [path("exports", export_orders)]


def log_in(respond):
    def middleware(request):
        request.user = SimpleNamespace(pk=7, tenant_id=42)
        return respond(request)
    return middleware


job = ExportJob.objects.create(
    report="orders", tenant_id="42", requested_by="7", columns=["id", "total"], filters={"status": "new"})
listed = ExportJob.objects.filter(tenant_id="42", requested_by="7").latest("created_at")
assert (listed.id, listed.format, listed.columns) == (job.id, "csv", ["id", "total"]), vars(listed)

for form in sys.argv[1:]:
    response = Client().post("/exports", form, content_type="application/x-www-form-urlencoded")
    print(json.dumps({
        "status": response.status_code, "type": response["Content-Type"],
        "text": response.get("Location") or response.content.decode(),
    }))
