"""A server whose certificate is not trusted, or that has none: each error names its fix."""

import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from surefoot import Unavailable
from surefoot.connection.connect import open_connection
from surefoot.mcp import MCPServer
from surefoot.storage.converter import with_storage


@pytest.fixture
def pem(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = draft.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    encoding, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, plain)
    (tmp_path / "key.pem").write_bytes(secret)
    (tmp_path / "ca.pem").write_bytes(certificate.public_bytes(encoding))
    return tmp_path / "ca.pem"


@pytest.fixture
def address(pem):
    """Of a server that answers every request with HTTP 403."""

    class Forbidding(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(403)

        do_POST = do_PUT

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, pem.with_name("key.pem"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Forbidding) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


async def test_temporal(address, pem, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)
    monkeypatch.setenv("TEMPORAL_TLS", "true")
    with pytest.raises(Unavailable, match="set TEMPORAL_TLS_SERVER_CA_CERT_PATH"):
        await open_connection()
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(pem))
    with pytest.raises(Unavailable, match="H2NotNegotiated"):
        await open_connection()


async def test_an_mcp_server(address, pem, monkeypatch):
    server = MCPServer("crm", url=f"https://{address}/mcp")
    with pytest.raises(Unavailable, match="set SSL_CERT_FILE"):
        await server.list_tools()
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    with pytest.raises(Unavailable, match="HTTP 403"):
        await server.list_tools()


async def test_a_bucket(address, pem, monkeypatch):
    async def store(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        with pytest.raises(Unavailable) as refusal:
            await with_storage().encode(["x" * 200_000])
        return str(refusal.value)

    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "test"}
    bucket = {"SUREFOOT_STORE": "s3://payloads", "AWS_ALLOW_HTTP": "false", **keys}
    for name in ("AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    assert "AWS_ALLOW_HTTP=true" in await store(AWS_ENDPOINT_URL=f"http://{address}", **bucket)
    assert "set SSL_CERT_FILE" in await store(AWS_ENDPOINT_URL=f"https://{address}")
    assert "403" in await store(SSL_CERT_FILE=pem)
