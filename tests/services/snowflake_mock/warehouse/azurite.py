"""Reads azure:// URLs from Azurite, whose one account stands for every account."""

import base64
import hmac
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import ProxyHandler, build_opener
from xml.etree import ElementTree

from snowflake_mock import errors

# Azurite's published account and key.
ACCOUNT = "devstoreaccount1"
KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="


def _reader_token() -> dict[str, str]:
    rights, expiry, version = "rl", "2099-01-01T00:00:00Z", "2019-12-12"
    signed = f"{ACCOUNT}\n{rights}\nb\nco\n\n{expiry}\n\n\n{version}\n"
    signature = base64.b64encode(hmac.digest(base64.b64decode(KEY), signed.encode(), "sha256")).decode()
    return {"sp": rights, "ss": "b", "srt": "co", "se": expiry, "sv": version, "sig": signature}


class Azurite:
    def __init__(self, endpoint: str | None) -> None:
        self._endpoint = endpoint
        self._opener = build_opener(ProxyHandler({}))

    def under(self, url: str) -> list[str]:
        host, container, prefix = url.removeprefix("azure://").split("/", 2)
        query, urls = {"restype": "container", "comp": "list", "prefix": prefix}, []
        while True:
            page = ElementTree.fromstring(self._get(container, query)[1])
            urls += [f"azure://{host}/{container}/{name.text}" for name in page.findall("Blobs/Blob/Name")]
            if not (marker := page.findtext("NextMarker")):
                return urls
            query["marker"] = marker

    def read(self, url: str) -> tuple[str, bytes]:
        """A blob's ETag and content."""
        return self._get(url.removeprefix("azure://").partition("/")[2], {})

    def _get(self, path: str, query: dict[str, str]) -> tuple[str, bytes]:
        if self._endpoint is None:
            raise errors.not_implemented("an azure:// stage without MEDALIST_TEST_AZURE_URL")
        address = f"{self._endpoint}/{quote(path)}?{urlencode(query | _reader_token(), quote_via=quote)}"
        try:
            with self._opener.open(address, timeout=30) as reply:
                return reply.headers.get("ETag", ""), reply.read()
        except HTTPError as error:
            if error.headers.get("x-ms-error-code") == "BlobNotFound":
                raise FileNotFoundError(path) from error
            raise
