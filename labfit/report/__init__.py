"""PDF reports, drawn without Qt."""
