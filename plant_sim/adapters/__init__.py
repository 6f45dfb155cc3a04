"""Plants that other tools simulate. Each tool is imported only when a scenario names it."""
