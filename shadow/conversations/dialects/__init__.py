"""Where each agent protocol keeps its ids, and how a conversation is begun in it."""
