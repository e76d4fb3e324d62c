"""Writes the error for a call that is not carried out, in a shape that the caller's SDK can parse."""

import json
import re
from collections.abc import Iterable
from http import HTTPStatus
from xml.sax.saxutils import escape

from judges import Origin, Step
from sampler import Headers, Request
from shadow.formats.bodies import header
from shadow.tools.results import ToolResult, error_body

REFUSAL = "Not carried out: this is a shadow run, in which nothing may be changed."
# Takes the place of each secret in the `.env` files that a sealed command sees.
WITHHELD = "withheld-by-shadow"

_AWS_SERVICE = re.compile(r"AWS4-\S+ Credential=\S+/([\w-]+)/aws4_request")
_AWS_CODE = "AccessDenied"
_XML_SERVICES = ("route53", "cloudfront")
# The first is read by the SDKs of OpenAI and Anthropic.
_DO_NOT_RETRY = (("X-Should-Retry", "false"), ("Stripe-Should-Retry", "false"))


def was_refused(steps: Iterable[Step]) -> bool:
    """Returns whether a seal refused any of these calls for going to a host that nobody declared."""
    return any(step.origin is Origin.REFUSED for step in steps)


def has_withheld_key(request: Request) -> bool:
    """Returns whether a request carries the made-up value that a seal gave in place of a secret."""
    return WITHHELD in request.target or any(WITHHELD in value for _, value in request.headers)


def refusal(request_headers: Headers, message: str = REFUSAL) -> ToolResult:
    """Returns a 403, which no SDK retries. AWS's SDKs get it in their service's protocol."""
    content_type, body = "application/json", json.dumps(error_body(message))
    headers: Headers = _DO_NOT_RETRY
    if signed_for := _AWS_SERVICE.match(header(request_headers, "authorization")):
        headers = (("X-Amzn-ErrorType", _AWS_CODE),)
        content_type, body = _aws_error(signed_for[1], request_headers, message)
    return ToolResult(HTTPStatus.FORBIDDEN.value, (("Content-Type", content_type), *headers), body.encode())


def _aws_error(service: str, request_headers: Headers, message: str) -> tuple[str, str]:
    """Returns the content type and the body."""
    error = f"<Error><Code>{_AWS_CODE}</Code><Message>{escape(message)}</Message></Error>"
    sent_type = header(request_headers, "content-type")
    if service == "s3":
        return "text/xml", error
    if service == "ec2":
        return "text/xml", f"<Response><Errors>{error}</Errors></Response>"
    if service in _XML_SERVICES or "form-urlencoded" in sent_type:
        return "text/xml", f"<ErrorResponse>{error}</ErrorResponse>"
    if "cbor" in header(request_headers, "smithy-protocol"):
        return "application/cbor", ""
    return "application/json", json.dumps({"__type": _AWS_CODE, "message": message})
