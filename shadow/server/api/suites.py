"""Routes for suites."""

from shadow.server.endpoints import Endpoints

endpoints = Endpoints()
