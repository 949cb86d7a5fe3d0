"""A job's kind, the server that holds it, and the servers' leases. Version 1 stored no job as running."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("kind", sa.Text, nullable=False, server_default="price"))
    op.add_column("jobs", sa.Column("holder", sa.Text))
    for status, columns in [("queued", ["owner", "batch_id", "position"]), ("running", ["holder"])]:
        where = sa.text(f"status = '{status}'")
        op.create_index(f"jobs_{status}", "jobs", columns, sqlite_where=where, postgresql_where=where)
    op.add_column("batches", sa.Column("holder", sa.Text))
    is_row, tallied = sa.text("batch_id IS NOT NULL"), ["batch_id", "status", "started_at", "finished_at"]
    op.create_index("jobs_tally", "jobs", tallied, sqlite_where=is_row, postgresql_where=is_row)
    op.create_table(
        "leases", sa.Column("holder", sa.Text, primary_key=True), sa.Column("expires_at", sa.Double, nullable=False)
    )
