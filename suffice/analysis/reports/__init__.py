"""The tidy table over seeds, as sentences, tables, figures and pages."""
