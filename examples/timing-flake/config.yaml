intervals:
  # The limit, and how often to look.
  default/wait-service: ["200ms", "10ms"]
