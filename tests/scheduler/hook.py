"""An extender on loopback, which answers as it is told to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hook(ThreadingHTTPServer):
    """`answers` maps a verb to JSON, to a status, or to a function of the question."""

    def __init__(self, tls=None, **answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.asked = answers, []
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def entry(self, **fields):
        verbs = {f"{verb}Verb": verb for verb in self.answers}
        return {"urlPrefix": self.url, "nodeCacheCapable": True, "weight": 1, **verbs, **fields}

    def handle_error(self, *_):
        """A caller that has timed out is no news."""

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        verb = self.path.lstrip("/")
        question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((verb, question))
        answer = self.server.answers[verb]
        answer = answer(question) if callable(answer) else answer
        body = json.dumps(answer).encode()
        self.send_response(answer if isinstance(answer, int) else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
