"""The desktop application, a file per panel."""
