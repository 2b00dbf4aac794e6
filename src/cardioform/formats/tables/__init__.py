"""Users' tables, and ours."""
