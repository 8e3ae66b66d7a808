"""What to do about a TLS certificate that is not trusted."""

from __future__ import annotations

import re

# In OpenSSL's words, and in those of rustls, which Temporal's client and obstore use.
_REFUSED = re.compile(r"CERTIFICATE_VERIFY_FAILED|InvalidCertificate")


def certificate_fix(said: str, variable: str = "SSL_CERT_FILE") -> str:
    """The advice for an error that says this, or nothing if it is not about a certificate."""
    if not _REFUSED.search(said):
        return ""
    return (
        "Its TLS certificate is not trusted. If a private authority signed it, set "
        f"{variable} to a file with that authority's certificate. Otherwise check that it has not "
        "expired, and that it is for this host name."
    )
