"""Files: logs, bags, settings, maps and pictures."""
