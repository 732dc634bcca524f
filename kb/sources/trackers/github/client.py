"""Requests to one GitHub host."""

from kb.results import Progress, no_progress
from kb.sources.trackers import client
from kb.sources.trackers.github.hosts import Host, find_token, token_advice


class Client(client.Client):
    accept = "application/vnd.github+json"

    def __init__(self, host: Host, progress: Progress = no_progress) -> None:
        self.host = host
        token = find_token(host)
        super().__init__(
            host.name, (host.rest, host.graphql), token and client.Login(*token), token_advice(host), progress
        )
