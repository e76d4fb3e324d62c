"""Routes for alerts."""

from shadow.server.endpoints import Endpoints

endpoints = Endpoints()
