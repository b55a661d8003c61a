"""Notifications of failed plans, sent to local mock servers."""

import json
import socketserver
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler
from threading import Thread

import pytest

pytestmark = pytest.mark.usefixtures("disabled_reports")


class WebhookHandler(BaseHTTPRequestHandler):
    """Fails the first request with a 503, and accepts the others."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.messages.append(body)
        self.send_response(200 if len(self.server.messages) > 1 else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


class SmtpHandler(socketserver.StreamRequestHandler):
    """A minimal SMTP server without TLS."""

    def handle(self):
        self.wfile.write(b"220 mock\r\n")
        for line in self.rfile:
            self.server.commands.append(line)
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.messages.append(message_from_bytes(content, policy=policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


@contextmanager
def run_mock_server(handler):
    with socketserver.TCPServer(("127.0.0.1", 0), handler) as server:
        server.messages, server.commands, server.port = [], [], server.server_address[1]
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_failed_plan_is_notified_once_per_channel(harness, invalid_sales_path):
    with run_mock_server(WebhookHandler) as webhook, run_mock_server(SmtpHandler) as smtp:
        harness.append_serve_setting(f'webhook = "http://127.0.0.1:{webhook.port}/secret"')
        harness.append_serve_setting(f'mail_server = "smtp://127.0.0.1:{smtp.port}"')
        harness.append_serve_setting('mail_to = "a@example.org"')
        harness.run_scheduler_until_idle(1, "05:00")
        assert (len(webhook.messages), len(smtp.messages)) == (1, 1)
        harness.start().run_scheduler_until_idle(1, "05:15")  # The failed webhook is retried.
        harness.run_scheduler_until_idle(1, "05:30")
    assert (len(webhook.messages), len(smtp.messages)) == (2, 1)
    assert (
        smtp.messages[0]["Subject"] == "shelfcast could not make the plan for Tuesday 3 June 2025"
    )
    assert webhook.messages[1]["event"] == "plan_failed"
    assert "sales/broken.csv, row 2" in webhook.messages[1]["text"]
    assert str(harness.directory) not in webhook.messages[1]["text"]
    assert "secret" not in harness.create_client().get("/history").text


def test_mail_password_is_not_sent_without_tls(harness):
    with run_mock_server(SmtpHandler) as smtp:
        harness.append_serve_setting(f'mail_server = "smtp://me:hunter2@127.0.0.1:{smtp.port}"')
        harness.append_serve_setting('mail_to = "a@example.org"')
        (harness.directory / "products.csv").unlink()
        harness.run_scheduler_until_idle(1, "05:00")
    assert [line.split()[0].upper() for line in smtp.commands] == [b"EHLO", b"QUIT"]
    assert "The email could not be sent" in harness.create_client().get("/history").text
