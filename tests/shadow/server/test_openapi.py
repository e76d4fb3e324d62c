import json
import re

from shadow.server import app, openapi


def test_schemas_keep_their_published_names_and_every_reference_resolves():
    document = openapi.document(app.ENDPOINTS)
    names = document["components"]["schemas"].keys()
    assert {"Entry", "Envelope", "Estimate", "Result", "Report", "Hold"} <= names
    assert set(re.findall(r'/schemas/([^"]+)"', json.dumps(document))) <= names
