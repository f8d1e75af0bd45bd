"""From a network and a question to a plan, whose cost is known before any arithmetic."""
