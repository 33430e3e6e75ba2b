"""PDF reports, figures and exported shots, all made without Qt."""
