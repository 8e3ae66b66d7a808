"""Places for spans to go: an OTLP receiver, and a real Jaeger."""

import json
import os
import shutil
import socket
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

JAEGER = shutil.which("jaeger-all-in-one")


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    start: int
    end: int


def tree(spans):
    """How often each path of span names occurs. A span that came twice counts twice."""
    by_id = {span.id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent])} > {span.name}" if span.parent in by_id else span.name

    return Counter(map(path, spans))


def _plain(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.spans, self.metrics, self.bytes = [], {}, b""
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def trace_of(self, run):
        """The run's trace, once its root has come."""
        for span in self.spans:
            about = span.attributes
            if "surefoot.status" in about and about["surefoot.run.id"] == run.id:
                return [each for each in self.spans if each.trace == span.trace]
        return None

    def points(self, name, **labels):
        return [
            point for about, point in self.metrics.get(name, ()) if labels.items() <= about.items()
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.bytes += body
        if self.path == "/v1/traces":
            self.server.spans += [
                Span(
                    *(s.name, s.trace_id.hex(), s.span_id.hex(), s.parent_span_id.hex()),
                    *(_plain(s.attributes), s.start_time_unix_nano, s.end_time_unix_nano),
                )
                for resource in ExportTraceServiceRequest.FromString(body).resource_spans
                for scope in resource.scope_spans
                for s in scope.spans
            ]
        else:
            self.server.metrics |= {
                m.name: [
                    (_plain(p.attributes), p) for p in getattr(m, m.WhichOneof("data")).data_points
                ]
                for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics
                for scope in resource.scope_metrics
                for m in scope.metrics
            }
        self.send_response(200)
        self.end_headers()

    def log_message(self, *args):
        pass


_LISTENERS = """admin.http.host-port collector.grpc-server.host-port collector.http-server.host-port
collector.zipkin.host-port http-server.host-port processor.jaeger-binary.server-host-port
processor.jaeger-compact.server-host-port processor.zipkin-compact.server-host-port
query.grpc-server.host-port query.http-server.host-port"""


class Jaeger:
    """conda-forge's Jaeger is older than OTLP, so spans reach it in Zipkin's format."""

    def __init__(self):
        with ExitStack() as stack:
            self.at = {
                flag: "{}:{}".format(
                    *stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()
                )
                for flag in _LISTENERS.split()
            }
        zipkin = self.at["collector.zipkin.host-port"]
        self.env = {
            "OTEL_TRACES_EXPORTER": "zipkin_json",
            "OTEL_EXPORTER_ZIPKIN_ENDPOINT": f"http://{zipkin}/api/v2/spans",
        }

    def get(self, path):
        try:
            url = f"http://{self.at['query.http-server.host-port']}/api/{path}"
            with build_opener(ProxyHandler({})).open(url) as response:
                return json.load(response)
        except URLError:
            return None

    def trace(self, id):
        found = self.get(f"traces/{id}?raw=true")
        return [
            Span(
                *(s["operationName"], s["traceID"], s["spanID"]),
                s["references"][0]["spanID"] if s["references"] else "",
                {tag["key"]: tag["value"] for tag in s["tags"]},
                *(s["startTime"], s["startTime"] + s["duration"]),
            )
            for s in (found["data"][0]["spans"] if found else ())
        ]


@contextmanager
def jaeger():
    server = Jaeger()
    flags = server.at | {"reporter.grpc.host-port": server.at["collector.grpc-server.host-port"]}
    with subprocess.Popen(
        [JAEGER, "--log-level=error", *(f"--{flag}={at}" for flag, at in flags.items())],
        env=os.environ | {"JAEGER_DISABLED": "true"},  # Or it would trace itself.
    ) as process:
        try:
            yield server
        finally:
            process.kill()
